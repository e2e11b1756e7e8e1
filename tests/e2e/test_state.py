"""Windows, recurrent state, snapshots and the Q8_0 cache, against texts computed afresh by transformers."""

import json
import random
import re

import pytest
from harness import BUILD, sluice
from logits import (
    FLOAT_LIMIT,
    decode,
    feed,
    llama_cpp_logits,
    mean_error,
    run_engine,
    sluice_logits,
    snapshot,
    transformers_logits,
    truncate,
    worst_error,
)
from terminal import Terminal
from tiny_models import random_tokens, tiny_file, tiny_model

A, B, C = (random_tokens(700, seed) for seed in range(3))
WINDOWED, RECURRENT = "gpt-oss", "qwen3next"
FLAKY = BUILD / "tests/libtest-flaky.so"


def check(name, run, steps):
    """Hold the logits to a cold run of what each sequence held, and return what each cut kept."""
    cuts = {i: step["truncate"][0] for i, step in enumerate(steps) if "truncate" in step}
    done = [truncate(cuts[i], run.lengths[i][cuts[i]]) if i in cuts else step for i, step in enumerate(steps)]
    assert not any(run.errors)
    assert worst_error(run.logits, transformers_logits(tiny_model(name), done)) < FLOAT_LIMIT
    return [run.lengths[i][sequence] for i, sequence in cuts.items()]


@pytest.mark.parametrize(
    "name", "llama qwen2 qwen3 granitemoe glm4moe gpt-oss gemma3 qwen3next qwen35 qwen35moe".split()
)
def test_sequences_share_passes_and_recycled_pages(name):
    steps = [
        feed((2, A[:270], 2)),
        feed((0, B[:1]), (2, A[270:271])),
        feed((2, A[271:272]), (1, C[:101], 60), (0, B[1:3])),
        *(feed((0, [B[3 + i]]), (1, [C[101 + i]]), (2, [A[272 + i]])) for i in range(3)),
        feed((0, B[6:90], 0), (2, A[275:330], 1)),
        truncate(2, 0),
        feed((2, B[:9]), (0, B[90:92])),
    ]
    check(name, run_engine(tiny_file(name), steps, parallel=3, chunk=47, threads=2), steps)


def cut_and_go_on(length):
    return [truncate(0, length), *decode(C[:1]), feed((0, C[1:6]))]


@pytest.mark.parametrize(
    "name, kept",
    [
        ("qwen3moe", [555, 450, 310, 299, 100, 90]),
        # Whole pages are held: those of the last 128 tokens' windows, and of the snapshots' at 100 and 300.
        (WINDOWED, [555, 450, 310, 299, 100, 90]),
        (RECURRENT, [300, 306, 300, 100, 100, 0]),
    ],
)
def test_a_cut_goes_back_to_a_point_that_can_be_resumed(name, kept):
    steps = [feed((0, A[:100], 0), (1, B[:70], 0)), snapshot(0), snapshot(1), feed((0, A[100:300], 0))]
    steps += [snapshot(0), feed((0, A[300:560], 1), (1, B[70:300], 1))]
    steps += [step for length in [555, 450, 310, 299, 100, 90] for step in cut_and_go_on(length)]
    steps += [truncate(1, 70), feed((1, A[:3]))]
    run = run_engine(tiny_file(name), steps, parallel=2, chunk=64, context=4096)
    assert check(name, run, steps) == [*kept, 70]


def test_a_window_that_is_gone_is_not_resumed():
    steps = [feed((0, A[:100], 0)), snapshot(0), feed((0, A[100:600], 0)), *cut_and_go_on(300)]
    steps += [truncate(0, 0), feed((0, B[:500], 0)), *cut_and_go_on(100)]
    assert check(WINDOWED, run_engine(tiny_file(WINDOWED), steps, chunk=64), steps) == [128, 0, 0]


def test_a_fifth_snapshot_replaces_the_earliest():
    steps = [
        step for i in range(5) for step in [feed((0, A[5 * i : 5 * i + 5], 0)), snapshot(0), snapshot(0)]
    ]
    steps += [snapshot(1), snapshot(-1), *(step for n in [26, 24, 10, 10, 9] for step in cut_and_go_on(n))]
    assert check(RECURRENT, run_engine(tiny_file(RECURRENT), steps), steps) == [25, 20, 10, 10, 0]


@pytest.mark.parametrize("name", [WINDOWED, RECURRENT])
def test_a_failing_device_leaves_only_sound_state(name):
    before = [feed((0, A[:20], 0), (1, B[:30], 0), (2, C[:9], 0)), snapshot(0), feed((0, A[20:200], 0))]
    after = [feed((0, C[:2]), (1, C[:2]), (2, C[:2]))]
    steps = [*before, feed((1, B[30:33], 0), (0, A[200:700], 0)), *after]
    norms = 2 * tiny_model(name).config.num_hidden_layers - 1  # in a pass that gives no logits
    settings = dict(parallel=3, chunk=64, plugin=FLAKY)
    run = run_engine(tiny_file(name), steps, env={"FLAKY_CALL": 11 * norms}, **settings)
    assert "the cable fell out" in run.errors[3]
    assert run.lengths[3] == ([64, 30, 9] if name == WINDOWED else [20, 0, 9])
    cuts = [truncate(sequence, length) for sequence, length in enumerate(run.lengths[3])]
    assert worst_error(run.logits, transformers_logits(tiny_model(name), before + cuts + after)) < FLOAT_LIMIT


def kv_bytes(name, *flags):
    plan = json.loads(sluice("plan", "-m", tiny_file(name), "-t", 1, "-o", "json", *flags).stdout)
    return sum(device["kv_bytes"] for device in plan["devices"])


def test_only_full_layers_grow_with_the_context():
    token_bytes = 2 * 2 * 64 * 2  # keys and values of two heads, in the one full layer that each model has
    for name in ["gemma3", RECURRENT]:
        short, long = (kv_bytes(name, "-c", context, "-ub", 64) for context in [4096, 8192])
        assert long - short == 4096 * token_bytes


@pytest.mark.parametrize("name", ["qwen3moe", WINDOWED])
def test_a_q8_0_cache_costs_no_more_accuracy_than_in_llama_cpp(name):
    text = "".join(random.Random(0).choices("0123456789ABCDEF", k=150))
    tokens, theirs = llama_cpp_logits(tiny_file(name), text, 16, "-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0")
    steps = [feed((0, tokens[:140])), *decode(tokens[140:])]
    exact = transformers_logits(tiny_model(name), steps)
    errors = [
        mean_error(sluice_logits(tiny_file(name), steps, chunk=50, **{setting: "q8_0"}), exact)
        for setting in ["kv", "cache_type_k", "cache_type_v"]
    ]
    assert FLOAT_LIMIT / 3 < min(errors) and max(errors[1:]) < errors[0] < 1.1 * mean_error(theirs, exact)


def test_the_last_cache_type_given_wins():
    flags = [
        ["-ctk", "q8_0", "--kv", "f16"],
        ["--kv", "q8_0", "-ctv", "f16"],
        ["-ctk", "Q8_0", "-ctv", "q8_0"],
    ]
    plain, half, both = (kv_bytes("qwen3", *given) for given in flags)
    assert [half, both] == [plain * (64 + 34) / 128, plain * 34 / 64]


@pytest.mark.parametrize("name", [WINDOWED, RECURRENT])
def test_a_chat_computes_only_what_its_template_changed(name, tmp_path):
    template = tmp_path / "forgetful.jinja"
    template.write_text(
        "{% for m in messages %}{{ m.content if m.role == 'user' else '[R]' }}{% endfor %}"
        "{{ '[think]' if add_generation_prompt }}"
    )
    reply = 250 if name == WINDOWED else 40  # too long to rewind
    flags = ["-m", tiny_file(name), "--temp", 0, "-n", reply, "-t", 1, "--chat-template-file", template]
    turns = ["0123456789" * 30, "XYZ", "Q"]
    with Terminal(*flags) as chat:
        shown = [chat.type(turn + "\n") for turn in turns]
    counts = [re.search(r"prompt: (\d+) tokens \(and (\d+) reused", text).groups() for text in shown[1:]]
    assert [int(new) + int(old) for new, old in counts] == [313, 317]
    assert all(int(new) <= 13 for new, _ in counts)
    cold = sluice("run", *flags, "--raw", "-p", "[R]".join(turns) + "[think]").stdout
    assert len(cold) > 20 and cold.replace("\n", "\r\n") in shown[2]


@pytest.mark.parametrize("name", [WINDOWED, RECURRENT])
def test_bench_returns_to_its_depth(name):
    """Attention's work in the profile tells the depth at which each run started."""
    flags = [
        "-m",
        tiny_file(name),
        "-p",
        300,
        "-n",
        0,
        "-d",
        300,
        "-ub",
        64,
        "-t",
        1,
        "--profile",
        "-o",
        "json",
    ]
    once, thrice = (
        {
            op["op"]: op["operations"]
            for op in json.loads(sluice("bench", *flags, "-r", runs).stdout)[0]["profile"]["ops"]
        }
        for runs in [1, 3]
    )
    assert thrice == pytest.approx({op: 3 * work for op, work in once.items()}, rel=1e-4)
