"""What crosses the link of a simulated device for a prompt of 10,000 tokens."""

import pytest
from logits import feed
from simulation import ON_GPU_BUT_EXPERTS, expert_bytes, simulate
from tiny_models import random_tokens, tiny_file


@pytest.mark.parametrize("importing, cached", [("works", 0), ("absent", 0), ("works", 0.4)])
def test_a_long_prompt_uploads_each_expert_once_beside_compute(importing, cached):
    """The model's windows keep attention cheap."""
    path, steps = tiny_file("gpt-oss", "Q8_0"), [feed((0, random_tokens(10_000), 1))]
    cache = f"{int(cached * expert_bytes(path))}B" if cached else "off"
    text = f"{ON_GPU_BUT_EXPERTS}[device sim0]\nexpert_cache = {cache}"
    counts = simulate(path, steps, text, sim={"import": importing}, context=10_240).counts["sim0"]
    uploads = counts["transfer"]
    # The last layer computes one token alone.
    assert 2 / 3 * expert_bytes(path) <= uploads["late_bytes"] <= expert_bytes(path)
    assert counts["bytes_by_uploads"] == ({"1": uploads["late_bytes"]} if importing == "works" else {})
    assert counts["overlapped_copies"] > uploads["late_copies"] / 2
    assert counts["late_allocations"] == 0
