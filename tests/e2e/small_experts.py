"""A very small random mixture of experts with the trained model's vocabulary."""

import shutil

import torch
from harness import sluice, trained_folder
from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM


def small_experts(folder):
    """Write it into `folder` as a GGUF file of floats, and return that file's path."""
    torch.manual_seed(0)
    config = Qwen3MoeConfig(
        vocab_size=49152,
        hidden_size=64,
        moe_intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=64,
        num_experts=8,
        num_experts_per_tok=2,
        norm_topk_prob=True,
        initializer_range=0.1,
    )
    Qwen3MoeForCausalLM(config).save_pretrained(folder / "source")
    for file in trained_folder().glob("tokenizer*.json"):
        shutil.copy(file, folder / "source")
    sluice("convert", folder / "source", folder / "experts.gguf", "--type", "F32")
    return folder / "experts.gguf"
