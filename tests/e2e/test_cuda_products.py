"""The CUDA backend's products on the emulated GPU: every format, each path, and the choice between them."""

import numpy as np
import pytest
from harness import refusal, sluice
from logits import feed, mean_error, run_engine
from test_cuda_kernels import PLUGIN, SANITIZED, assert_right, check
from tiny_models import random_tokens, tiny_file

PRODUCTS = ["linear", "experts"]
BUSIEST = ["Q4_K", "Q5_K", "Q6_K", "Q8_0", "Q4_0", "MXFP4"]
QUICK_IF_SANITIZED = ["--quick"] * SANITIZED


def check_kernels(kernels, op, *flags, **gpu):
    devices = check("--kernels", f"cuda0={kernels}", "--op", op, *flags, **gpu)
    assert [device["variant"] for device in devices] == [kernels]
    assert_right(devices)


@pytest.mark.parametrize("op", ["embed", "route", "linear"])
def test_every_case_of_every_format(op):
    check_kernels("mma", op, *QUICK_IF_SANITIZED * (op != "route"), sm=90, processors=132)


def test_experts_of_every_format():
    check_kernels("mma", "experts", "--quick", processors=20)


@pytest.mark.parametrize("kind", ["mixed", "BF16", *BUSIEST[: 1 if SANITIZED else None]])
def test_every_case_of_experts(kind):
    check_kernels("mma", "experts", "--type", kind, processors=20)


@pytest.mark.parametrize("op", PRODUCTS)
@pytest.mark.parametrize("sm, kind", [(75, "mixed"), (75, "Q6_K"), (87, "Q4_K"), (89, "Q6_K")])
def test_other_tiles_and_older_instructions(op, sm, kind):
    """Shared memory decides a tile's tokens and warps. With one SM, tiles are as large as it allows."""
    check_kernels("mma", op, "--type", kind, *QUICK_IF_SANITIZED, sm=sm, processors=1)


@pytest.mark.parametrize("op", PRODUCTS)
@pytest.mark.parametrize("kernels", ["cublas", "cublas-fp8"])
@pytest.mark.parametrize("kind", ["BF16", "Q4_0"])
def test_through_cublas(op, kernels, kind):
    check_kernels(kernels, op, "--type", kind)


@pytest.mark.parametrize("op", PRODUCTS)
@pytest.mark.parametrize("kernels", ["mma", "cublas"])
def test_little_memory_cuts_a_product_into_pieces(op, kernels):
    check_kernels(kernels, op, "--type", "Q8_0", mib=1)


@pytest.mark.parametrize(
    "sm, variants", [(75, "auto mma"), (87, "auto mma cublas"), (89, "auto mma cublas fp8 cublas-fp8")]
)
def test_variants_follow_the_gpu(sm, variants):
    assert [device["variant"] for device in check("--op", "route", "--quick", sm=sm)] == variants.split()


def logits_with(kernels, tokens, env=None):
    settings = dict(plugin=PLUGIN, devices="cuda0", kernels=f"cuda0={kernels}", context=512, chunk=512)
    run = run_engine(tiny_file("llama", "BF16"), [feed((0, random_tokens(tokens, 0), 8))], env, **settings)
    assert not any(run.errors), run.errors
    return run.logits


def test_each_path_rounds_as_its_format_does():
    """With BF16 weights, mma's path is exact. E4M3 has four significant bits to BF16's eight."""
    exact, bf16, e4m3 = (logits_with(kernels, 40) for kernels in ["mma", "cublas", "cublas-fp8"])
    assert 0 < mean_error(bf16, exact) < 2**-5
    assert 4 * mean_error(bf16, exact) < mean_error(e4m3, exact) < 2**-1
    assert np.array_equal(logits_with("auto", 40), exact)


def timings(cache, kernels="auto", **env):
    """A prompt just long enough for the feed-forward block to be timed."""
    flags = ["-m", tiny_file("llama", "Q8_0"), "--plugin", PLUGIN, "--device", "cuda0", "-t", 1, "-v"]
    flags += ["--kernels", f"cuda0={kernels}", "-p", 352, "-n", 0, "-r", 1]
    lines = sluice("bench", *flags, env={"XDG_CACHE_HOME": cache, **env}).stderr.splitlines()
    return [line for line in lines if "ms with cuBLAS" in line]


@pytest.mark.skipif(SANITIZED, reason="the run without sanitizers has it")
def test_a_shape_is_timed_once_and_a_refusal_or_a_wrong_result_loses(tmp_path):
    (timing,) = timings(tmp_path, SLUICE_EMULATED_CUBLAS="refuse")
    assert "inf ms with cuBLAS" in timing
    assert timings(tmp_path) == []
    (timing,) = timings(tmp_path, "fp8")
    assert "inf" not in timing
    (timing,) = timings(tmp_path / "another", SLUICE_EMULATED_CUBLAS="err")
    assert "inf ms with cuBLAS (its results differ)" in timing


def test_a_refusal_is_an_error_where_cublas_is_forced(tmp_path):
    flags = [
        "-m",
        tiny_file("llama", "Q8_0"),
        "--plugin",
        PLUGIN,
        "--kernels",
        "cuda0=cublas",
        "-p",
        40,
        "-n",
        0,
    ]
    env = {"XDG_CACHE_HOME": tmp_path, "SLUICE_EMULATED_CUBLAS": "refuse"}
    assert "cuBLAS failed with status 15" in refusal("bench", *flags, env=env)
