"""The forms in which each family is published must all convert to the file that test_parity.py checks."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from checkpoints import SHAPES, edit_config, edit_tensors, read_gguf, save_model, save_tokenizer
from harness import llama_cpp, refusal, sluice
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

LINEAR = dict(
    layer_types=["linear_attention", "full_attention"],
    linear_num_key_heads=2,
    linear_num_value_heads=6,
    linear_key_head_dim=16,
    linear_value_head_dim=16,
)
MIXTURE = dict(num_experts_per_tok=2, moe_intermediate_size=96)
SHARED = dict(num_experts=3, shared_expert_intermediate_size=64, **MIXTURE)
FAMILIES = {
    "gpt_oss": dict(num_local_experts=3, num_experts_per_tok=2),
    "gemma3_text": dict(query_pre_attn_scalar=32, sliding_window=64, sliding_window_pattern=2),
    "glm4_moe": dict(n_routed_experts=3, **MIXTURE),
    "granitemoe": dict(num_local_experts=3),
    "qwen3_next": LINEAR | SHARED,
    "qwen3_5_text": LINEAR,
    "qwen3_5_moe_text": LINEAR | SHARED,
}
IN_MEMORY_NAMES = dict(save_original_format=False)


@pytest.fixture
def save(tmp_path):
    def saved(family, name="model", **settings):
        save_model(tmp_path / name, family, **FAMILIES[family] | settings)
        return tmp_path / name

    return saved


def convert(folder, kind="F32"):
    sluice("convert", folder, folder / f"{kind}.gguf", "--type", kind, "-t", 2)
    return folder / f"{kind}.gguf"


def assert_same_result(folder, other):
    assert convert(folder).read_bytes() == convert(other).read_bytes()


def assert_llama_cpp_runs(path):
    llama_cpp(
        "llama-completion", "-m", path, "-p", "a", "-n", 1, "-c", 256, "-t", 1, "--fit", "off", "-no-cnv"
    )


@pytest.mark.parametrize("family", ["glm4_moe", "granitemoe", "qwen3_5_moe_text"])
def test_both_layouts_that_transformers_saves(save, family):
    old, new = save(family, "old"), save(family, "new", saving=IN_MEMORY_NAMES)
    assert load_file(old / "model.safetensors").keys() != load_file(new / "model.safetensors").keys()
    assert_same_result(old, new)


SIGLIP = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=28)
VISUAL = dict(depth=1, hidden_size=8, intermediate_size=8, num_heads=1, out_hidden_size=256, patch_size=2)


@pytest.mark.parametrize(
    "family, vision, saving",
    [
        ("gemma3_text", SIGLIP, {}),
        ("gemma3_text", SIGLIP, IN_MEMORY_NAMES),
        ("qwen3_5_text", VISUAL, {}),
        ("qwen3_5_moe_text", VISUAL, dict(max_shard_size="300KB")),
    ],
)
def test_the_text_part_of_a_multimodal_checkpoint(tmp_path, family, vision, saving):
    text = save_model(tmp_path / "text", family, **FAMILIES[family])
    config = transformers.AutoConfig.for_model(
        family.removesuffix("_text"), text_config=text.config.to_dict(), vision_config=vision
    )
    whole = transformers.AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    whole.save_pretrained(tmp_path / "whole", **saving)
    save_tokenizer(tmp_path / "whole")
    assert_same_result(tmp_path / "text", tmp_path / "whole")


def test_a_gemma_config_of_transformers_4(save):
    rope = dict(
        full_attention=dict(rope_type="linear", factor=8.0, rope_theta=1e6),
        sliding_attention=dict(rope_type="default", rope_theta=1e4),
    )
    new, old = save("gemma3_text", "new", rope_parameters=rope), save("gemma3_text", "old")
    absent = ["rope_parameters", "layer_types", "tie_word_embeddings", "hidden_activation", "rms_norm_eps"]
    edit_config(old, *absent, rope_scaling=dict(rope_type="linear", factor=8.0), sliding_window_pattern=2)
    assert_same_result(old, new)


def test_qwens_mtp_block_is_left_out(save):
    plain, extended = save("qwen3_next", "plain"), save("qwen3_next", "extended")
    edit_config(extended, "layer_types", full_attention_interval=2)
    edit_tensors(extended, lambda tensors: tensors.update({"mtp.fc.weight": torch.ones(256, 512)}))
    assert_same_result(plain, extended)


@pytest.mark.parametrize("own_vocabulary", [False, True])
def test_glms_mtp_block_is_kept(save, own_vocabulary):
    parts = {"eh_proj": (256, 512), "enorm": (256,), "hnorm": (256,), "shared_head.norm": (256,)}
    parts |= {"embed_tokens": (300, 256), "shared_head.head": (300, 256)} if own_vocabulary else {}
    added = {part: torch.randn(shape) for part, shape in parts.items()}
    folder = save("glm4_moe", num_hidden_layers=3)
    edit_config(folder, num_hidden_layers=2)
    edit_tensors(folder, lambda t: t.update({f"model.layers.2.{p}.weight": v for p, v in added.items()}))
    keys, tensors = read_gguf(convert(folder))
    assert (keys["glm4moe.block_count"], keys["glm4moe.nextn_predict_layers"]) == (3, 1)
    for part, values in added.items():
        assert np.array_equal(tensors[f"blk.2.nextn.{part.replace('.', '_')}.weight"][1], values)
    assert_llama_cpp_runs(folder / "F32.gguf")


def test_transposed_experts_of_several_slices(tmp_path):
    settings = FAMILIES["gpt_oss"] | dict(hidden_size=1100, intermediate_size=1000, num_hidden_layers=1)
    experts = save_model(tmp_path, "gpt_oss", torch.bfloat16, **settings).model.layers[0].mlp.experts
    tensors = read_gguf(convert(tmp_path))[1]
    gate_up = experts.gate_up_proj
    for part, values in dict(gate=gate_up[..., ::2], up=gate_up[..., 1::2], down=experts.down_proj).items():
        assert np.array_equal(tensors[f"blk.0.ffn_{part}_exps.weight"][1], values.detach().float().mT)


def pack_experts(folder):
    """Replace gpt-oss's experts by random MXFP4 ones, and return their values as transformers reads them."""
    values = {}

    def change(tensors):
        for name in [name for name in tensors if name.endswith("_proj")]:
            experts, columns, rows = tensors.pop(name).shape
            blocks = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
            scales = torch.randint(115, 125, blocks.shape[:-1], dtype=torch.uint8)
            tensors.update({f"{name}_blocks": blocks, f"{name}_scales": scales})
            values[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)

    edit_tensors(folder, change)
    edit_config(folder, quantization_config=dict(quant_method="mxfp4"))
    return values


def test_mxfp4_experts_keep_their_values(save):
    packed, unpacked = save("gpt_oss", "packed"), save("gpt_oss", "unpacked")
    values = pack_experts(packed)
    edit_tensors(unpacked, lambda tensors: tensors.update(values))
    exact = read_gguf(convert(unpacked))[1]
    experts = [name for name in exact if name.endswith("exps.weight")]
    assert len(experts) == 6
    for path in convert(packed, "Q8_0"), convert(unpacked, "MXFP4_MOE"):
        keys, tensors = read_gguf(path)
        assert keys["general.file_type"] == 38
        for name in experts:
            assert tensors[name][0] == "MXFP4" and np.array_equal(tensors[name][1], exact[name][1]), name
    assert_llama_cpp_runs(packed / "Q8_0.gguf")


def round_to_fp8(folder, ending, block):
    """Quantise the layers' matrices with a scale for each `block` of rows and columns, into two shards that
    part weights from their scales. Return a folder with the same values as floats."""
    exact = shutil.copytree(folder, folder.with_name("exact"))
    tensors, scales, values = load_file(folder / "model.safetensors"), {}, {}
    for name, weights in list(tensors.items()):
        if "_proj" not in name:
            continue
        rows, columns = weights.shape[-2:]
        grid = (*weights.shape[:-2], -(-rows // block[0]), -(-columns // block[1]))
        scale = (torch.rand(grid) / 1000).to(torch.bfloat16 if block[0] == 1 else torch.float32)
        codes = torch.randint(127, weights.shape) + 128 * torch.randint(2, weights.shape)
        tensors[name] = codes.to(torch.uint8).view(torch.float8_e4m3fn)
        scales[name + ending] = scale
        scales[name.removesuffix("weight") + ".input_scale"] = torch.ones(())
        spread = scale[..., torch.arange(rows) // block[0], :][..., torch.arange(columns) // block[1]]
        values[name] = tensors[name].float() * spread.float()
    edit_tensors(exact, lambda tensors: tensors.update(values))
    save_file(tensors, folder / "weights.safetensors")
    save_file(scales, folder / "scales.safetensors")
    shards = dict.fromkeys(tensors, "weights.safetensors") | dict.fromkeys(scales, "scales.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "model.safetensors").unlink()
    return exact


def compressed(**weights):
    groups = {"group_0": {"weights": weights}}
    return dict(quant_method="compressed-tensors", format="float-quantized", config_groups=groups)


@pytest.mark.parametrize(
    "family, saving, scheme, ending, block",
    [
        ("qwen3_next", {}, dict(quant_method="fp8", weight_block_size=[128, 128]), "_scale_inv", (128, 128)),
        (
            "qwen3_5_moe_text",
            IN_MEMORY_NAMES,
            dict(quant_method="fp8", weight_block_size=[40, 64]),
            "_scale_inv",
            (40, 64),
        ),
        ("glm4_moe", {}, compressed(strategy="channel"), "_scale", (1, 10**6)),
        ("gemma3_text", {}, compressed(strategy="block", block_structure=[64, 48]), "_scale", (64, 48)),
        ("granitemoe", {}, compressed(strategy="tensor"), "_scale", (10**6, 10**6)),
    ],
)
def test_fp8_gives_what_torch_reads(save, family, saving, scheme, ending, block):
    folder = save(family, saving=saving)
    exact = round_to_fp8(folder, ending, block)
    edit_config(folder, quantization_config=scheme)
    assert_same_result(folder, exact)


QUERY = "model.layers.1.self_attn.q_proj.weight"
DOWN = "model.layers.1.mlp.experts.down_proj"


def as_fp8(code):
    return torch.full((128, 256), code, dtype=torch.uint8).view(torch.float8_e4m3fn)


@pytest.mark.parametrize(
    "changed, cause",
    [
        ({QUERY: as_fp8(1)}, f"no tensor {QUERY}_scale_inv"),
        ({QUERY: as_fp8(1), QUERY + "_scale": torch.ones(3, 2)}, f"{QUERY}_scale has shape [3, 2]"),
        ({QUERY: as_fp8(127), QUERY + "_scale": torch.ones(1)}, "not finite"),
        ({QUERY + "_scale": torch.ones(1)}, f"{QUERY}_scale is not part"),
        ({QUERY: torch.ones(128, 256, dtype=torch.uint8)}, "cannot have type U8"),
        ({DOWN + "_scales": torch.ones(3, 256, 3)}, "cannot have type F32"),
        ({DOWN + "_scales": torch.full((3, 256, 3), 255, dtype=torch.uint8)}, "not finite"),
        ({DOWN + "_blocks": torch.ones(3, 256, 48, dtype=torch.uint8)}, "calls for [3, 256, 3, 16]"),
    ],
)
def test_refused_quantised_tensors(save, changed, cause):
    folder = save("gpt_oss")
    pack_experts(folder)
    edit_tensors(folder, lambda tensors: tensors.update(changed))
    assert cause in refusal("convert", folder, folder / "out.gguf")


@pytest.mark.parametrize(
    "family, settings, cause",
    [
        ("gpt_oss", dict(swiglu_limit=8), "swiglu_limit = 8"),
        ("gpt_oss", dict(rope_scaling=dict(type="yarn", factor=2)), "truncate = false"),
        ("gpt_oss", dict(layer_types=["full_attention", "sliding_attention"]), "layer_types"),
        (
            "gpt_oss",
            dict(quantization_config=compressed() | dict(format="pack-quantized")),
            "already quantised",
        ),
        ("gemma3_text", dict(query_pre_attn_scalar=64), "query_pre_attn_scalar must be 32"),
        ("gemma3_text", dict(attn_logit_softcapping=50), "attn_logit_softcapping"),
        ("gemma3_text", dict(model_type="gemma3"), "text_config is missing"),
        ("glm4_moe", dict(n_group=3), "n_group = 3"),
        ("glm4_moe", dict(first_k_dense_replace=3), "first_k_dense_replace"),
        ("granitemoe", dict(partial_rotary_factor=0.5), "partial_rotary_factor"),
        ("granitemoe", dict(rope_scaling=dict(type="yarn", factor=2, truncate=False)), "truncate = true"),
        ("qwen3_next", dict(linear_value_head_dim=32), "linear_value_head_dim"),
        ("qwen3_next", dict(linear_num_value_heads=3), "multiple of linear_num_key_heads"),
        ("qwen3_5_text", dict(partial_rotary_factor=0.1), "even number"),
    ],
)
def test_refused_settings(tmp_path, family, settings, cause):
    config = SHAPES | FAMILIES[family] | dict(model_type=family) | settings
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    assert cause in refusal("convert", tmp_path, tmp_path / "out.gguf")
