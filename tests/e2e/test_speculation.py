"""Drafts change no token: against the same service without them, and against transformers."""

import itertools
import re

import numpy as np
import pytest
from harness import BUILD, refusal, sluice, trained_folder
from service_driver import Service
from service_models import END, VOCABULARY, chat, check, cold_logits, model_file, text
from serving import CHAT, COMPLETION, Server, asking, saying
from test_service import submit_together
from tiny_models import MODELS, tiny_file

# With tied embeddings it only repeats its last token, and no draft is ever wrong.
MODELS["recurrent-untied"] = MODELS["recurrent"] | dict(tie_word_embeddings=False)
each_kind = pytest.mark.parametrize("kind", ["full", "windowed", "recurrent-untied"])
one_kind = pytest.mark.parametrize("kind", ["full"])
# A random model repeats itself under this grammar, but leaves a phrase at one of three places.
PHRASES = 'root ::= ("abcdefghijklmn" [01] "opqrstuvw" [23] "xyzABCDEFGHIJKLMNOPQ" [45])+'
WANDERING = dict(grammar=PHRASES, temperature=3, min_p=0, top_p=1, most=200)
SAMPLINGS = {
    "grammar": WANDERING,
    "greedy": dict(grammar=PHRASES, most=150),
    "penalty and biases": dict(biases=[[7, 14], [8, 11]], temperature=1, presence_penalty=1, most=150),
}


@pytest.fixture
def serve(tmp_path, kind):
    return lambda **settings: Service(model_file(kind), tmp_path, **{"no_store": "on", **settings})


def with_draft_model(kind):
    return dict(model_draft=tiny_file(kind, "Q4_0"), spec_type="draft-simple")


def assert_mixed_outcome(*jobs):
    for job in jobs:
        assert 10 < job["accepted"] < job["drafted"]


@each_kind
def test_a_seed_gives_the_tokens_that_it_gives_without_drafts(serve, kind):
    def replies(**settings):
        with serve(**settings) as service:
            jobs = [service.ask(text(30, i), seed=i, **how) for i, how in enumerate(SAMPLINGS.values())]
        return jobs, service.sizes("step")

    (plain, plain_steps), (jobs, steps), (_, steps_again) = replies(spec_type="none"), replies(), replies()
    assert [job.tokens for job in jobs] == [job.tokens for job in plain]
    assert not any(job["drafted"] for job in plain) and len(steps) < 0.7 * len(plain_steps)
    assert steps[-20:] == steps_again[-20:]
    assert_mixed_outcome(jobs[0], jobs[2])
    check(kind, *jobs, greedy=False)


@each_kind
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_draft_model_changes_no_token(serve, kind, temperature):
    request = dict(tokens=text(400, 1), most=80, temperature=temperature, seed=5)
    with serve(spec_type="none") as service:
        plain = service.ask(**request)
    with serve(**with_draft_model(kind)) as service:
        job, again = service.ask(**request), service.ask(**request)
    assert job.tokens == plain.tokens == again.tokens
    assert_mixed_outcome(job, again)
    check(kind, job, greedy=not temperature)


@one_kind
@pytest.mark.parametrize("source", ["context", "model"])
def test_tokens_follow_the_models_own_distribution(serve, kind, source):
    """After each token, every other one comes as often as transformers' probabilities add up to."""
    allowed, biases = [7, 8, 9], np.array([42, 39.5, 39])
    request = dict(biases=[*zip(allowed, biases, strict=True)], temperature=1, top_p=1, min_p=0, most=300)
    settings = {}
    if source == "model":  # which knows of no biases, so a low temperature narrows the choice instead
        allowed, biases = [token for token in range(VOCABULARY) if token != END], 0
        request, settings = dict(request, biases=[], temperature=0.3, top_k=0), with_draft_model(kind)
    with serve(**settings) as service:
        jobs = [service.ask(text(20, seed), seed=seed, logprobs=-1, **request) for seed in range(10)]
    seen, expected = np.zeros((2, 2, 3))
    for job in jobs:
        logits = cold_logits(kind, job.prompt + job.tokens[:-1], len(job.tokens)).double().numpy()
        weights = np.exp((logits[:, allowed] + biases) / request["temperature"])
        was_likeliest = 0
        for row, token in zip(weights / weights.sum(1, keepdims=True), job.tokens, strict=True):
            places = np.minimum(np.argsort(np.argsort(-row)), 2)
            expected[was_likeliest] += np.bincount(places, row)
            seen[was_likeliest, places[allowed.index(token)]] += 1
            was_likeliest = int(places[allowed.index(token)] == 0)
    assert sum(job["accepted"] for job in jobs) > 600
    assert sum(job["drafted"] - job["accepted"] for job in jobs) > 300
    assert (np.abs(seen - expected) < 4 * np.sqrt(expected)).all(), (seen, expected)


# With three recurrent states to keep snapshots of, this draft model does not pay and is rightly left alone.
@pytest.mark.parametrize(
    "kind, source",
    [("recurrent-untied", "context"), *itertools.product(["full", "windowed"], ["context", "model"])],
)
def test_replies_draft_together_in_a_cache_that_they_outgrow(serve, kind, source):
    how = WANDERING if source == "context" else dict(most=200)
    with serve(context=400, **(with_draft_model(kind) if source == "model" else {})) as service:
        jobs = submit_together(service, *(dict(tokens=text(20, i), seed=i, **how) for i in range(3)))
        service.release()
        service.wait(*jobs)
    assert any("waits for room" in line for line in service.logs)
    assert source == "model" or any(sum(size > 1 for size in step) > 1 for step in service.sizes("step")[9:])
    assert_mixed_outcome({key: sum(job[key] for job in jobs) for key in ("accepted", "drafted")})
    check(kind, *jobs, greedy=False)


@each_kind
def test_rejected_tokens_reach_neither_the_cache_nor_the_store(serve, kind):
    question = text(100, 1)
    with serve(no_store="off") as service:
        first = service.ask(**chat(question), seed=1, **WANDERING)
        turn = dict(tokens=first.prompt + first.tokens + text(9, 2))
        second = service.ask(**turn)
    with serve(no_store="off") as service:
        restored = service.ask(**turn)
    assert_mixed_outcome(first)
    assert second["computed"] == 10 and restored["computed"] <= 10
    check(kind, second, restored)


@each_kind
def test_drafts_on_a_device_beside_a_long_prompt(serve, kind):
    with serve(plugin=BUILD / "tests/libtest-simulated.so", n_gpu_layers="all", chunk=64) as service:
        stream = dict(tokens=text(3, 1), seed=1, **WANDERING)
        jobs = submit_together(service, stream, dict(tokens=text(1500, 2)))
        service.release()
        service.wait(*jobs)
    assert_mixed_outcome(jobs[0])
    assert all(job.kind == "length" for job in jobs)
    check(kind, *jobs, greedy=False)


@one_kind
def test_drafts_that_keep_failing_stop(serve, kind):
    with serve() as service:
        job = service.ask(
            text(20, 1), most=1000, logprobs=-1, biases=[[t, 99] for t in range(40)], temperature=50, seed=1
        )
    # In so small a model a drafted token is priced at a tenth of a step, and 8.5 steps may be lost.
    assert len(set(job.tokens)) > 20 and 0 < job["drafted"] / 10 - job["accepted"] < 8.5
    with serve(model_draft=tiny_file("windowed", "Q4_0"), spec_type="draft-simple") as service:
        job = service.ask(text(20, 1), most=1000, logprobs=-1)
    assert 0 < len(service.sizes("step")) - 1000 < 50 and job["drafted"] < 40


@one_kind
def test_limits_on_a_draft(serve, kind):
    with serve(spec_draft_n_max=3, context=64) as service:
        job = service.ask([7] * 20, biases=[[7, 99]], most=-1)
    assert job.kind == "length" and len(job.tokens) == 44
    assert max(size for (size,) in service.sizes("step")) == 4 and job["accepted"] == job["drafted"] > 25


def test_the_server_counts_drafts_and_stops_within_one():
    line = "The quick brown fox jumps over a lazy dog."
    with Server() as server:
        whole = server.call(CHAT, asking(CHAT, line, **saying(line)))
        cut = server.call(COMPLETION, asking(COMPLETION, line, **saying(line), stop=["lazy"]))
        short = server.call(CHAT, asking(CHAT, line, max_tokens=1))
    assert whole["choices"][0]["message"]["content"] == line and cut["content"] == line.split("lazy")[0]
    assert all(20 < a["timings"]["draft_n_accepted"] <= a["timings"]["draft_n"] for a in (whole, cut))
    assert "draft_n" not in short["timings"]


@each_kind
def test_run_prints_the_same_with_a_draft_model(kind):
    flags = ["run", "-m", model_file(kind), "--raw", "-p", "abc " * 30, "-c", 160, "-t", 1, "--seed", 3]
    flags += ["--temp", 0.3]
    plain, drafting = sluice(*flags, "--spec-type", "none"), sluice(*flags, "-md", tiny_file(kind, "Q4_0"))
    accepted, drafted = map(int, re.search(r"(\d+) of (\d+) drafted", drafting.stderr).groups())
    assert drafting.stdout == plain.stdout and "drafted" not in plain.stderr and 0 < accepted < drafted


def test_a_trained_model_and_draft_models_that_do_not_suit_it(tmp_path):
    path, line = (
        tmp_path / "model.gguf",
        "Seven gulls sat on the rusty crane while the harbour master ate lunch.",
    )
    sluice("convert", trained_folder(), path, "--type", "Q8_0")
    flags = [
        "run",
        "-m",
        path,
        "--raw",
        "-p",
        f"{line}\n{line}\n{line}\nSeven",
        "--temp",
        0,
        "-n",
        30,
        "-t",
        1,
    ]
    done = sluice(*flags)
    assert done.stdout == sluice(*flags, "--spec-type", "none").stdout
    assert "family" in refusal(*flags, "-md", model_file("full"))
    assert "the draft model: " in refusal(*flags, "-md", tmp_path / "absent.gguf")
