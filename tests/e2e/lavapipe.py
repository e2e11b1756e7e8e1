"""Running on lavapipe, the Vulkan driver for CPUs, under the validation layer and that of tests/vulkan."""

import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import BUILD, sluice

PREFIX = Path(os.environ["SLUICE_VULKAN_ENV"])
(DRIVER,) = (PREFIX / "share/vulkan/icd.d").glob("lvp_icd*.json")


@contextmanager
def lavapipe(subgroup=8, **layer):
    """An environment for programs. The validation layer writes its findings to their standard output, where
    they spoil JSON. Further arguments are the test layer's variables."""
    with tempfile.TemporaryDirectory() as folder:
        # The layer's own manifest expects it on the library path.
        manifest = (PREFIX / "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").read_text()
        Path(folder, "validation.json").write_text(manifest.replace('"libVk', f'"{PREFIX}/lib/libVk'))
        # It also needs a newer C++ library than the system's, which a CUDA plugin would load first.
        Path(folder, "libstdc++.so.6").symlink_to(PREFIX / "lib/libstdc++.so.6")
        yield {
            "LD_LIBRARY_PATH": folder,
            "VK_DRIVER_FILES": DRIVER,
            "VK_LAYER_PATH": f"{BUILD}/tests/vulkan:{folder}",
            # lavapipe runs the matrices of other GPUs, but does not list them, which validation would notice.
            "VK_INSTANCE_LAYERS": "VK_LAYER_SLUICE_test"
            + ("matrices" not in layer) * ":VK_LAYER_KHRONOS_validation",
            "VK_LAYER_VALIDATE_SYNC": 1,
            "VK_LAYER_REPORT_FLAGS": "error,warn",
            "LP_NUM_THREADS": 1,
            "LP_NATIVE_VECTOR_WIDTH": 32 * subgroup,
            # Mesa's cache of shaders does not tell subgroup sizes apart.
            "MESA_SHADER_CACHE_DIR": BUILD / f"tests/vulkan/shaders-{subgroup}",
            # Compiling takes most of the time.
            "GALLIVM_PERF": "nopt",
            **{f"LAYER_{name.upper()}": value for name, value in layer.items()},
        }


def check(kernels, *flags, declines=False, **environment):
    """Run check-backend, which must find everything right, and return its results."""
    with lavapipe(**environment) as env:
        words = f"--device vulkan0 --kernels vulkan0={kernels} --no-timings -t 1 -o json".split()
        output = sluice("check-backend", *words, *flags, env=env).stdout
    assert "Validation" not in output, output[:2000]
    (device,) = json.loads(output)["devices"]
    results = device["results"] + device["extensions"]
    assert device["variant"] == kernels and results
    assert not [r for r in results if r["wrong"] or not r["right"] or (r["declined"] and not declines)]
    return results
