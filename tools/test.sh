#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them: test.sh [CTEST OPTIONS]
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh test
source tools/test-env.sh
# -U: an earlier build may have found the system's Vulkan tools, which are older than those of the tests.
cmake -B build -U 'Vulkan_*' -DSLUICE_TESTS=ON -DSLUICE_WERROR=ON -DSLUICE_PYTHON="$SLUICE_PYTHON"
cmake --build build --parallel "$(nproc)"
ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
