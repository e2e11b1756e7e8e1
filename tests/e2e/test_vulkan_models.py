"""Models on lavapipe, against the CPU backend."""

import json

import pytest
from gpu_steps import ARCHITECTURES, STEPS
from harness import sluice, trained_folder
from lavapipe import lavapipe
from logits import FLOAT_LIMIT, mean_error, run_engine, sluice_logits, transformers_logits, worst_error
from tiny_models import tiny_file, with_weights_of

SETTINGS = dict(parallel=2, context=256, chunk=128)


def on_vulkan(path, kernels, layer=None, **settings):
    with lavapipe(**layer or {}) as env:
        run = run_engine(
            path, STEPS, env, devices="vulkan0", kernels=f"vulkan0={kernels}", **SETTINGS, **settings
        )
    assert f"vulkan0 ({kernels})" in run.devices and not any(run.errors), run.errors
    return run.logits


def on_cpu(path, **settings):
    return sluice_logits(path, STEPS, devices="cpu", **SETTINGS, **settings)


@pytest.mark.parametrize("kernels", ["matrix", "plain"])
@pytest.mark.parametrize("name", ARCHITECTURES.split())
def test_architectures(name, kernels):
    assert worst_error(on_vulkan(tiny_file(name), kernels), on_cpu(tiny_file(name))) < FLOAT_LIMIT


@pytest.mark.parametrize("kernels", ["matrix", "plain"])
def test_quantised_weights_and_cache(kernels):
    """Both backends round activations to 8 bits, so the CPU's error is the measure."""
    path = tiny_file("qwen3moe", "Q4_K_M")
    exact = transformers_logits(with_weights_of("qwen3moe", "Q4_K_M"), STEPS)
    assert mean_error(on_vulkan(path, kernels, kv="q8_0"), exact) < 1.2 * mean_error(
        on_cpu(path, kv="q8_0"), exact
    )


def test_weights_beyond_the_largest_allocation():
    """The fused gates and ups take 3 MiB."""
    path = tiny_file("qwen3moe-fused")
    assert worst_error(on_vulkan(path, "plain", dict(largest=2 << 20)), on_cpu(path)) < FLOAT_LIMIT


def test_an_integrated_gpu_reads_the_file_in_place(tmp_path):
    path, layer = tiny_file("qwen3moe"), dict(largest=4 << 20, report=tmp_path / "counts")
    assert worst_error(on_vulkan(path, "plain", layer, weights="mapped"), on_cpu(path)) < FLOAT_LIMIT
    assert json.loads(layer["report"].read_text().splitlines()[-1])["imports"] > 1


def test_experts_in_host_memory_with_a_cache():
    path = tiny_file("qwen3moe")
    logits = on_vulkan(path, "plain", dict(discrete=1), n_cpu_moe=2, expert_cache="vulkan0=4MiB")
    assert worst_error(logits, on_cpu(path)) < FLOAT_LIMIT


def test_a_trained_model_answers(tmp_path):
    sluice("convert", trained_folder(), tmp_path / "model.gguf")
    words = "--device vulkan0 --kernels vulkan0=dot --temp 0 -n 8 -c 128 -t 1".split()
    with lavapipe() as env:
        answer = sluice(
            "run", "-m", tmp_path / "model.gguf", "-p", "What is the capital of France?", *words, env=env
        )
    assert "Paris" in answer.stdout and "Validation" not in answer.stdout
