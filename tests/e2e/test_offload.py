"""Models spread over simulated asynchronous devices: their logits, and the devices' counters."""

import random
from functools import cache

import numpy as np
import pytest
from logits import (
    FLOAT_LIMIT,
    decode,
    feed,
    mean_error,
    sluice_logits,
    snapshot,
    transformers_logits,
    truncate,
    worst_error,
)
from simulation import ON_GPU_BUT_EXPERTS, expert_bytes, simulate
from tiny_models import random_tokens, tiny_file, tiny_model, with_weights_of

A, B = (random_tokens(200, seed) for seed in range(2))
# Prefill in one chunk and in several, decode, sequences together, and a return to a snapshot.
STEPS = [
    feed((0, A[:30], 2)),
    snapshot(0),
    *decode(A[30:36]),
    feed((1, B[:70], 3), (0, A[36:37])),
    *(feed((0, [A[37 + i]]), (1, [B[70 + i]])) for i in range(3)),
    feed((0, A[40:45], 0), (1, B[73:75])),
    truncate(0, 30),
    *decode(B[:2]),
    feed((0, B[2:20], 1)),
]
ENGINE = dict(parallel=2, context=512)
# Full attention; windows and biases; recurrent state and shared experts; a dense layer; fused matrices.
MODELS = ["qwen3moe", "gpt-oss", "qwen3next", "glm4moe", "qwen3moe-fused"]
EXPERTS = 6
OPS = "embed norm linear rope kv_store attention route experts combine".split()


@cache
def alone(name):
    return sluice_logits(tiny_file(name), STEPS, **ENGINE)


def random_rules(chance, name, devices):
    layers = tiny_model(name).config.num_hidden_layers
    roles = ["device", "attention", "ffn", "experts", "experts"] + ["shared_experts"] * (name in MODELS[2:4])
    globs = ["blk.{}.*_exps.*", "blk.{}.ffn_[dgu]*_exps.*", "blk.{}.ffn_gate_inp.*", "blk.{}.attn_norm.*"]

    def rule():
        device, layer = chance.choice([*devices, "cpu"]), chance.randrange(1, layers)
        header = f"[layers {chance.choice(['all', layer, f'0-{layer}', f'{layer}-'])}]"
        some = ", ".join(map(str, chance.sample(range(EXPERTS), chance.randint(1, 3))))
        return chance.choice(
            [
                f"{header}\n{chance.choice(roles)} = {device}",
                f"{header}\n{chance.choice(roles)} = {device}",
                f"{header}\nexperts {some} = {device}",
                f"[tensors]\n{device} = {chance.choice(globs).format(layer)}",
                f"[model]\n{chance.choice(['output', 'embedding'])} = {device}",
            ]
        )

    start = chance.choice(
        ["", "[layers all]\nexperts = cpu", ON_GPU_BUT_EXPERTS.replace("sim0", devices[-1])]
    )
    return [start] + [rule() for _ in range(chance.randrange(6))]


def random_config(chance, name, devices):
    path = tiny_file(name)
    if chance.random() < 0.25:  # left to the planner, with no room for all the experts
        size = path.stat().st_size
        lines = [f"[device {device}]\nmemory = {int(size * chance.uniform(0.5, 1))}B" for device in devices]
    else:
        lines = random_rules(chance, name, devices)
        for device in devices:
            size = f"{int(expert_bytes(path) * chance.uniform(0.1, 0.7))}B"
            lines += [f"[device {device}]\nexpert_cache = {chance.choice(['auto', 'off', size, size])}"]
    lines += [f"[prefill]\nchunk = {chance.choice(['auto', 16, 47])}"]
    return "\n".join([*lines, f"host_experts = {chance.choice(['auto', 'auto', 'cpu', 'stream', '50%'])}"])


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


@pytest.mark.parametrize("seed", range(40))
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
