"""sluice convert, against transformers' checkpoints, the gguf package and llama.cpp."""

import codecs
import json
import os
import resource
import shutil
import struct

import numpy as np
import pytest
import safetensors.torch
import torch
from checkpoints import edit_config, edit_tensors, expected_tensors, read_gguf, save_model
from harness import llama_cpp, refusal, sluice, trained_folder

TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_K_M", "MXFP4_MOE"]
# Relative RMS error on normal weights: half a unit in the last place, or what llama-quantize leaves.
ERRORS = dict(F32=0, F16=2**-11, BF16=2**-8, Q8_0=0.0056, Q6_K=0.018, Q5_0=0.043, Q4_K=0.072, Q4_0=0.086)
ERRORS["MXFP4"] = 0.115
LLAMA3 = dict(
    rope_type="llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=256,
)
MODELS = {
    "llama": dict(model_type="llama", attention_bias=True, mlp_bias=True, intermediate_size=40),
    "tied": dict(model_type="llama", tie_word_embeddings=True, dtype=torch.float16),
    "mistral": dict(model_type="mistral", sliding_window=None, head_dim=96),
    "qwen2": dict(model_type="qwen2", dtype=torch.bfloat16, saving=dict(max_shard_size="200KB")),
    "qwen3": dict(model_type="qwen3"),
    "experts": dict(model_type="qwen3_moe", moe_intermediate_size=288),
    "fused": dict(model_type="qwen3_moe", saving=dict(save_original_format=False)),
}
LINEAR = dict(linear_num_key_heads=1, linear_num_value_heads=2, full_attention_interval=9)
NORM = "model.norm.weight"
QUERY = "model.layers.1.self_attn.q_proj.weight"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {name: (root / name, save_model(root / name, **recipe)) for name, recipe in MODELS.items()}


@pytest.fixture
def copy(saved, tmp_path):
    return lambda name: shutil.copytree(saved[name][0], tmp_path / "model")


def convert(folder, out, *flags):
    sluice("convert", folder, out, *flags)
    return read_gguf(out)


def error(values, exact):
    assert values.shape == exact.shape
    return np.linalg.norm(values - exact) / np.linalg.norm(exact)


def refused(folder, *flags, **options):
    """The message of a conversion that fails, leaves nothing behind and spares an older file."""
    out = folder.parent / "out" / "old.gguf"
    out.parent.mkdir()
    out.write_bytes(b"GGUF, older")
    message = refusal("convert", folder, out, *flags, **options)
    assert list(out.parent.iterdir()) == [out] and out.read_bytes() == b"GGUF, older"
    return message


@pytest.mark.parametrize(
    "name, kind",
    [*((name, "F32") for name in MODELS), *(("experts", kind) for kind in TYPES[1:]), ("llama", "Q4_K_M")],
)
def test_tensors_equal_the_source(saved, tmp_path, name, kind):
    folder, model = saved[name]
    _, tensors = convert(folder, tmp_path / "out.gguf", "--type", kind.lower())
    expected = expected_tensors(model)
    assert tensors.keys() == expected.keys()
    for tensor, (stored, values) in tensors.items():
        assert error(values, expected[tensor]) <= ERRORS[stored], tensor


def test_both_layouts_of_experts_are_covered(saved):
    for name, tensor in [("experts", b"experts.2.up_proj.weight"), ("fused", b"experts.gate_up_proj")]:
        assert tensor in (saved[name][0] / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    "model_type, settings, kind",
    [
        ("llama", dict(tie_word_embeddings=True), "Q4_0"),
        ("llama", dict(tie_word_embeddings=True), "Q4_K_M"),
        ("qwen3_moe", {}, "MXFP4_MOE"),
        ("qwen3_moe", {}, "Q4_K_M"),
        ("qwen3_5_text", LINEAR, "Q4_K_M"),
        ("qwen3_5_text", LINEAR | dict(hidden_size=96), "Q4_K_M"),
    ],
)
def test_types_are_llama_quantize_s_and_errors_no_larger(tmp_path, model_type, settings, kind):
    save_model(tmp_path, model_type, num_hidden_layers=8, **settings)
    _, exact = convert(tmp_path, tmp_path / "exact.gguf", "--type", "F32")
    our_keys, ours = convert(tmp_path, tmp_path / "ours.gguf", "--type", kind)
    published = ["--tensor-type", "attn_qkv=q5_k"]  # as earlier versions chose
    llama_cpp("llama-quantize", *published, tmp_path / "exact.gguf", tmp_path / "theirs.gguf", kind, 1)
    their_keys, theirs = read_gguf(tmp_path / "theirs.gguf")
    assert our_keys["general.file_type"] == their_keys["general.file_type"]
    assert {n: stored for n, (stored, _) in ours.items()} == {n: stored for n, (stored, _) in theirs.items()}
    for stored in {stored for stored, _ in ours.values()}:
        names = [name for name in ours if ours[name][0] == stored]
        a, b, source = (np.concatenate([f[n][1].ravel() for n in names]) for f in (ours, theirs, exact))
        assert error(a, source) <= error(b, source), stored


def test_llama_cpp_answers_from_a_trained_model(tmp_path):
    out = tmp_path / "out.gguf"
    sluice("convert", trained_folder(), out)
    flags = "--jinja --single-turn --no-warmup --fit off --temp 0 -n 7 -c 256 -t 1 -sys Answer.".split()
    assert (
        "Paris"
        in llama_cpp("llama-completion", "-m", out, "-p", "What is the capital of France?", *flags).stdout
    )
    out.unlink()


def test_the_default_is_q8_0_whatever_the_threads(saved, tmp_path):
    sluice("convert", saved["fused"][0], tmp_path / "a", "-t", 1)
    sluice("convert", saved["fused"][0], tmp_path / "b", "-t", 5, "--type", "Q8_0")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_tensor_of_many_batches(tmp_path):
    model = save_model(tmp_path, "llama", hidden_size=4096, vocab_size=2100, num_hidden_layers=1)
    _, tensors = convert(tmp_path, tmp_path / "out.gguf", "--type", "F32")
    for name, values in expected_tensors(model).items():
        assert np.array_equal(tensors[name][1], values), name


def test_keys(saved, tmp_path):
    keys, _ = convert(saved["experts"][0], tmp_path / "out.gguf")
    expected = {
        "block_count": 2,
        "context_length": 512,
        "embedding_length": 256,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
        "attention.key_length": 32,
        "attention.value_length": 32,
        "attention.layer_norm_rms_epsilon": np.float32(1e-6),
        "rope.freq_base": 10000,
        "expert_count": 3,
        "expert_used_count": 2,
        "expert_feed_forward_length": 288,
    }
    assert {key: keys[f"qwen3moe.{key}"] for key in expected} == expected


def spell_rope(folder, version, rope):
    if version == 4:
        scaling = {"type" if key == "rope_type" else key: value for key, value in rope.items()}
        edit_config(folder, "rope_parameters", rope_theta=5e5, rope_scaling=scaling)
    else:
        edit_config(folder, rope_parameters={"rope_theta": 5e5, **rope})


@pytest.mark.parametrize("version", [4, 5])
def test_llama3_scaling_gives_transformers_frequencies(saved, copy, version):
    folder, model = copy("tied"), saved["tied"][1]
    spell_rope(folder, version, LLAMA3)
    keys, tensors = convert(folder, folder / "out.gguf")
    expected = type(model.model.rotary_emb)(type(model.config).from_pretrained(folder)).inv_freq
    frequencies = keys["llama.rope.freq_base"] ** (-np.arange(16) / 16) / tensors["rope_freqs.weight"][1]
    np.testing.assert_allclose(frequencies, expected, rtol=1e-6)
    assert "llama.rope.scaling.type" not in keys


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("scaling, original, context", [("linear", None, 512), ("yarn", 256, 1024)])
def test_scaling_keys(copy, version, scaling, original, context):
    folder = copy("qwen3")
    spell_rope(folder, version, dict(rope_type=scaling, factor=4, original_max_position_embeddings=original))
    keys, _ = convert(folder, folder / "out.gguf")
    names = ["freq_base", "scaling.type", "scaling.factor", "scaling.original_context_length"]
    assert [keys.get(f"qwen3.rope.{name}") for name in names] == [5e5, scaling, 4, original]
    assert keys["qwen3.context_length"] == context


@pytest.mark.parametrize("saved_as, has_output", [("copy", False), ("renamed", False), ("different", True)])
def test_a_tied_model_with_an_output_matrix(copy, saved_as, has_output):
    def change(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        tensors["lm_head.weight"][-1, -1] += saved_as == "different"
        if saved_as == "renamed":
            del tensors["model.embed_tokens.weight"]

    folder = copy("tied")
    edit_tensors(folder, change)
    assert ("output.weight" in convert(folder, folder / "out.gguf")[1]) == has_output


def test_what_changes_nothing_is_accepted(saved, copy):
    folder = copy("mistral")
    edit_config(folder, sliding_window=512, rope_scaling=None, quantization_config=None)
    edit_tensors(folder, lambda t: t.update({"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(48)}))
    (folder / "config.json").write_bytes(codecs.BOM_UTF8 + (folder / "config.json").read_bytes() + b"\r\n")
    sluice("convert", folder, folder / "a")
    sluice("convert", saved["mistral"][0], folder / "b")
    assert (folder / "a").read_bytes() == (folder / "b").read_bytes()


@pytest.mark.parametrize(
    "name, settings, cause",
    [
        ("llama", dict(model_type="gpt2", architectures=["GPT2LMHeadModel"]), "architecture 'gpt2'"),
        ("llama", dict(architectures=["LlamaForSequenceClassification"]), "SequenceClassification"),
        ("llama", dict(quantization_config={"quant_method": "awq"}), "already quantised"),
        ("llama", dict(hidden_act="gelu"), 'hidden_act = "gelu"'),
        ("llama", dict(hidden_size=None), "hidden_size is missing"),
        ("llama", dict(num_attention_heads=0), "num_attention_heads must be"),
        ("llama", dict(num_hidden_layers=1e18), "num_hidden_layers must be"),
        ("llama", dict(num_key_value_heads=3), "multiple of num_key_value_heads"),
        ("llama", dict(num_hidden_layers=3), "no tensor model.layers.2."),
        ("llama", dict(mlp_bias=False), "mlp.down_proj.bias is not part"),
        ("llama", dict(vocab_size=301), "[300, 256], but config.json calls for [301, 256]"),
        ("llama", dict(rope_scaling=dict(type="dynamic", factor=2)), "'dynamic'"),
        ("llama", dict(rope_scaling=dict(type="yarn", factor=2, attention_factor=2)), "attention_factor"),
        ("llama", dict(rope_scaling="yarn"), "rope_scaling must be"),
        ("tied", dict(tie_word_embeddings=False), "no tensor lm_head.weight"),
        ("mistral", dict(sliding_window=128), "sliding_window"),
        (
            "qwen2",
            dict(use_sliding_window=True, sliding_window=8, max_window_layers=1, layer_types=None),
            "sliding",
        ),
        (
            "qwen3",
            dict(use_sliding_window=True, sliding_window=8, layer_types=["sliding_attention"]),
            "sliding",
        ),
        ("qwen3", dict(rope_scaling=LLAMA3), "'llama3'"),
        ("experts", dict(use_sliding_window=True, sliding_window=8), "sliding_window"),
        ("experts", dict(norm_topk_prob=False), "norm_topk_prob = false"),
        ("experts", dict(norm_topk_prob=None), "norm_topk_prob = null"),
        ("experts", dict(mlp_only_layers=[0]), "mlp_only_layers"),
    ],
)
def test_refused_settings(copy, name, settings, cause):
    folder = copy(name)
    edit_config(folder, **settings)
    assert cause in refused(folder)


@pytest.mark.parametrize(
    "value, kind, cause",
    [
        (float("nan"), "F32", "not finite"),
        (float("-inf"), "Q8_0", "not finite"),
        (-7e4, "F16", "too large for F16"),
        (1e9, "Q4_K_M", "too large for Q4_K"),
        (3.4e38, "BF16", "too large for BF16"),
    ],
)
def test_refused_values(copy, value, kind, cause):
    folder = copy("qwen3")
    edit_tensors(folder, lambda tensors: tensors[QUERY][-1, -1:].fill_(value))
    message = refused(folder, "--type", kind)
    assert QUERY in message and cause in message


def with_entry(**fields):
    def damage(data):
        (size,) = struct.unpack_from("<Q", data)
        header = json.loads(data[8 : 8 + size])
        header[NORM].update(fields)
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + data[8 + size :]

    return damage


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda data: b"", "cut off"),
        (lambda data: data[:100], "cut off"),
        (lambda data: data[:-1], "cut off"),
        (lambda data: data + b"x", "too long"),
        (lambda data: b"<!DOCTYPE html><html>", "not a safetensors file"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: b"\xff" * 8 + data[8:], "the limit is"),
        (lambda data: data[:9] + b"]" + data[10:], "header is damaged"),
        (lambda data: struct.pack("<Q", 2) + b"{}", "no tensors"),
        (with_entry(dtype="F8_E5M2"), "type F8_E5M2"),
        (with_entry(dtype=None), "lacks a type"),
        (with_entry(shape=[2**31 - 1] * 3), "impossible shape"),
        (with_entry(shape=[1, 1, 1, 1, 1, 256]), "6 dimensions"),
        (with_entry(shape=[255]), "do not match"),
        (with_entry(data_offsets=[-1024, 0]), "do not match"),
        (with_entry(data_offsets=[4, 1028]), "overlaps"),
    ],
)
def test_damaged_safetensors(copy, damage, cause):
    path = copy("qwen3") / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    message = refused(path.parent)
    assert str(path) in message and cause in message


def test_tensors_that_are_left_out_may_be_empty_or_of_any_type(copy, tmp_path):
    folder = copy("qwen3")
    sluice("convert", folder, tmp_path / "plain.gguf", "-t", 1)
    odd = [
        torch.arange(3),
        torch.ones(2, dtype=torch.bool),
        torch.ones(0, 4),
        torch.ones(0, dtype=torch.float64),
    ]
    more = {f"model.layers.{number}.mlp.input_scale": tensor for number, tensor in enumerate(odd)}
    path = folder / "model.safetensors"
    path.write_bytes(safetensors.torch.save(safetensors.torch.load_file(path) | more, {"note": "a\0b"}))
    sluice("convert", folder, tmp_path / "odd.gguf", "-t", 1)
    assert (tmp_path / "odd.gguf").read_bytes() == (tmp_path / "plain.gguf").read_bytes()


@pytest.mark.parametrize("pattern", ["model-00002-of-*", "*.index.json", "config.json", "tokenizer.json"])
def test_a_missing_file(copy, pattern):
    (path,) = copy("qwen2").glob(pattern)
    path.unlink()
    assert path.name in refused(path.parent)


def test_shards_outside_the_folder(copy):
    index = copy("qwen2") / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"model-', '"../model/model-'))
    assert "no file of that folder" in refused(index.parent)


def test_an_unknown_type(copy):
    assert ", ".join(TYPES) in refused(copy("qwen3"), "--type", "Q3_K")


def test_a_file_size_limit(copy):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "file size limit" in refused(copy("qwen3"), preexec_fn=limit)


def test_only_a_gguf_file_is_replaced(copy):
    folder = copy("qwen3")
    os.mkfifo(folder / "pipe")
    (folder / "old.gguf").write_bytes(b"GGUF, older")
    (folder / "link.gguf").symlink_to("old.gguf")
    before = set(folder.iterdir())
    assert "not a GGUF file" in refusal("convert", folder, folder / "model.safetensors")
    assert "not a regular file" in refusal("convert", folder, folder / "pipe")
    assert "not a regular file" in refusal("convert", folder, folder)
    assert "No such file" in refusal("convert", folder, folder / "absent" / "out.gguf")
    sluice("convert", folder, folder / "link.gguf")
    assert read_gguf(folder / "old.gguf")[0]["general.architecture"] == "qwen3"
    assert set(folder.iterdir()) == before
