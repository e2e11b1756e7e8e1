# shellcheck shell=bash
# The Arm part of .ci/run, which sources it after tools/test-env.sh. It needs the native build in build/.

export SLUICE_ARM_ROOT=${XDG_CACHE_HOME:-$HOME/.cache}/sluice/arm64-root

# Unpacks Debian's arm64 libraries into a folder.
# This apt has a state of its own and leaves the host alone.
provide_arm_root() {
    local root=$SLUICE_ARM_ROOT state=$SLUICE_ARM_ROOT/apt packages
    mapfile -t packages < <(tools/install-deps.sh libraries)
    [[ ! -f $root/complete || $(<"$root/complete") != "${packages[*]}" ]] || return 0
    rm -rf "$root"
    mkdir -p "$state"/{lists,archives}/partial
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state" -o Debug::NoLocking=1)
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
    find "$state/archives" -name '*.deb' -exec dpkg-deb --extract {} "$root" \;
    rm -rf "$state"
    # Absolute links would lead to the host's files.
    find "$root" -type l -lname '/*' -exec sh -c 'ln -sfnr "$1$(readlink "$2")" "$2"' - "$root" {} \;
    # Installing OpenBLAS would link these, as alternatives.
    local lib=$root/usr/lib/aarch64-linux-gnu
    ln -sr "$lib"/openblas-pthread/libopenblas.so* "$lib"
    ln -sr "$lib"/openblas-pthread/pkgconfig/openblas.pc "$lib/pkgconfig"
    echo "${packages[*]}" >"$root/complete"
}

# Builds the project for aarch64, lints the files that only that build has, and tests it under qemu.
cross_arm() {
    provide_arm_root
    cmake -B build-arm --toolchain cmake/aarch64.cmake -DCMAKE_SYSROOT="$SLUICE_ARM_ROOT" -DSLUICE_TESTS=ON \
        -DSLUICE_WERROR=ON -DSLUICE_CUDA=OFF -DSLUICE_VULKAN=OFF
    cmake --build build-arm --parallel "$(nproc)" --target sluice sluice-cpu probe-logits
    clang-tidy-14 -p build-arm --quiet --extra-arg=-Wno-ignored-optimization-argument backends/cpu/{arm/*,levels}.c
    SLUICE_BUILD=$PWD/build SLUICE_ARM_BUILD=$PWD/build-arm "$SLUICE_PYTHON" -m pytest -q tests/e2e/under_qemu.py
}
