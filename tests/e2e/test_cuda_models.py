"""Tiny models on the emulated GPU, against the CPU backend."""

import pytest
import tiny_models
from gpu_steps import ARCHITECTURES, STEPS
from harness import BUILD
from logits import FLOAT_LIMIT, run_engine, sluice_logits, worst_error
from tiny_models import tiny_file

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
