#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing: install-deps.sh [build|test|lint|vulkan]
# test includes build, and lint both; vulkan is only what that backend adds.
# With nothing missing, neither apt nor sudo is called.
set -euo pipefail

installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$1" 2>/dev/null) =~ (^| )installed ]]
}

# The flavours of libcurl's headers exclude each other, and either will do.
curl=libcurl4-openssl-dev
if installed libcurl4-gnutls-dev; then curl=libcurl4-gnutls-dev; fi

build=(ca-certificates cmake gcc libc6-dev make pkg-config "$curl" libedit-dev libinih-dev
    libjansson-dev libmicrohttpd-dev libopenblas-dev libpcre2-dev libssl-dev libutf8proc-dev libxxhash-dev)
build+=(dpkg-dev file) # for cpack
test=(g++ libcriterion-dev libsimde-dev python3-venv)
test+=(mandoc systemd) # to check the man page and the unit
# For the page. Ubuntu has Chromium only as a snap, so there that suite is disabled.
if grep -qsx ID=debian /etc/os-release; then test+=(chromium chromium-driver); fi
lint=(clang-14 clang-format-14 clang-tidy-14 eslint git libclang-rt-14-dev qemu-user)
if [[ $(uname -m) != aarch64 ]]; then lint+=(g++-aarch64-linux-gnu); fi

case ${1:-build} in
build) wanted=("${build[@]}") ;;
test) wanted=("${build[@]}" "${test[@]}") ;;
lint) wanted=("${build[@]}" "${test[@]}" "${lint[@]}") ;;
vulkan) wanted=(glslc libvulkan-dev) ;;
libraries) # only names those that the tests' build links to, for a cross compiler
    printf '%s\n' "${build[@]}" "${test[@]}" | grep '^lib'
    exit
    ;;
*)
    echo "usage: $0 [build|test|lint|vulkan]" >&2
    exit 2
    ;;
esac

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Install the equivalents of: ${wanted[*]}" >&2
    echo "Then build with: cmake -B build && cmake --build build" >&2
    exit 1
fi

missing=()
for package in "${wanted[@]}"; do
    installed "$package" || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "sudo is not installed. As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    apt=(sudo "${apt[@]}")
fi
echo "Installing ${missing[*]}" >&2
"${apt[@]}" update >&2
"${apt[@]}" install --yes --no-install-recommends --no-remove "${missing[@]}" >&2
