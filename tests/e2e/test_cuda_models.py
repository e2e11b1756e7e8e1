"""Tiny models on the emulated GPU, against the CPU backend."""

import json

import pytest
import tiny_models
from harness import BUILD, sluice
from logits import FLOAT_LIMIT, decode, feed, mean_error, run_engine, sluice_logits, worst_error
from tiny_models import random_tokens, tiny_file

GPU = dict(plugin=BUILD / "tests/libtest-cuda.so", devices="cuda0")
ARCHITECTURES = (
    "llama qwen2 qwen3 qwen3moe granitemoe gpt-oss gemma3-untied glm4moe qwen3next qwen35 qwen35moe"
)
A, B = random_tokens(70, 0), random_tokens(10, 1)
# A prompt that crosses a page and the windows, one beside a decoding sequence, then replayed steps.
STEPS = [
    feed((0, A[:66], 3)),
    feed((1, B[:5]), (0, A[66:67])),
    *decode(A[67:69]),
    feed((0, A[69:]), (1, B[5:6])),
]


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
