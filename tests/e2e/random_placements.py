"""Seeded random configs for tiny models, and what they must all compute."""

from functools import cache

from logits import decode, feed, sluice_logits, snapshot, truncate
from simulation import ON_GPU_BUT_EXPERTS, expert_bytes
from tiny_models import random_tokens, tiny_file, tiny_model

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
