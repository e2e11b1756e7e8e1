"""Models spread over simulated asynchronous devices: their logits, and the devices' counters."""

import random
import re

import numpy as np
import pytest
from harness import BUILD
from logits import (
    FLOAT_LIMIT,
    decode,
    feed,
    mean_error,
    sluice_logits,
    transformers_logits,
    truncate,
    worst_error,
)
from random_placements import ENGINE, MODELS, STEPS, A, alone, random_config
from simulation import ON_GPU_BUT_EXPERTS, expert_bytes, simulate
from tiny_models import tiny_file, with_weights_of

INSTRUMENTED = re.search(r"SLUICE_SANITIZE\w*:BOOL=ON", (BUILD / "CMakeCache.txt").read_text())
OPS = "embed norm linear rope kv_store attention route experts combine".split()


def random_device(chance):
    unified = chance.random() < 0.2
    return {
        "seed": chance.randrange(1000),
        "delay": 300,
        "import": chance.choice(["works", "refuses", "absent"]),
        "unified": int(unified),
        "reads_imported": int(unified and chance.random() < 0.5),
        "largest_buffer": chance.choice([0, 0, 0, "4M"]),
        "missing": chance.choice(["", "", "", "replay", "timestamps", "queues"]),
        "decline": chance.choice(OPS) if chance.random() < 0.25 else "",
    }


@pytest.mark.parametrize("seed", range(10 if INSTRUMENTED else 40))
def test_a_random_placement_keeps_the_logits(seed):
    chance, name = random.Random(seed), MODELS[seed % len(MODELS)]
    devices = ["sim0", "sim1"][: chance.randint(1, 2)]
    text, sim = random_config(chance, name, devices), random_device(chance)
    print(name, sim, text, sep="\n")
    link = chance.choice([0.05, 0.5, 5])
    run = simulate(tiny_file(name), STEPS, text, devices, link, sim=sim, threads=1 + seed % 2, **ENGINE)
    assert worst_error(run.logits, alone(name)) < FLOAT_LIMIT
    assert not any(counts["late_allocations"] for counts in run.counts.values())


@pytest.mark.parametrize("op", ["route", "experts", "combine"])
def test_a_gpu_that_declines_a_part_of_the_experts_work(op):
    text = f"{ON_GPU_BUT_EXPERTS}experts 1, 4 = sim0"
    run = simulate(tiny_file("qwen3moe"), STEPS, text, sim=dict(decline=op), **ENGINE)
    assert worst_error(run.logits, alone("qwen3moe")) < FLOAT_LIMIT


@pytest.mark.parametrize("kind", ["Q4_K_M", "Q8_0"])
def test_quantised_experts_move_intact(kind):
    """Rounded activations make any two runs differ, so each is held to transformers on the same weights."""
    path, steps = tiny_file("qwen3moe", kind), [feed((0, A[:60])), *decode(A[60:80])]
    exact = transformers_logits(with_weights_of("qwen3moe", kind), steps)
    text = f"{ON_GPU_BUT_EXPERTS}[device sim0]\nexpert_cache = {expert_bytes(path) // 2}B"
    run = simulate(path, steps, text, host_experts="50%")
    assert run.counts["sim0"]["transfer"]["late_bytes"]
    assert mean_error(run.logits, exact) < 1.1 * mean_error(sluice_logits(path, steps), exact)


def test_without_a_cache_every_run_gives_the_same_bits():
    text = f"{ON_GPU_BUT_EXPERTS}[device sim0]\nexpert_cache = off"
    steps = [feed((0, A[:40], 3)), *decode(A[40:50]), truncate(0, 0)]
    runs = [
        simulate(tiny_file("qwen3moe"), steps * 2, text, sim=dict(seed=i, delay=i * 500)) for i in range(3)
    ]
    assert runs[0].counts["sim0"]["transfer"]["late_bytes"]
    assert all(np.array_equal(half, runs[0].logits[:13]) for run in runs for half in np.split(run.logits, 2))


def test_decoding_replays_and_admits_experts_beside_compute():
    path = tiny_file("qwen3moe")
    text = f"{ON_GPU_BUT_EXPERTS}[device sim0]\nexpert_cache = {expert_bytes(path) // 2}B"
    counts = simulate(path, decode(A[:40]), text, host_experts="cpu", link=5).counts["sim0"]
    assert counts["replays"] >= 40 and counts["late_allocations"] == 0
    assert counts["overlapped_copies"] > counts["transfer"]["late_copies"] / 2 > 0
