"""The CUDA backend's kernels on the emulated GPU, and the emulator's own checks."""

import json

import pytest
from harness import BUILD, probe, sluice

PLUGIN = BUILD / "tests/libtest-cuda.so"
SANITIZED = "SLUICE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
WITHOUT_WEIGHTS = ["norm", "rope", "kv_store", "attention", "combine", "slice", "causal_conv", "delta"]
# The variants differ only in their products.
ONE_VARIANT = ["--kernels", "cuda0=mma"]
EXTENSIONS = ["memory", "queues", "timestamps", "sequences"]


def check(*flags, **gpu):
    env = {f"SLUICE_EMULATED_{name.upper()}": value for name, value in gpu.items()}
    flags = ["--plugin", PLUGIN, "--no-timings", "-t", 1, "-o", "json", *flags]
    return json.loads(sluice("check-backend", *flags, env=env).stdout)["devices"]


def assert_right(devices):
    results = [result for device in devices for result in device["results"] + device["extensions"]]
    assert {(result["verdict"], result["declined"]) for result in results} == {("right", 0)}


@pytest.mark.parametrize("op", WITHOUT_WEIGHTS + EXTENSIONS)
def test_every_case_on_thor(op):
    assert_right(check("--op", op, *ONE_VARIANT, processors=20))


@pytest.mark.parametrize("sm, processors", [(75, 1), (89, 128)])
def test_attention_with_less_shared_memory(sm, processors):
    """sm_75 also lacks asynchronous copies and the larger products."""
    assert_right(
        check("--op", "attention", *ONE_VARIANT, *["--quick"] * SANITIZED, sm=sm, processors=processors)
    )


def test_several_gpus_are_several_devices():
    devices = check("--op", "norm", "--quick", *ONE_VARIANT, "--kernels", "cuda1=mma", gpus=2)
    assert [device["device"] for device in devices] == ["cuda0", "cuda1"]
    assert_right(devices)


@pytest.mark.parametrize(
    "mistake, finding",
    [
        ("none", "64\n"),
        ("early-read", "0\n"),
        ("no-barrier", "32\n"),
        ("two-barriers", "the threads of a block wait at different barriers"),
        ("partial-shuffle", "the lanes of a warp diverged"),
        ("misaligned-copy", "an asynchronous copy is misaligned"),
        ("misaligned-matrix", "a row of ldmatrix is misaligned"),
        ("matrix-outside", "a row of ldmatrix is misaligned or outside"),
        ("newer-instruction", "a kernel used an instruction that this GPU lacks"),
        ("no-await", "a thread ended without await_earlier_kernels"),
    ],
)
def test_the_emulator_shows_a_mistake(mistake, finding):
    """A number counts the threads, of 64, that saw what the other warp copied."""
    assert probe("cuda-mistakes", mistake, env={"SLUICE_EMULATED_SM": 87}).stdout.startswith(finding)


@pytest.mark.parametrize(
    "mistake, finding",
    [("misaligned-vector", "misaligned address")]
    + [("shared-overrun", "heap-buffer-overflow"), ("global-overrun", "heap-buffer-overflow")] * SANITIZED,
)
def test_a_sanitizer_shows_a_bad_access(mistake, finding):
    env = {"ASAN_OPTIONS": "exitcode=9", "UBSAN_OPTIONS": "exitcode=9"}
    assert finding in probe("cuda-mistakes", mistake, env=env, status=9).stderr
