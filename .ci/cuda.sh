# shellcheck shell=bash
# The CUDA part of .ci/run, which sources it after tools/test-env.sh.

# Exports CUDACXX: the machine's nvcc if it knows Thor, or else conda-forge's.
provide_nvcc() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/sluice/cuda-13.0
    CUDACXX=$(PATH=$PATH:/usr/local/cuda/bin command -v "${CUDACXX:-nvcc}" || true)
    if [[ -z $CUDACXX || $("$CUDACXX" --list-gpu-code) != *sm_110* ]]; then
        CUDACXX=$prefix/bin/nvcc
        if [[ ! -f $prefix/complete ]]; then
            mkdir -p "$prefix"
            "$SLUICE_PYTHON" tools/conda_install.py "$prefix" "cuda-nvcc-impl 13.0.*" "cuda-cudart-static 13.0.*"
            touch "$prefix/complete"
        fi
    fi
    export CUDACXX
}

# The tests' build is for Orin on this processor. This adds Hopper and Thor on aarch64. A spill is an error.
cross_cuda() {
    mkdir -p build/cuda-aarch64
    sources 'backends/cuda/*.cu' | xargs -0 -n 1 -P "$(nproc)" "$CUDACXX" -c -odir build/cuda-aarch64 -std=c++17 \
        -ccbin aarch64-linux-gnu-g++ -target-dir "$(uname -m)-linux" -Ibackends/cuda -Icore/formats -Iplugins/include \
        '-DCUBLAS_PATH="/libcublasLt.so"' -gencode arch=compute_90,code=sm_90 -gencode arch=compute_110,code=sm_110 \
        -Xcompiler=-Wall,-Wextra -Xptxas=-warn-spills --Werror=all-warnings
}
