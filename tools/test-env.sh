# shellcheck shell=bash
# Sourced from the repository's root. Exports SLUICE_PYTHON and LLAMA_CPP_BIN, the references of the
# end-to-end tests, and SLUICE_VULKAN_ENV, a prefix with lavapipe and the validation layer that also serves as
# VULKAN_SDK. Those not set already come from environments in the user's cache folder.

# make_test_env PREFIX PIP_REQUIREMENTS CONDA_SPEC...
# A subshell, so that the lock and the clean-up end with it.
make_test_env() (
    prefix=$1 requirements=$2 conda=("${@:3}")
    recipe=$(echo "${conda[@]}" && cat "$requirements")

    mkdir -p "$(dirname "$prefix")"
    exec 9>"$prefix.lock"
    flock 9
    # Each part of the recipe is written once it is installed, so an interrupted part is done again.
    if [[ -f $prefix/recipe && $(<"$prefix/recipe") == "$recipe" ]]; then exit 0; fi

    # Only other conda packages call for a new environment. Other pins are installed over the present ones.
    if [[ ! -f $prefix/recipe || $(head -n 1 "$prefix/recipe") != "${conda[*]}" ]]; then
        echo "Installing ${conda[*]%% *} in $prefix" >&2
        installer=$prefix.installer
        rm -rf "$prefix" "$installer"
        trap 'rm -rf "$installer"' EXIT
        /usr/bin/python3 -m venv "$installer"
        "$installer/bin/python" -m pip install --quiet --constraint tests/requirements.txt py-rattler
        "$installer/bin/python" tools/conda_install.py "$prefix" "${conda[@]}"
    fi
    echo "${conda[*]}" >"$prefix/recipe"
    # -s: packages in the user's ~/.local must not count as installed.
    if [[ -s $requirements ]]; then
        "$prefix/bin/python" -s -m pip install --quiet --root-user-action=ignore --no-warn-script-location \
            --requirement "$requirements"
    fi
    echo "$recipe" >"$prefix/recipe"
)

test_env=${XDG_CACHE_HOME:-$HOME/.cache}/sluice/test-env
if [[ -z ${SLUICE_PYTHON:-} || -z ${LLAMA_CPP_BIN:-} ]]; then
    make_test_env "$test_env" tests/requirements.txt "python 3.12.*" pip "pytorch-cpu 2.13.*" "llama.cpp ==9222 cpu*"
fi
if [[ -z ${SLUICE_PYTHON:-} ]]; then export PYTHONNOUSERSITE=1; fi
export SLUICE_PYTHON=${SLUICE_PYTHON:-$test_env/bin/python}
export LLAMA_CPP_BIN=${LLAMA_CPP_BIN:-$test_env/bin}

if [[ -z ${SLUICE_VULKAN_ENV:-} ]]; then
    SLUICE_VULKAN_ENV=${test_env%/*}/vulkan-env
    make_test_env "$SLUICE_VULKAN_ENV" /dev/null "shaderc 2026.*" "libvulkan-headers 1.4.341.*" \
        "libvulkan-loader 1.4.341.*" "vulkan-validation-layers 1.4.341.*" "mesa-lavapipe 26.2.*"
fi
export SLUICE_VULKAN_ENV VULKAN_SDK=${VULKAN_SDK:-$SLUICE_VULKAN_ENV}
