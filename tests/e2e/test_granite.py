"""A trained mixture of experts, from its checkpoint to an answer."""

import torch
import transformers
from harness import sluice
from huggingface_hub import snapshot_download
from logits import decode, divergence, feed, llama_cpp_logits, sluice_logits, transformers_logits

# llama-results has no room to pad its output, so the tokens must be a multiple of four.
TEXT = (
    "Bees find their way home by the sun. When one has found flowers, she dances on the comb, and the angle "
    "of her dance tells the others which way to fly. The longer the dance, the farther they have to go "
    "from there."
)


def test_a_trained_mixture_of_experts(tmp_path):
    """Rounding changes which experts some tokens get, so llama.cpp's own divergence is the measure."""
    folder = snapshot_download(
        "ibm-granite/granite-3.1-1b-a400m-instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    path = tmp_path / "granite.gguf"
    sluice("convert", folder, path)
    answer = sluice(
        "run", "-m", path, "-p", "What is the capital of Australia?", "--temp", 0, "-n", 12, "-c", 256
    )
    tokens, theirs = llama_cpp_logits(path, TEXT, 16)
    steps = [feed((0, tokens[:-8])), *decode(tokens[-8:])]
    ours = sluice_logits(path, steps, context=256)
    path.unlink()
    exact = transformers_logits(
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), steps
    )
    print(divergence(ours, exact), divergence(theirs, exact))
    assert "Canberra" in answer.stdout
    assert divergence(ours, exact) < 2 * divergence(theirs, exact) < 0.02
