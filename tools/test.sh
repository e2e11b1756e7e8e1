#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them: test.sh [CTEST OPTIONS]
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh test
source tools/test-env.sh
cmake -B build -DSLUICE_TESTS=ON -DSLUICE_WERROR=ON -DSLUICE_PYTHON="$SLUICE_PYTHON"
cmake --build build --parallel "$(nproc)"
ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
