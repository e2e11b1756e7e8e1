"""Small random models of each architecture, with weights under which a fault in any part shows."""

import copy
import random
import re
from functools import cache
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from checkpoints import SHAPES, expected_tensors, read_gguf, save_tokenizer
from harness import llama_cpp, sluice, workspace

# Widths are whole K-quant blocks. The heads are wider in all than the stream, the epsilon is large enough
# to matter, and three layers give a first, a middle and a last.
COMMON = SHAPES | dict(
    intermediate_size=512,
    num_hidden_layers=3,
    num_attention_heads=8,
    head_dim=64,
    max_position_embeddings=1024,
    rms_norm_eps=0.05,
    tie_word_embeddings=False,
)
EXPERTS = dict(num_experts=6, num_experts_per_tok=3, moe_intermediate_size=256, norm_topk_prob=True)


def rope(rope_type="default", rope_theta=1000.0, **settings):
    """A low base, so that most pairs turn noticeably within a few hundred tokens."""
    return dict(rope_parameters=dict(rope_type=rope_type, rope_theta=rope_theta, **settings))


def fuse_experts(keys, tensors):
    for gate in [name for name in tensors if name.endswith("ffn_gate_exps.weight")]:
        (kind, gates), (_, ups) = tensors.pop(gate), tensors.pop(gate.replace("gate", "up"))
        tensors[gate.replace("gate", "gate_up")] = kind, np.concatenate([gates, ups], axis=1)


def join_linear_inputs(keys, tensors):
    """The older layout of qwen3next: one matrix, with each key head's q, k, values and z together."""
    heads, width = keys["qwen3next.ssm.group_count"], keys["qwen3next.ssm.state_size"]
    del keys["qwen3next.full_attention_interval"]
    for name in [name for name in tensors if name.endswith("attn_qkv.weight")]:
        (kind, qkv), (_, z) = tensors.pop(name), tensors.pop(name.replace("qkv", "gate"))
        parts = [*np.split(qkv, [heads * width, 2 * heads * width]), z]
        joined = np.concatenate([part.reshape(heads, -1, z.shape[1]) for part in parts], axis=1)
        tensors[name.replace("attn_qkv", "ssm_in")] = kind, joined.reshape(-1, z.shape[1])


def add_mtp_block(keys, tensors):
    """A copy of the last layer with full attention, which would change every logit if it ran."""
    prefix = keys["general.architecture"]
    count = keys[f"{prefix}.block_count"]
    keys.update({f"{prefix}.block_count": count + 1, f"{prefix}.nextn_predict_layers": np.uint32(1)})
    layer = max(name for name in tensors if name.endswith("attn_q.weight")).removesuffix("attn_q.weight")
    block = {name.removeprefix(layer): tensor for name, tensor in tensors.items() if name.startswith(layer)}
    kind, norm = block["attn_norm.weight"]
    block |= {f"nextn.{name}.weight": (kind, norm) for name in ["enorm", "hnorm", "shared_head_norm"]}
    block["nextn.eh_proj.weight"] = kind, np.ones((len(norm), 2 * len(norm)), np.float32)
    tensors.update({f"blk.{count}.{name}": tensor for name, tensor in block.items()})


GPT_OSS = dict(
    model_type="gpt_oss", num_local_experts=6, num_experts_per_tok=3, intermediate_size=288, sliding_window=40
)
GEMMA = dict(model_type="gemma3_text", num_attention_heads=4, query_pre_attn_scalar=64, sliding_window=40)
GEMMA["rope_parameters"] = dict(
    full_attention=dict(rope_type="linear", rope_theta=1000.0, factor=8.0),
    sliding_attention=dict(rope_type="default", rope_theta=100.0),
)
GLM = dict(model_type="glm4_moe", n_routed_experts=6, num_experts_per_tok=3, moe_intermediate_size=288)
# With three value heads for each of two key heads, the two orders of value heads differ.
HYBRID = dict(
    num_hidden_layers=5,
    num_attention_heads=4,
    linear_num_key_heads=2,
    linear_num_value_heads=6,
    linear_key_head_dim=128,
    linear_value_head_dim=128,
)
SHARED = dict(
    num_experts=6, num_experts_per_tok=3, moe_intermediate_size=256, shared_expert_intermediate_size=96
)
NEXT = dict(model_type="qwen3_next", **HYBRID, **SHARED)
QWEN35 = dict(**HYBRID, **rope(mrope_section=[3, 3, 2]))

# transformers' settings beyond COMMON. `edit` changes the converted file into another layout of the same.
MODELS = {
    "llama": dict(model_type="llama"),
    "llama-tied": dict(model_type="llama", tie_word_embeddings=True, num_key_value_heads=8, head_dim=32),
    "llama-biases": dict(model_type="llama", attention_bias=True, mlp_bias=True, num_key_value_heads=1),
    "llama-linear": dict(model_type="llama", **rope("linear", factor=4.0)),
    "llama3": dict(
        model_type="llama",
        **rope(
            "llama3",
            factor=8.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=128,
        ),
    ),
    # Seven heads in a group, as in Qwen2.5, and rows that end within a K-quant block.
    "qwen2": dict(
        model_type="qwen2",
        hidden_size=448,
        num_attention_heads=7,
        num_key_value_heads=1,
        intermediate_size=288,
    ),
    "qwen3": dict(model_type="qwen3", num_attention_heads=4, head_dim=128),
    "qwen3-yarn": dict(model_type="qwen3", **rope("yarn", factor=4.0, original_max_position_embeddings=256)),
    "qwen3moe": dict(model_type="qwen3_moe", **EXPERTS),
    "qwen3moe-fused": dict(model_type="qwen3_moe", **EXPERTS, edit=fuse_experts),
    "granitemoe": dict(
        model_type="granitemoe",
        num_local_experts=6,
        num_experts_per_tok=3,
        intermediate_size=256,
        tie_word_embeddings=True,
        embedding_multiplier=1.5,
        residual_multiplier=0.6,
        attention_multiplier=0.2,
        logits_scaling=6.0,
    ),
    "gpt-oss": GPT_OSS,
    "gpt-oss-yarn": GPT_OSS | rope("yarn", factor=4.0, original_max_position_embeddings=256, truncate=False),
    "gemma3": GEMMA | dict(num_hidden_layers=7, tie_word_embeddings=True),
    "gemma3-untied": GEMMA | dict(sliding_window_pattern=2),
    "glm4moe": GLM | dict(attention_bias=True, edit=add_mtp_block),
    "glm4moe-355b": GLM | dict(use_qk_norm=True, routed_scaling_factor=2.5, first_k_dense_replace=2),
    "qwen3next": NEXT,
    "qwen3next-joined": NEXT | dict(edit=join_linear_inputs),
    "qwen35": dict(model_type="qwen3_5_text", **QWEN35, tie_word_embeddings=True, edit=add_mtp_block),
    "qwen35moe": dict(model_type="qwen3_5_moe_text", **QWEN35, **SHARED),
    "qwen35moe-fused": dict(
        model_type="qwen3_5_moe_text", **QWEN35, **SHARED, full_attention_interval=2, edit=fuse_experts
    ),
}
# Those that sluice reads but does not write.
FOREIGN_TYPES = ["Q4_1", "Q5_0", "Q5_1", "Q5_K_M", "Q6_K"]

# Rounding can swap two experts of nearly equal score, which changes a token's logits as much as a fault
# does. So routers read only these first places of the stream, and no layer writes there.
ROUTED = 32


def matrix(p, gain=1):
    return p.normal_(std=gain / p.shape[-1] ** 0.5)


def router(p):
    p.zero_()
    matrix(p[:, :ROUTED])


def writer(p, gain=1):
    matrix(p, gain)[..., :ROUTED, :] = 0


# How each parameter is drawn; the first pattern found in its model type and name decides. Queries are
# doubled so that attention rests on a few tokens, and their positions matter.
WEIGHTS = {
    r"q_norm\.weight": lambda p: p.uniform_(1, 3),
    r"norm\.weight": lambda p: p.uniform_(0.5, 1.5),
    r"correction_bias": lambda p: p.normal_(std=0.1),
    r"bias$": lambda p: p.normal_(std=0.5),
    r"sinks": lambda p: p.uniform_(2, 6),
    r"A_log": lambda p: p.copy_(torch.linspace(-5, 0, len(p))[torch.randperm(len(p))]),
    r"embed_tokens": lambda p: p.normal_(std=0.5),
    r"q_proj": lambda p: matrix(p, 2),
    r"(mlp\.gate|router)\.weight": router,
    # These are stored transposed. The first drives some values past the clamp at 7.
    r"gpt_oss .*gate_up_proj": lambda p: matrix(p.mT, 4),
    r"gpt_oss .*down_proj": lambda p: writer(p.mT, 0.1),
    r"o_proj|out_proj|down_proj": writer,
    r"": matrix,
}


@cache
def tiny_model(name):
    settings = {key: value for key, value in MODELS[name].items() if key != "edit"}
    config = transformers.AutoConfig.for_model(**copy.deepcopy(COMMON | rope() | settings))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    torch.manual_seed(1)
    biases = [(key, buffer) for key, buffer in model.named_buffers() if key.endswith("bias")]
    for key, parameter in [*model.requires_grad_(False).named_parameters(), *biases]:
        centred = "norm" in key and not parameter.any()  # such a norm adds 1 to its weights
        label = f"{config.model_type} {key}"
        next(draw for pattern, draw in WEIGHTS.items() if re.search(pattern, label))(parameter)
        parameter -= int(centred)
    folder = Path(workspace().name) / name
    model.save_pretrained(folder)
    save_tokenizer(folder)
    return model


@cache
def converted(name, kind):
    tiny_model(name)
    path = Path(workspace().name) / f"{name}-{kind}.gguf"
    if kind in FOREIGN_TYPES:
        llama_cpp("llama-quantize", converted(name, "F32"), path, kind, 1)
    else:
        sluice("convert", path.parent / name, path, "--type", kind, "-t", 1)
    return path


@cache
def tiny_file(name, kind="F32"):
    """The file to run. llama.cpp gets converted(), since it lacks some of the other layouts."""
    path = converted(name, kind)
    edit = MODELS[name].get("edit")
    return rewrite(path, path.with_suffix(".edited.gguf"), edit) if edit else path


def rewrite(source, target, edit):
    """Copy a GGUF file through the gguf package. edit(keys, tensors) may change both: they map names to a
    value, and to (type, array). A key keeps its type if the new value is of the same kind."""
    reader = gguf.GGUFReader(source)
    old = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    keys = dict(old)
    tensors = {tensor.name: (tensor.tensor_type, np.array(tensor.data)) for tensor in reader.tensors}
    edit(keys, tensors)
    writer = gguf.GGUFWriter(target, "")
    writer.kv_data[0].clear()
    for key, value in keys.items():
        kept = type(old.get(key)) is type(value) and not (isinstance(value, int) and not 0 <= value < 2**32)
        new = {int: gguf.GGUFValueType.INT64, np.uint32: gguf.GGUFValueType.UINT32}.get(type(value))
        new = new or gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, *(reader.fields[key].types if kept else [new]))
    for name, (kind, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def with_weights_of(name, kind):
    """The transformers model with the weights of a converted file, as the gguf package decodes them."""
    model = copy.deepcopy(tiny_model(name))
    values = torch.nn.utils.parameters_to_vector(model.parameters())
    # With each weight's own number for its value, the GGUF layout says where each weight went.
    assert len(values) < 2**24
    torch.nn.utils.vector_to_parameters(torch.arange(len(values), dtype=torch.float32), model.parameters())
    places = expected_tensors(model)
    for tensor, (stored, decoded) in read_gguf(converted(name, kind))[1].items():
        if stored != "F32":
            values.numpy()[places[tensor].astype(np.int64)] = decoded
    torch.nn.utils.vector_to_parameters(values, model.parameters())
    return model


def random_tokens(count, seed=0):
    return random.Random(seed).choices(range(COMMON["vocab_size"]), k=count)
