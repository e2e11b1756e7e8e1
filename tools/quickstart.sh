#!/usr/bin/env bash
# Installs what the build needs, builds, and has a small chat model answer: quickstart.sh [PROMPT]
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-deps.sh build
cmake -B build -DCMAKE_CUDA_ARCHITECTURES=native >&2
cmake --build build --parallel "$(nproc)" >&2
exec build/sluice run -m hf:HuggingFaceTB/SmolLM2-135M-Instruct -p "${*:-What is the capital of France?}"
