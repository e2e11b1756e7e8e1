"""Model files that are damaged, foreign or too large, and calls that misuse the library."""

import json
import random
import shutil
import struct
import subprocess

import gguf
import numpy as np
import pytest
from checkpoints import save_model
from harness import BUILD, llama_cpp, refusal, sluice
from logits import decode, feed, run_engine, sluice_logits, truncate
from tiny_models import random_tokens, rewrite, tiny_file

RUN = ["run", "--raw", "-p", "hello", "-n", "2", "-t", "1", "--temp", "0"]
F16, F32 = gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.F32
QUERY = "blk.1.attn_q.weight"
A, B = random_tokens(200, 0), random_tokens(200, 1)


@pytest.fixture(scope="module")
def model():
    return tiny_file("qwen3moe", "Q4_K_M")


@pytest.fixture
def bad(tmp_path):
    return tmp_path / "bad.gguf"


def refused(path, *flags):
    """The message, which is all that the command prints."""
    done = sluice(*RUN, "-m", path, *flags, status=1)
    (message,) = done.stderr.splitlines()
    assert message.startswith("sluice: error: ") and message.isprintable() and not done.stdout
    return message


def test_a_file_cut_off_anywhere(model, bad):
    data, reader = model.read_bytes(), gguf.GGUFReader(model)
    edges = [field.offset for field in reader.fields.values()][1:] + [reader.data_offset, len(data)]
    ends = {*range(1, 40), *(edge - 1 for edge in edges), *range(40, reader.data_offset, 211)}
    ends |= {tensor.data_offset + 1 for tensor in reader.tensors[::4]}
    bad.write_bytes(data)
    for end in sorted(ends, reverse=True):
        with bad.open("r+b") as file:
            file.truncate(end)
        message = refused(bad)
        assert str(bad) in message and "cut off" in message, end


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><title>Sign in</title>", "not a GGUF file"),
        (b"PK\x03\x04" + bytes(100), "not a GGUF file"),
        (b"tjgg" + bytes(100), "not a GGUF file"),
        (bytes(4096), "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "little-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**63, 2**63), "the limits are"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "general.architecture is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file(bad, content, cause):
    bad.write_bytes(content)
    message = refused(bad)
    assert str(bad) in message and cause in message


def test_an_absent_file(bad):
    assert str(bad) in refused(bad)


def split(source, folder, *flags):
    folder.mkdir()
    llama_cpp("llama-gguf-split", "--split-max-tensors", 15, *flags, source, folder / "part")
    return sorted(folder.iterdir())


@pytest.fixture
def shards(model, tmp_path):
    return split(model, tmp_path / "shards")


@pytest.mark.parametrize("flags", [[], ["--no-tensor-first-split"]])
def test_any_shard_opens_the_same_model(model, tmp_path, flags):
    steps = [feed((0, A[:20])), *decode(A[20:22])]
    whole, parts = sluice_logits(model, steps), split(model, tmp_path / "shards", *flags)
    assert len(parts) == 3 + len(flags)
    for shard in parts:
        assert np.array_equal(sluice_logits(shard, steps), whole)
    assert np.array_equal(sluice_logits(parts[0], steps, no_mmap="on"), whole)
    assert sluice(*RUN, "-m", parts[-1]).stdout == sluice(*RUN, "-m", model).stdout
    llama_cpp("llama-gguf-split", "--merge", parts[0], tmp_path / "merged.gguf")
    assert np.array_equal(sluice_logits(tmp_path / "merged.gguf", steps), whole)


@pytest.mark.parametrize("lost", range(3))
def test_a_missing_shard(shards, lost):
    shards[lost].unlink()
    assert f"{shards[lost]} is missing" in refused(shards[lost - 1])


def test_a_cut_off_shard(shards):
    shards[1].write_bytes(shards[1].read_bytes()[:-100])
    assert f"{shards[1]}: the file is cut off" in refused(shards[0])


def test_a_foreign_shard(model, shards, tmp_path):
    others = split(tiny_file("qwen3", "Q4_K_M"), tmp_path / "others")
    for foreign in [others[1], shards[2], model]:
        shutil.copy(foreign, shards[1])
        assert f"{shards[1]} is not shard 2" in refused(shards[0])


def test_a_renamed_shard(shards, bad):
    assert "must end in -00002-of-00003.gguf" in refused(shards[1].rename(bad))


@pytest.mark.parametrize(
    "key, value, cause",
    [
        ("general.architecture", "mamba", "architecture 'mamba' is not supported"),
        ("general.architecture", "a\nb\x1b[2J", "is not supported"),
        ("general.architecture", 7, "general.architecture must be one string"),
        ("general.architecture", None, "general.architecture is missing"),
        ("tokenizer.ggml.tokens", None, "tokenizer.ggml.tokens"),
        *(
            (f"qwen3moe.{key}", None, f"key qwen3moe.{key} is missing")
            for key in ["block_count", "context_length", "embedding_length", "attention.head_count"]
            + ["attention.layer_norm_rms_epsilon", "expert_count", "expert_used_count"]
        ),
        *(
            (f"qwen3moe.{key}", value, f"key qwen3moe.{key} ")
            for key, values in {
                "block_count": [0, -1, 2**31, 2**62, 2.5, "3", [3, 3]],
                "context_length": [0, 2**40],
                "embedding_length": [0, 2**32 - 1],
                "attention.head_count": [0, 2**20],
                "attention.head_count_kv": [0, 9, [2, 2, 2]],
                "attention.key_length": [0, 2**16],
                "attention.value_length": [32],
                "attention.layer_norm_rms_epsilon": [-1.0, float("nan")],
                "rope.dimension_count": [0, 66],
                "rope.freq_base": [0.0, float("inf")],
                "rope.scaling.factor": [-2.0],
                "expert_count": [0, 2**30],
                "expert_used_count": [0, 7],
                "expert_feed_forward_length": [0, 2**31],
            }.items()
            for value in values
        ),
        ("qwen3moe.attention.head_count_kv", 3, "8 heads over 3 KV heads"),
        ("qwen3moe.rope.dimension_count", 33, "33 rotated"),
        ("qwen3moe.rope.scaling.type", "longrope", "'longrope' is not supported"),
        ("qwen3moe.block_count", 1000, "blk.3.attn_norm.weight is missing"),
        ("qwen3moe.block_count", 2, "tensor blk.2.attn_k.weight has no place"),
        ("qwen3moe.embedding_length", 2**18, "token_embd.weight has shape [256, 300, 1]"),
        ("qwen3moe.expert_count", 4096, "ffn_gate_inp.weight has shape [256, 6, 1]"),
    ],
    ids=ascii,
)
def test_bad_keys(model, bad, key, value, cause):
    def edit(keys, tensors):
        keys.pop(key) if value is None else keys.update({key: value})

    message = refused(rewrite(model, bad, edit))
    assert str(bad) in message and cause in message


@pytest.mark.parametrize(
    "name, tensor, cause",
    [
        (QUERY, None, f"{QUERY} is missing"),
        ("token_embd.weight", None, "token_embd.weight is missing"),
        ("blk.2.attn_k_norm.weight", None, "blk.2.attn_k_norm.weight is missing"),
        (QUERY, (F32, np.ones((256, 512), "f4")), "[512, 256, 1], but the model's keys call for [256, 512"),
        (QUERY, (F32, np.ones((2, 1, 512, 256), "f4")), f"{QUERY} has an unusable size"),
        ("output.weight", (F32, np.ones((299, 256), "f4")), "output.weight has shape [256, 299, 1]"),
        ("output_norm.weight", (F16, np.ones(256, "f2")), "output_norm.weight is F16"),
        ("blk.0.adapter.weight", (F32, np.ones(8, "f4")), "blk.0.adapter.weight has no place"),
        ("rope_freqs.weight", (F32, np.ones(31, "f4")), "must hold 32 F32 numbers"),
        ("rope_freqs.weight", (F32, np.zeros(32, "f4")), "not positive"),
        (QUERY, (gguf.GGMLQuantizationType.TQ1_0, np.ones((512, 54), "u1")), "type 34 (TQ1_0)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensors(model, bad, name, tensor, cause):
    def edit(keys, tensors):
        tensors.pop(name) if tensor is None else tensors.update({name: tensor})

    message = refused(rewrite(model, bad, edit))
    assert str(bad) in message and cause in message


def test_a_file_with_only_a_vocabulary(model, bad):
    assert "no weights" in refused(rewrite(model, bad, lambda keys, tensors: tensors.clear()))


def test_an_unknown_tensor_type(model, bad):
    data = bytearray(model.read_bytes())
    struct.pack_into("<I", data, data.index(QUERY.encode()) + len(QUERY) + 4 + 2 * 8, 9999)
    bad.write_bytes(data)
    assert f"{QUERY} has type 9999" in refused(bad)


def test_weights_that_are_not_numbers(model, bad):
    def edit(keys, tensors):
        tensors["blk.0.ffn_norm.weight"][1][:] = np.nan

    assert "damaged" in refusal(*RUN, "-m", rewrite(model, bad, edit))


def test_random_damage_to_the_header(model, bad):
    """Most bytes of a header are the vocabulary's, so half of the damage aims at the numbers instead."""
    reader, rng, statuses = gguf.GGUFReader(model), random.Random(1), []
    header = model.read_bytes()[: reader.data_offset]
    fields = [field for field in reader.fields.values() if len(field.parts) < 9]
    fields += [tensor.field for tensor in reader.tensors]
    numbers = [f.offset + sum(p.nbytes for p in f.parts[:i]) for f in fields for i in range(len(f.parts))]
    shutil.copy(model, bad)
    for _ in range(500):
        damaged = bytearray(header)
        for _ in range(rng.choice([1, 1, 3])):
            at = rng.choice([rng.choice(numbers), rng.randrange(len(header) - 8)])
            new = rng.choice([rng.randbytes(1), bytes([rng.randrange(16)]), b"\xff" * 4, rng.randbytes(8)])
            damaged[at : at + len(new)] = new
        with bad.open("r+b") as file:
            file.write(damaged)
        done = subprocess.run(
            [BUILD / "sluice", *RUN, "-c", "64", "-m", bad], capture_output=True, timeout=60
        )
        errors = [line for line in done.stderr.splitlines() if line.startswith(b"sluice: error: ")]
        assert done.returncode in (0, 1) and len(errors) == done.returncode, done.stderr
        assert not errors or done.stderr.endswith(errors[0] + b"\n")
        statuses.append(done.returncode)
    assert 0 < statuses.count(0) < statuses.count(1)


def test_a_prompt_longer_than_the_context(model):
    message = refused(model, "-p", "x" * 65, "-c", 64)
    assert "65 tokens" in message and "64" in message and "-c" in message


def test_a_context_that_cannot_fit(tmp_path, bad):
    """This model's KV cache takes 128 KiB for each token."""
    save_model(
        tmp_path, "llama", hidden_size=32, num_attention_heads=32, num_key_value_heads=32, head_dim=512
    )
    sluice("convert", tmp_path, bad, "-t", 1)
    message = refusal(*RUN, "-m", bad, "-c", 2**24)
    assert "does not fit" in message and "take 2048." in message and "lower -c" in message


def test_a_models_own_context_shrinks_to_what_fits(model, bad):
    rewrite(model, bad, lambda keys, tensors: keys.update({"qwen3moe.context_length": 2**31 - 1}))
    plan = json.loads(sluice("plan", "-m", bad, "--memory", "1GiB", "-t", 1, "-o", "json").stdout)
    (cpu,) = plan["devices"]
    assert 0.99 * 2**30 < cpu["weights_bytes"] + cpu["kv_bytes"] + cpu["scratch_bytes"] <= 2**30


BEFORE = [feed((0, A[:70], 1), (1, B[:60], 1))]
AFTER = [feed((1, B[60:130]), (0, A[70:126])), truncate(0, 3), *decode(A[3:5])]
ENGINE = dict(parallel=2, context=256, chunk=32)


@pytest.mark.parametrize(
    "step, cause",
    [
        (feed((1, B[:9]), (0, [1, 300])), "token 300 is outside"),
        (feed((0, [-1])), "token -1 is outside"),
        (feed((0, A[:9]), (2, [1])), "no sequence 2"),
        (feed((-1, [1])), "no sequence -1"),
        (feed((0, [1]), (1, [1]), (0, [2])), "sequence 0 has two inputs"),
        (feed((0, [1, 2], 3)), "more tokens than it has"),
        (feed((0, A[:64]), (1, B[:63])), "257 tokens > a context of 256"),
        (feed(), None),
        (feed((0, []), (1, [])), None),
        (truncate(2, 0), None),
        (truncate(-1, 0), None),
        (truncate(0, 71), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_changes_no_sequence(model, step, cause):
    run = run_engine(model, [*BEFORE, step, *AFTER], **ENGINE)
    assert cause in run.errors[1] if cause else run.errors[1] is None
    assert run.lengths[1] == [70, 60]
    assert np.array_equal(run.logits, sluice_logits(model, BEFORE + AFTER, **ENGINE))


def test_a_failing_device_changes_no_sequence(model):
    settings = dict(plugin=BUILD / "tests/libtest-flaky.so", **ENGINE)
    expected = sluice_logits(model, BEFORE + AFTER, **settings)
    steps, failures = [*BEFORE, feed((0, B[:59]), (1, A[:67])), *AFTER], 0
    # Wherever it strikes in the call that fills the cache, the pages are free again for the next.
    for call in range(1, 70, 2):
        run = run_engine(model, steps, env={"FLAKY_CALL": call}, **settings)
        if run.errors[1]:
            assert run.errors[1] == "the device flaky failed to run norm: the cable fell out"
            assert run.lengths[1] == [70, 60] and np.array_equal(run.logits, expected)
            failures += 1
    assert failures == 14  # of the 28 norms in its four passes


def test_a_failing_device_ends_a_run(model):
    flags = ["-m", model, "--plugin", BUILD / "tests/libtest-flaky.so"]
    assert "the cable fell out" in refusal(*RUN, *flags, env={"FLAKY_CALL": 9})
