"""Small random checkpoints, saved by transformers, and what their GGUF tensors should hold."""

import json

import gguf
import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SHAPES = dict(
    vocab_size=300,
    hidden_size=256,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    head_dim=32,
    max_position_embeddings=512,
    bos_token_id=256,
    eos_token_id=256,
)
EXPERTS = dict(num_experts=3, num_experts_per_tok=2, moe_intermediate_size=256, norm_topk_prob=True)


def save_tokenizer(folder):
    letters = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<|endoftext|>", "ab"]
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))


def save_model(folder, model_type, dtype=torch.float32, saving=None, **settings):
    """Save a model in which no two tensors are alike, and return it."""
    torch.manual_seed(0)
    extra = EXPERTS if model_type == "qwen3_moe" else {}
    config = transformers.AutoConfig.for_model(model_type, **{**SHAPES, **extra, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    model.save_pretrained(folder, **(saving or {}))
    save_tokenizer(folder)
    return model


def edit_config(folder, *absent, **settings):
    path = folder / "config.json"
    config = {key: value for key, value in json.loads(path.read_text()).items() if key not in absent}
    path.write_text(json.dumps(config | settings))


def edit_tensors(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    save_file(tensors, path)


def expected_tensors(model):
    """The model's parameters under the names that the gguf package gives them."""
    config = model.config
    kind = {"qwen2": "QWEN2", "qwen3": "QWEN3", "qwen3_moe": "QWEN3MOE"}.get(config.model_type, "LLAMA")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind], config.num_hidden_layers)
    parameters = {}
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if name.endswith("experts.gate_up_proj"):
            for part, half in zip(["gate", "up"], np.split(values, 2, axis=1), strict=True):
                parameters[name.replace("gate_up", part) + ".weight"] = half
        elif kind == "LLAMA" and ("q_proj" in name or "k_proj" in name):
            halves = values.reshape(-1, 2, config.head_dim // 2, *values.shape[1:])
            parameters[name] = halves.swapaxes(1, 2).reshape(values.shape)
        else:
            parameters[name + ".weight" * name.endswith("experts.down_proj")] = values
    return {names.get_name(name, (".weight", ".bias")): values for name, values in parameters.items()}


def read_gguf(path):
    """A file's keys, and each tensor's type name and values, as the gguf package reads them."""
    reader = gguf.GGUFReader(path)
    tensors = {t.name: (t.tensor_type.name, gguf.dequantize(t.data, t.tensor_type)) for t in reader.tensors}
    return {name: field.contents() for name, field in reader.fields.items()}, tensors
