"""One model on several kinds of backend at once: the CPU, emulated CUDA, Vulkan on lavapipe and a simulated
device."""

import random

import pytest
from lavapipe import lavapipe
from logits import FLOAT_LIMIT, worst_error
from random_placements import ENGINE, MODELS, STEPS, alone, random_config
from simulation import expert_bytes, simulate
from tiny_models import tiny_file


def check(name, text, devices, **settings):
    with lavapipe(discrete=1) as env:
        run = simulate(tiny_file(name), STEPS, text, devices, env=env, **ENGINE, **settings)
    assert worst_error(run.logits, alone(name)) < FLOAT_LIMIT
    return {word.split()[0] for word in run.devices.split(", ")}


@pytest.mark.parametrize("main, helper", [("cuda0", "vulkan0"), ("vulkan0", "cuda0")])
def test_each_layers_experts_are_split_between_three_backends(main, helper):
    """Of six experts, one stays on the main GPU and two on the other. The rest are streamed, cached or left
    to the CPU."""
    text = f"[layers all]\ndevice = {main}\nexperts = cpu\nexperts 0 = {main}\nexperts 1, 4 = {helper}\n"
    text += f"[device {main}]\nexpert_cache = {expert_bytes(tiny_file('qwen3moe')) // 6}B"
    assert check("qwen3moe", text, [main, helper], host_experts="50%") == {main, helper, "cpu"}


@pytest.mark.parametrize("seed", range(5))
def test_a_random_placement_with_vulkan_keeps_the_logits(seed):
    name, devices = MODELS[seed % len(MODELS)], ["sim0", "vulkan0"]
    text = random_config(random.Random(seed), name, devices) + "\n[layers 0]\nattention = vulkan0"
    print(text)
    assert "vulkan0" in check(name, text, devices)
