"""The CUDA plugin as nvcc builds it."""

import json
import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, call, sluice


@pytest.mark.parametrize("name", ["sluice", "libsluice.so", "libsluice-cuda.so"])
def test_no_cuda_library_is_linked(name):
    needed = re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "--dynamic", BUILD / name).stdout)
    assert needed and not [
        library for library in needed if library.startswith(("libcuda", "libcublas", "libnv"))
    ]


def test_without_a_gpu_the_plugin_is_skipped_with_a_reason():
    done = sluice("devices", "--device", "cpu", "-t", 1, "-o", "json", env={"CUDA_VISIBLE_DEVICES": ""})
    plugins = {Path(plugin["path"]).name: plugin for plugin in json.loads(done.stdout)["plugins"]}
    assert re.search("no NVIDIA driver|no CUDA-capable device", plugins["libsluice-cuda.so"]["skipped"])


@pytest.mark.parametrize(
    "query, outcome",
    [
        ("exit 1", "left out: this machine has no NVIDIA GPU"),
        ("echo 61,87,87,990", "built for 87-real;90-virtual\n"),
    ],
)
def test_a_native_build_is_for_the_gpus_at_hand(tmp_path, query, outcome):
    script = tmp_path / "query"
    script.write_text(f"#!/bin/sh\n{query}\n")
    script.chmod(0o755)
    flags = ["-DCMAKE_CUDA_ARCHITECTURES=native", f"-DSLUICE_CUDA_QUERY={script}", "-DSLUICE_VULKAN=OFF"]
    assert outcome in call("cmake", "-S", ROOT, "-B", tmp_path / "build", *flags).stdout
