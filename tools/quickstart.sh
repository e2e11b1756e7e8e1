#!/usr/bin/env bash
# Installs what the build needs, builds, and has a small chat model answer: quickstart.sh [PROMPT]
set -euo pipefail
cd "$(dirname "$0")/.."

exists() {
    compgen -G "$1" >/dev/null
}

has_nvidia() {
    exists '/dev/nvidia[0-9]*' || exists /etc/nv_tegra_release
}

has_gpu() {
    has_nvidia || exists '/dev/dri/renderD*'
}

# CMake says why it leaves a backend out, but the build's output has buried that by now.
explain_unused_gpu() {
    if exists build/libsluice-cuda.so; then return; fi
    if has_nvidia; then
        echo "There is no CUDA backend. It needs sm_75 or later, and the toolkit of CUDA 12.2 or later (docs/cuda.md)."
    fi
    if ! exists build/libsluice-vulkan.so; then
        echo "There is no Vulkan backend. It needs glslc and libvulkan-dev, or LunarG's SDK (docs/vulkan.md)."
    elif ! exists '/usr/share/vulkan/icd.d/*.json' && ! exists '/etc/vulkan/icd.d/*.json'; then
        echo "There is no Vulkan driver. For AMD and Intel GPUs: apt install mesa-vulkan-drivers"
    fi
}

tools/install-deps.sh build
# Ubuntu 22.04 has no glslc, and the other backends do without it.
if has_gpu && [[ -z ${VULKAN_SDK:-} ]]; then tools/install-deps.sh vulkan || true; fi
cmake -B build -DCMAKE_CUDA_ARCHITECTURES=native >&2
cmake --build build --parallel "$(nproc)" >&2
if has_gpu; then explain_unused_gpu >&2; fi
exec build/sluice run -m hf:HuggingFaceTB/SmolLM2-135M-Instruct -p "${*:-What is the capital of France?}"
