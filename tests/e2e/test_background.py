"""A background pass, by layers or in pieces, with another sequence's steps in between."""

import pytest
from harness import BUILD
from logits import FLOAT_LIMIT, decode, feed, sluice_logits, worst_error
from tiny_models import random_tokens, tiny_file

TOKENS = random_tokens(330)
STREAMING = dict(plugin=BUILD / "tests/libtest-simulated.so", cpu_moe="on", expert_cache="sim0=off")


@pytest.mark.parametrize("device", [{}, STREAMING], ids=["cpu", "gpu"])
@pytest.mark.parametrize("piece, between", [(0, 2), (70, 15)])
@pytest.mark.parametrize("architecture", ["gpt-oss", "qwen3next"])
def test_both_sequences_get_the_logits_that_they_would_alone(architecture, piece, between, device):
    model, prompt, others = tiny_file(architecture), (0, TOKENS[10:310], 3), TOKENS[310 : 310 + between]
    before, after = [feed((0, TOKENS[:10]))], decode(TOKENS[-2:])
    together = feed(prompt, *((1, [token]) for token in others)) | {"piece": piece}
    mixed = sluice_logits(model, [*before, together, *after], parallel=2, **device)
    alone = sluice_logits(model, [*before, feed(prompt), *decode(others, 1), *after], parallel=2)
    assert worst_error(mixed, alone) < FLOAT_LIMIT
