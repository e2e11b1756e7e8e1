"""The engine's logits, against transformers in float32 and against llama.cpp on the same file."""

import json
import random
import string
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from harness import sluice, trained_folder
from logits import (
    FLOAT_LIMIT,
    decode,
    divergence,
    feed,
    llama_cpp_logits,
    mean_error,
    run_engine,
    sluice_logits,
    transformers_logits,
    truncate,
    worst_error,
)
from mock_hub import REPO, Hub
from tiny_models import (
    FOREIGN_TYPES,
    MODELS,
    converted,
    random_tokens,
    tiny_file,
    tiny_model,
    with_weights_of,
)

# One token for each character: three pages of the KV cache.
TEXT = "".join(random.Random(0).choices(string.ascii_uppercase + string.digits + string.punctuation, k=150))
A, B, C = (random_tokens(300, seed) for seed in range(3))
ENGLISH = (
    "The river ran high that spring, and the miller rose before dawn to open the gate. Water poured into the "
    "channel, the great wheel began to turn, and by noon the farmers had lined up their carts along the "
    "road. Each of them wanted to be home before dark, but the stones could grind only one sack at a time. "
    "So the miller's daughter wrote their names on a board, sorted the sacks by the kind of grain, and told "
    "everyone how long the wait would be. It turned out that changing from wheat to barley took far longer "
    "than the grinding itself. By doing all of the wheat first, they finished three hours earlier than "
    "the year before, and nobody had to sleep in the barn."
)


@cache
def variants():
    (cpu,) = json.loads(sluice("devices", "--device", "cpu", "-t", 1, "-o", "json").stdout)["devices"]
    assert "portable" in cpu["variants"]
    return cpu["variants"].split(",")


def each_way(path, tokens):
    """The logits of every token: in prefill and in decode, at each instruction level."""
    for isa in variants():
        run = run_engine(path, [feed((0, tokens)), truncate(0, 0), *decode(tokens)], isa=isa)
        assert run.devices == f"cpu ({isa})" and not any(run.errors)
        yield from zip([f"{isa} prefill", f"{isa} decode"], np.split(run.logits, 2), strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_architectures(name):
    tokens, prefilled = llama_cpp_logits(converted(name, "F32"), TEXT)
    _, decoded = llama_cpp_logits(converted(name, "F32"), TEXT, chunk=1)
    exact = transformers_logits(tiny_model(name), [feed((0, tokens))])
    assert len(tokens) == len(TEXT)
    for way, logits in each_way(tiny_file(name), tokens):
        assert worst_error(logits, exact) < FLOAT_LIMIT, way
        # llama.cpp rounds YaRN's band to whole pairs, which gpt-oss was not trained with.
        agrees = worst_error(logits, decoded if "decode" in way else prefilled) < FLOAT_LIMIT
        assert agrees == (name != "gpt-oss-yarn"), way


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_half_precision_weights(kind):
    exact = transformers_logits(with_weights_of("qwen3moe-fused", kind), [feed((0, A[:70]))])
    for way, logits in each_way(tiny_file("qwen3moe-fused", kind), A[:70]):
        assert worst_error(logits, exact) < FLOAT_LIMIT, way


@pytest.mark.parametrize(
    "name, kind",
    [
        *(("qwen3moe", kind) for kind in ["Q8_0", "Q4_0", "Q4_K_M", *FOREIGN_TYPES]),
        *((name, "Q4_K_M") for name in ["llama-tied", "qwen2", "qwen3", "qwen3moe-fused"]),
    ],
)
def test_quantised_weights(name, kind):
    """With the same weights on both sides, what is left is the rounding of activations to 8 bits. llama.cpp
    does that too, so its error (2-4% on average) is the measure."""
    tokens, theirs = llama_cpp_logits(converted(name, kind), TEXT[:70], chunk=16)
    exact = transformers_logits(with_weights_of(name, kind), [feed((0, tokens))])
    usual = mean_error(theirs, exact)
    assert usual < 0.05
    for way, logits in each_way(tiny_file(name, kind), tokens):
        assert mean_error(logits, exact) < 1.1 * usual, way
        assert worst_error(logits, exact) < 2.5 * usual, way


def random_steps(seed, sequences, context):
    """Calls for several sequences and cuts, which keep the cache nearly full."""
    rng, lengths, steps = random.Random(seed), [0] * sequences, []
    for _ in range(12):
        inputs = []
        for sequence in rng.sample(range(sequences), rng.randint(1, sequences)):
            count = min(rng.choice([1, 1, 2, 7, 64, 90]), context - sum(lengths))
            inputs.append((sequence, random_tokens(count, rng.random()), min(count, rng.choice([0, 1, 3]))))
            lengths[sequence] += count
        sequence = rng.randrange(sequences)
        lengths[sequence] = rng.randint(0, lengths[sequence])
        steps += [feed(*inputs), truncate(sequence, lengths[sequence])]
    return steps


SCHEDULES = {
    "chunks": ([feed((0, A[:201])), *decode(A[201:204])], dict(chunk=23)),
    "chunks of one": ([feed((0, A[:70], 3))], dict(chunk=1)),
    "only the last logits": ([feed((0, A[:130], 0)), feed((0, A[130:], 1))], dict(chunk=64)),
    "more logits than a pass gives": ([feed((1, A, 290), (0, B[:40], 1), (2, C[:5]))], dict(parallel=3)),
    "calls of every small size": (
        [feed((0, A[n * (n - 1) // 2 : n * (n + 1) // 2])) for n in range(20)],
        dict(threads=2),
    ),
    "prompts beside decoding": (
        [
            feed((2, A[:127], 1)),
            feed((0, B[:62], 1), (2, A[127:128])),
            feed((2, A[128:129]), (1, C[:150], 2), (0, B[62:63])),
            *(feed((0, [B[63 + i]]), (1, [C[150 + i]]), (2, [A[129 + i]])) for i in range(4)),
        ],
        dict(parallel=3, chunk=48, threads=1, threads_batch=2),
    ),
    "more sequences than a chunk": (
        [feed(*((s, A[5 * s + i : 5 * s + i + 1]) for s in range(7))) for i in range(3)],
        dict(parallel=7, chunk=3),
    ),
    "cut and continue": (
        [
            step
            for length in [0, 129, 128, 127, 64, 1, 0]
            for step in [truncate(0, length), *decode([B[length]]), feed((0, C[length : length + 140], 20))]
        ],
        dict(),
    ),
    "pages change hands in a full cache": (
        [
            feed((0, A[:65], 1), (1, B[:65], 1), (2, C[:62], 1)),
            truncate(0, 1),
            feed((2, C[62:126])),
            truncate(1, 0),
            truncate(2, 0),
            feed((0, A[1:192])),
        ],
        dict(parallel=3, context=192),
    ),
    "random": (random_steps(1, 4, 250), dict(parallel=4, context=250, chunk=50, threads=2)),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedules(schedule):
    steps, settings = SCHEDULES[schedule]
    exact = transformers_logits(tiny_model("qwen3moe"), steps)
    for isa in variants():
        logits = sluice_logits(tiny_file("qwen3moe"), steps, isa=isa, **settings)
        assert worst_error(logits, exact) < FLOAT_LIMIT, isa


def test_threads_do_not_change_quantised_results():
    path, steps = tiny_file("qwen3moe", "Q4_K_M"), [feed((0, A[:130])), *decode(A[130:134])]
    assert np.array_equal(sluice_logits(path, steps, threads=1), sluice_logits(path, steps, threads=3))


@cache
def trained_logits(tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(trained_folder(), dtype=torch.float32)
    return transformers_logits(model, [feed((0, tokens))])


def run_trained(tmp_path, kind, chunk):
    """sluice's logits (the last 12 tokens decoded), llama.cpp's, and those of transformers."""
    path = tmp_path / "trained.gguf"
    sluice("convert", trained_folder(), path, "--type", kind, "-t", 1)
    tokens, theirs = llama_cpp_logits(path, ENGLISH, chunk)
    assert len(tokens) > 140
    ours = sluice_logits(path, [feed((0, tokens[:-12])), *decode(tokens[-12:])])
    path.unlink()
    return ours, theirs, trained_logits(tuple(tokens))


def test_a_trained_model(tmp_path):
    """A few rows are more sensitive than any of a tiny model: up to 0.0044 in llama.cpp too."""
    ours, theirs, exact = run_trained(tmp_path, "F16", 512)
    for reference in [exact, theirs]:
        assert mean_error(ours, reference) < 0.001 and worst_error(ours, reference) < 0.01
        assert divergence(ours, reference) < 2e-6


def test_quantisation_costs_no_more_accuracy_than_in_llama_cpp(tmp_path):
    """Q8_0 is the hardest case: with weights so exact, rounding the activations is most of the loss."""
    ours, theirs, exact = run_trained(tmp_path, "Q8_0", 16)
    assert divergence(ours, exact) < 1.2 * divergence(theirs, exact) < 0.01


def test_a_question_to_a_checkpoint_on_a_hub(tmp_path):
    hub = Hub()
    hub.files = {file.name: file.read_bytes() for file in trained_folder().iterdir() if file.is_file()}
    env = dict(HF_ENDPOINT=hub.url, HF_HOME=tmp_path, HF_TOKEN="", XDG_CACHE_HOME=tmp_path, no_proxy="*")
    flags = ["-p", "What is the capital of France?", "--temp", 0, "-n", 12, "-t", 1]
    try:
        done = sluice("run", "-m", f"hf:{REPO}", *flags, env=env)
    finally:
        hub.stop()
    assert "Paris" in done.stdout
