#!/usr/bin/env bash
# The libFuzzer targets of tests/fuzz. docs/fuzzing.md says how to run them for longer.
#   fuzz.sh                    each target, on the inputs that once broke it and a fixed series of new ones
#   fuzz.sh TARGET [FLAG...]   one target, with libFuzzer's flags, on a corpus that is kept
# The seeds are made with SLUICE_PYTHON and build/sluice, so run tools/test.sh first.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each target's longest input, and the runs that take it a few seconds.
declare -A longest=([config]=1500 [gguf]=9000 [grammar]=1500 [reply]=3000 [safetensors]=12000 [state]=200 [template]=3500)
declare -A runs=([config]=2000 [gguf]=10000 [grammar]=2500 [reply]=1500 [safetensors]=1500 [state]=3000 [template]=8000)

fuzz() {
    local target=$1
    shift
    UBSAN_OPTIONS=print_stacktrace=1 "build-fuzz/fuzz-$target" -dict="build-fuzz/seeds/$target.dict" \
        -max_len="${longest[$target]}" -timeout=120 -artifact_prefix="build-fuzz/$target-" "$@" "build-fuzz/seeds/$target"
}

cmake -B build-fuzz -DCMAKE_C_COMPILER=clang-14 -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -DCMAKE_C_FLAGS_RELEASE=-O1 \
    -DSLUICE_TESTS=ON -DSLUICE_SANITIZE=ON -DSLUICE_CUDA=OFF -DSLUICE_VULKAN=OFF
cmake --build build-fuzz --target fuzzers --parallel "$(nproc)"
"${SLUICE_PYTHON:-python3}" tests/fuzz/seeds.py build-fuzz/seeds

if (($#)); then
    mkdir -p "build-fuzz/corpus/$1"
    fuzz "$@" "build-fuzz/corpus/$1"
    exit
fi

for target in "${!runs[@]}"; do
    corpus=build-fuzz/fresh-corpus
    rm -rf "$corpus" && mkdir "$corpus"
    # Compared values include addresses, and reloading goes by the clock. Neither would repeat.
    fuzz "$target" -seed=1 -runs="${runs[$target]}" -use_cmp=0 -reload=0 "$corpus" 2>"build-fuzz/$target.log" || {
        tail -n 80 "build-fuzz/$target.log"
        exit 1
    }
    echo "$target: $(grep -a DONE "build-fuzz/$target.log")"
done
