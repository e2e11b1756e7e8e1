"""The sampler's distribution against transformers' logits processors, chained in llama.cpp's order."""

import numpy as np
import pytest
import torch
from harness import probe
from service_models import model_file
from transformers.generation import logits_process as reference

OFF = {"temp": 1, "top-k": 0, "top-p": 1, "min-p": 0}
DRAWS = 40000


@pytest.fixture
def draw(tmp_path):
    def run(logits, settings, draws=1, history=(), status=0, env=None):
        np.asarray(logits, np.float32).tofile(tmp_path / "logits")
        np.asarray(history, np.int32).tofile(tmp_path / "history")
        words = [word for pair in {"seed": 1, **settings}.items() for word in pair]
        done = probe(
            "sampler", tmp_path / "logits", tmp_path / "history", draws, *words, status=status, env=env
        )
        return done.stderr if status else [int(token) for token in done.stdout.split()]

    return run


def probabilities(logits, settings, history):
    window = settings.get("repeat-last-n", 64)
    recent = torch.tensor([history if window < 0 else history[len(history) - window :]], dtype=torch.long)
    scores = torch.tensor(logits, dtype=torch.float64)[None]
    scores = reference.RepetitionPenaltyLogitsProcessor(float(settings.get("repeat-penalty", 1)))(
        recent, scores
    )
    # transformers has no presence or frequency penalty; this is OpenAI's definition of them.
    counts = torch.bincount(recent[0], minlength=len(logits))
    scores -= counts * settings.get("frequency-penalty", 0) + (counts > 0) * settings.get(
        "presence-penalty", 0
    )
    for warper in (
        reference.TopKLogitsWarper(settings["top-k"] or len(logits)),
        reference.TopPLogitsWarper(settings["top-p"]),
        reference.MinPLogitsWarper(settings["min-p"]),
        reference.TemperatureLogitsWarper(float(settings["temp"])),
    ):
        scores = warper(recent, scores)
    return scores.softmax(-1)[0].numpy()


def assert_counts(tokens, expected):
    seen = np.bincount(tokens, minlength=len(expected))
    assert not seen[expected == 0].any()
    assert (np.abs(seen - expected) <= 5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"temp": 0.5},
        {"temp": 3, "top-k": 7},
        {"temp": 3, "top-k": 1000},
        {"temp": 3, "top-p": 0.7},
        {"temp": 3, "min-p": 0.1},
        {"temp": 0.8, "top-k": 40, "top-p": 0.95, "min-p": 0.05},
        {"temp": 2, "top-k": 30, "top-p": 0.6, "min-p": 0.02},
        {"temp": 2, "top-p": 0.5, "min-p": 0.1},
        {"top-p": 0},
        {"temp": 2, "repeat-penalty": 1.7},
        {"top-k": 12, "repeat-penalty": 1.5, "repeat-last-n": 5},
        {"repeat-penalty": 1.5, "repeat-last-n": 0},
        {"presence-penalty": 0.9, "frequency-penalty": 0.4, "repeat-penalty": 1.2, "repeat-last-n": -1},
        {"top-k": 20, "presence-penalty": -1.5},
    ],
    ids=str,
)
def test_distribution(draw, changes):
    random = np.random.default_rng(5)
    logits = random.normal(-1, 1.5, 200).astype(np.float32)
    history = [*random.integers(0, 200, 70), *np.argsort(logits)[[-1, -3, -1, -1, -8, -2]]]
    settings = {**OFF, **changes}
    expected = DRAWS * probabilities(logits, settings, history)
    assert_counts(draw(logits, settings, DRAWS, history), expected)


@pytest.mark.parametrize("last", "p#", ids=["most allowed", "few allowed"])
@pytest.mark.parametrize("best_is_allowed", [True, False])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"min-p": 0.1},
        {"top-p": 0.7},
        {"top-k": 5, "top-p": 0.8, "min-p": 0.05},
        {"top-k": 40},
        {"top-k": 1},
    ],
    ids=str,
)
def test_a_grammar_gives_the_distribution_of_masking_first(draw, changes, best_is_allowed, last):
    """Token t is the character t + 33."""
    logits = np.random.default_rng(5).normal(-1, 1.5, 100).astype(np.float32)
    logits[1 if best_is_allowed else 99] = 4
    settings = {**OFF, "temp": 1.5, "model": model_file("full"), **changes}
    masked = np.where(np.arange(100) + 33 <= ord(last), logits, -np.inf)
    tokens = draw(logits, settings, DRAWS, env={"GRAMMAR": f"root ::= [!-{last}]"})
    assert_counts(tokens, DRAWS * probabilities(masked, settings, []))


@pytest.mark.parametrize("changes", [{"top-k": 40}, {"top-p": 0.5}, {"min-p": 0.05}], ids=str)
def test_large_vocabulary_keeps_the_same_tokens(draw, changes):
    logits = np.random.default_rng(1).normal(0, 5, 250_000).astype(np.float32)
    settings = {**OFF, "temp": 1000, **changes}
    kept = np.flatnonzero(probabilities(logits, settings, []))
    assert 1 < len(kept) <= 40
    assert set(draw(logits, settings, 400)) == set(kept)


@pytest.mark.parametrize(
    "changes", [{}, {"temp": 0.3}, {"top-p": 0.9}, {"top-p": 0.99, "min-p": 1e-4}], ids=str
)
def test_distribution_over_many_blocks_of_tokens(draw, changes):
    logits = np.random.default_rng(2).normal(20, 3, 2051).astype(np.float32)
    logits[500:1100], logits[-1] = -np.inf, 29
    settings = {**OFF, **changes}
    assert_counts(draw(logits, settings, DRAWS), DRAWS * probabilities(logits, settings, []))


def test_greedy_takes_the_first_of_the_likeliest_after_penalties(draw):
    logits = [1, 5, 3, 5, -np.inf]
    assert draw(logits, {"temp": 0}, 3) == [1, 1, 1]
    assert draw(logits, {"temp": 0, "repeat-penalty": 2}, history=[1, 3]) == [2]


def test_ties_and_rising_logits(draw):
    assert set(draw(np.zeros(5000), {**OFF, "top-k": 3}, 100)) == {0, 1, 2}
    assert set(draw(np.arange(5000) / 1e4, {**OFF, "top-k": 3}, 100)) == {4997, 4998, 4999}


def test_seed(draw):
    first, again, other, free, free_again = (draw(np.zeros(40), {"seed": s}, 50) for s in (7, 7, 8, -1, -1))
    assert first == again
    assert first != other
    assert free != free_again


@pytest.mark.parametrize("temp", [0, 1])
def test_broken_logits_are_an_error(draw, temp):
    assert "token 99 is NaN" in draw([*range(99, 0, -1), np.nan], {"temp": temp}, status=1)
    assert "token 1 is infinite" in draw([0, np.inf], {"temp": temp}, status=1)
    assert "no token is possible" in draw([-np.inf] * 2, {"temp": temp}, status=1)
    assert "holds token 2" in draw([0, 0], {"temp": temp, "repeat-penalty": 2}, history=[2], status=1)
