"""Tiny models on the emulated GPU, against the CPU backend."""

import numpy as np
import pytest
import tiny_models
from gpu_steps import ARCHITECTURES, STEPS
from harness import BUILD
from logits import (
    FLOAT_LIMIT,
    decode,
    mean_error,
    run_engine,
    sluice_logits,
    transformers_logits,
    worst_error,
)
from tiny_models import random_tokens, tiny_file, tiny_model, with_weights_of

GPU = dict(plugin=BUILD / "tests/libtest-cuda.so", devices="cuda0")


def both(path, steps=STEPS, **settings):
    settings = dict(parallel=2, context=256, chunk=128, **settings)
    run = run_engine(path, steps, **GPU, **settings)
    assert "cuda0" in run.devices and not any(run.errors), run.errors
    return run.logits, sluice_logits(path, steps, devices="cpu", **settings)


@pytest.mark.parametrize("name", ARCHITECTURES.split())
def test_architectures(name):
    assert worst_error(*both(tiny_file(name))) < FLOAT_LIMIT


@pytest.mark.parametrize("size", [20, 320])
def test_heads_that_fit_no_tile(size, monkeypatch):
    name = f"heads-of-{size}"
    model = tiny_models.GPT_OSS | dict(head_dim=size, num_attention_heads=4, num_hidden_layers=2)
    monkeypatch.setitem(tiny_models.MODELS, name, model)
    assert worst_error(*both(tiny_file(name))) < FLOAT_LIMIT


@pytest.mark.parametrize("name, kind", [("qwen3moe", "Q4_K_M"), ("qwen2", "Q8_0")])
def test_quantised_weights_lose_no_more_than_on_the_cpu(name, kind):
    """Both round activations to 8 bits, each in its own way."""
    exact = transformers_logits(with_weights_of(name, kind), STEPS)
    gpu, cpu = both(tiny_file(name, kind))
    assert mean_error(gpu, exact) < 1.2 * mean_error(cpu, exact)


def test_a_q8_0_cache_loses_no_more_than_on_the_cpu():
    exact = transformers_logits(tiny_model("gpt-oss"), STEPS)
    gpu, cpu = both(tiny_file("gpt-oss"), cache_type_k="q8_0", cache_type_v="q8_0")
    assert FLOAT_LIMIT < mean_error(gpu, exact) < 1.2 * mean_error(cpu, exact)


def test_a_fault_fails_its_step_and_all_later_ones(tmp_path):
    """The first run leaves the check and the rates in the cache, so the second launches only the model."""
    env = {"XDG_CACHE_HOME": tmp_path}
    path, steps = tiny_file("qwen3"), decode(random_tokens(12))
    good = run_engine(path, steps, env, **GPU, context=64)
    run = run_engine(path, steps, env | {"SLUICE_EMULATED_FAULT": 100}, **GPU, context=64)
    done = run.errors.count(None)
    assert 0 < done < len(steps) - 1 and np.array_equal(run.logits, good.logits[:done])
    assert all("illegal memory access" in error for error in run.errors[done:])
