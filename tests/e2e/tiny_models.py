"""Small random models of each architecture, with weights under which a fault in any part shows."""

import copy
import random
import re
import tempfile
from functools import cache
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from checkpoints import SHAPES, expected_tensors, read_gguf, save_tokenizer
from harness import llama_cpp, sluice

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


# transformers' settings beyond COMMON. `edit` changes the converted file into another layout of the same.
MODELS = {
    "llama": dict(model_type="llama"),
    "llama-tied": dict(model_type="llama", tie_word_embeddings=True, num_key_value_heads=8, head_dim=32),
    "llama-biases": dict(model_type="llama", attention_bias=True, num_key_value_heads=1),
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


def writer(p):
    matrix(p)[..., :ROUTED, :] = 0


# How each parameter is drawn; the first pattern found in its name decides. Queries are doubled so that
# attention rests on a few tokens, and their positions matter.
WEIGHTS = {
    r"q_norm\.weight": lambda p: p.uniform_(1, 3),
    r"norm\.weight": lambda p: p.uniform_(0.5, 1.5),
    r"\.bias": lambda p: p.normal_(std=0.5),
    r"embed_tokens": lambda p: p.normal_(std=0.5),
    r"q_proj": lambda p: matrix(p, 2),
    r"mlp\.gate\.weight": router,
    r"o_proj|down_proj": writer,
    r"": matrix,
}


@cache
def workspace():
    """Kept until the process ends."""
    return tempfile.TemporaryDirectory(prefix="sluice-tiny-")


@cache
def tiny_model(name):
    settings = {key: value for key, value in MODELS[name].items() if key != "edit"}
    config = transformers.AutoConfig.for_model(**COMMON | rope() | settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    torch.manual_seed(1)
    for key, parameter in model.requires_grad_(False).named_parameters():
        next(draw for pattern, draw in WEIGHTS.items() if re.search(pattern, key))(parameter)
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
        new = gguf.GGUFValueType.INT64 if type(value) is int else gguf.GGUFValueType.get_type(value)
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
