"""What is particular to architectures: other layouts, refusals and plans for the real shapes."""

import gguf
import numpy as np
import pytest
from harness import plan, refusal, sluice
from logits import (
    FLOAT_LIMIT,
    decode,
    feed,
    llama_cpp_logits,
    sluice_logits,
    transformers_logits,
    worst_error,
)
from tiny_models import converted, random_tokens, rewrite, tiny_file, tiny_model

F32 = gguf.GGMLQuantizationType.F32
GIB = 2**30
TOKENS = random_tokens(70)
STEPS = [feed((0, TOKENS[:68])), *decode(TOKENS[68:])]


def with_keys(changes):
    """An edit that sets keys of the file's architecture, or removes those given as None."""

    def edit(keys, tensors):
        for key, value in changes.items():
            name = f"{keys['general.architecture']}.{key}"
            keys.pop(name) if value is None else keys.update({name: value})

    return edit


def fuse_heads(keys, tensors):
    for query in [name for name in tensors if ".attn_q." in name]:
        parts = [tensors.pop(query.replace("attn_q", f"attn_{part}"))[1] for part in "qkv"]
        tensors[query.replace("attn_q", "attn_qkv")] = F32, np.concatenate(parts)


@pytest.mark.parametrize(
    "name, edit",
    [
        ("qwen2", fuse_heads),
        ("qwen35moe", fuse_heads),
        ("gemma3", with_keys({"attention.sliding_window_pattern": [True] * 5 + [False, True]})),
        (
            "qwen35moe",
            with_keys(
                {"full_attention_interval": 2, "attention.recurrent_layers": [True] * 3 + [False, True]}
            ),
        ),
        ("qwen3moe", with_keys({"expert_group_count": 1, "expert_weights_norm": True, "logit_scale": 0.0})),
    ],
)
def test_other_ways_to_write_the_same_model(name, edit, tmp_path):
    logits = sluice_logits(rewrite(tiny_file(name), tmp_path / "other.gguf", edit), STEPS)
    assert worst_error(logits, transformers_logits(tiny_model(name), STEPS)) < FLOAT_LIMIT


def test_a_key_rounds_gpt_oss_yarn_as_llama_cpp_does(tmp_path):
    path = rewrite(
        tiny_file("gpt-oss-yarn"), tmp_path / "rounded.gguf", with_keys({"rope.scaling.yarn_truncate": True})
    )
    tokens, theirs = llama_cpp_logits(path, "0123456789" * 10)
    steps = [feed((0, tokens))]
    assert worst_error(sluice_logits(path, steps), theirs) < FLOAT_LIMIT
    assert worst_error(sluice_logits(tiny_file("gpt-oss-yarn"), steps), theirs) > 10 * FLOAT_LIMIT


def refused(path, *flags):
    return refusal("run", "-m", path, "--raw", "-p", "hi", "-n", 1, *flags)


@pytest.mark.parametrize(
    "name, key, value",
    [
        ("gemma3", "final_logit_softcapping", 30.0),
        ("gemma3", "attn_logit_softcapping", 50.0),
        ("gemma3", "attention.sliding_window", None),
        ("gemma3", "attention.sliding_window_pattern", [True, False]),
        ("gemma3", "rope.dimension_count_swa", 32),
        ("gpt-oss", "swiglu_clamp_exp", [0.0, 3.0, 0.0]),
        ("glm4moe", "expert_group_count", 2),
        ("glm4moe", "expert_gating_func", 1),
        ("glm4moe", "nextn_predict_layers", 4),
        ("granitemoe", "logit_scale", None),
        ("granitemoe", "rope.scaling.finetuned", False),
        ("llama", "attention.sliding_window", 64),
        ("llama", "attention.causal", False),
        ("llama", "expert_count", 8),
        ("llama", "residual_scale", "half"),
        ("qwen3moe", "expert_weights_norm", False),
        ("qwen3next", "ssm.inner_size", 512),
        ("qwen3next", "ssm.state_size", None),
        ("qwen3next", "ssm.conv_kernel", 9),
        ("qwen35", "attention.recurrent_layers", True),
    ],
    ids=str,
)
def test_keys_that_would_change_the_result(name, key, value, tmp_path):
    path = rewrite(tiny_file(name), tmp_path / "bad.gguf", with_keys({key: value}))
    assert f".{key} " in refused(path)


@pytest.mark.parametrize(
    "name, tensor, shape, cause",
    [
        ("gpt-oss", "blk.1.attn_sinks.weight", None, "is missing"),
        ("gpt-oss", "blk.0.attn_output.bias", None, "is missing"),
        ("gpt-oss", "blk.2.ffn_up_exps.bias", None, "is missing"),
        ("gemma3", "blk.6.post_ffw_norm.weight", None, "is missing"),
        ("glm4moe", "blk.1.exp_probs_b.bias", None, "is missing"),
        ("glm4moe", "blk.4.attn_norm.weight", [256], "has no place"),
        ("granitemoe", "blk.0.ffn_up_shexp.weight", [32, 256], "has no place"),
        ("qwen3next", "blk.0.ssm_conv1d.bias", [1280], "has no place"),
        ("qwen35moe", "blk.1.ssm_a", [2], "has shape"),
    ],
    ids=str,
)
def test_tensors_that_would_change_the_result(name, tensor, shape, cause, tmp_path):
    def edit(keys, tensors):
        tensors.update({tensor: (F32, np.ones(shape, "f4"))}) if shape else tensors.pop(tensor)

    assert f"{tensor} {cause}" in refused(rewrite(tiny_file(name), tmp_path / "bad.gguf", edit))


def test_a_draft_layer_is_neither_counted_nor_read():
    plain, drafting = converted("glm4moe", "F32"), tiny_file("glm4moe")
    report = plan(drafting)
    assert report["model"]["bytes"] == sum(tensor.n_bytes for tensor in gguf.GGUFReader(plain).tensors)
    assert {t["role"] for t in report["tensors"] if "shexp" in t["name"]} == {"shared_experts"}
    assert np.array_equal(sluice_logits(drafting, STEPS, no_mmap="on"), sluice_logits(plain, STEPS))


@pytest.mark.parametrize(
    "preset, layers, gibibytes, token_bytes",
    [
        ("gpt-oss-120b", 36, 59, 18 * 8 * 64 * 4),
        ("glm-4.5-air", 46, 65, 46 * 8 * 128 * 4),
        ("qwen3.5-397b-a17b", 60, 130, 15 * 2 * 256 * 4),
    ],
)
def test_plans_from_headers_alone(preset, layers, gibibytes, token_bytes, tmp_path):
    path = tmp_path / "headers.gguf"
    sluice("synth", preset, path, "--headers-only")
    report = plan(path, "-c", 16384, "--device", "cpu")
    (cpu,) = report["devices"]
    assert report["model"]["layers"] == layers and not report["declined"]
    assert cpu["weights_bytes"] == report["model"]["bytes"] > gibibytes * GIB
    assert 0 <= cpu["kv_bytes"] - 16384 * token_bytes < GIB
    assert "does not fit" in refusal("plan", "-m", path, "--memory", "32GiB")
