"""Each family's way with special tokens, from a Hugging Face folder to the tokens of a prompt. The control
tokens and settings are the published ones; the vocabularies and templates are small ones of our own."""

import json
import shutil

import pytest
import transformers
from harness import probe
from huggingface_hub import hf_hub_download
from templating import conversations
from tokenizers import Tokenizer
from vocabularies import (
    ADD_SPECIAL,
    assert_same_ids,
    byte_level,
    convert,
    describe,
    sentencepiece_style,
    texts,
)


def learnt(tokenizer):
    model = json.loads(tokenizer.to_str())["model"]
    return dict(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])


def with_pipeline_of(name):
    """Our merges under the pattern and normalizer that transformers has for the family."""
    return getattr(transformers, name)(**learnt(byte_level("gpt-2")))


def gemma():
    parts = learnt(sentencepiece_style("gemma"))
    for token in ["<pad>", "<eos>", "<bos>", "<mask>"]:
        parts["vocab"][token] = len(parts["vocab"])
    return transformers.GemmaTokenizer(**parts, add_bos_token=True)


def generic(pre, **roles):
    return transformers.TokenizersBackend(tokenizer_object=byte_level(pre), **roles)


def turns(start, turn, prompt):
    return f"{start}{{% for m in messages %}}{turn}{{% endfor %}}{prompt}".replace(
        "ROLE", "{{ m.role }}"
    ).replace("TEXT", "{{ m.content }}")


CHATML = turns("", "<|im_start|>ROLE\nTEXT<|im_end|>\n", "<|im_start|>assistant")
# The tokenizer; tokens that end generation, of which generation_config.json lists the first so many; others.
FAMILIES = {
    "qwen3next": (
        lambda: with_pipeline_of("Qwen2Tokenizer"),
        ("<|im_end|> <|endoftext|> <|fim_pad|>", 2),
        "<|im_start|>",
        CHATML,
    ),
    "qwen35": (
        lambda: with_pipeline_of("Qwen3_5Tokenizer"),
        ("<|endoftext|> <|im_end|> <|file_sep|>", 1),
        "<|im_start|>",
        CHATML,
    ),
    "gpt-oss": (
        lambda: generic("gpt-4o", bos_token="<|startoftext|>", eos_token="<|return|>"),
        ("<|return|> <|endoftext|> <|call|>", 2),
        "<|start|> <|end|> <|message|> <|channel|> <|constrain|>",
        turns("", "<|start|>ROLE<|message|>TEXT<|end|>", "<|start|>assistant"),
    ),
    "glm4moe": (
        lambda: generic("glm4", eos_token="<|endoftext|>"),
        ("<|endoftext|> <|user|> <|observation|>", 3),
        "[gMASK] <sop> <|system|> <|assistant|>",
        turns("[gMASK]<sop>", "<|ROLE|>\nTEXT", "<|assistant|>"),
    ),
    "gemma3": (
        gemma,
        ("<eos> <end_of_turn>", 2),
        "<start_of_turn>",
        turns("{{ bos_token }}", "<start_of_turn>ROLE\nTEXT<end_of_turn>\n", "<start_of_turn>model"),
    ),
}


def check(folder, reference, enders):
    path = convert(folder, len(reference))
    assert describe(path)["enders"] == sorted(reference.convert_tokens_to_ids(enders))
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert_same_ids(path, lambda text: backend.encode(text).ids, texts(60), ADD_SPECIAL)
    request = conversations()["system"]
    expected = reference.apply_chat_template(
        request["messages"], add_generation_prompt=True, return_dict=True
    )
    tokens = probe("template", "model", path, stdin=json.dumps(request)).stdout.split()
    assert list(map(int, tokens)) == expected["input_ids"]


@pytest.mark.parametrize("family", FAMILIES)
def test_pattern_enders_and_prompt(tmp_path, family):
    make, (enders, listed), others, template = FAMILIES[family]
    reference = make()
    reference.add_tokens([*enders.split(), *others.split()], special_tokens=True)
    reference.chat_template = template
    reference.save_pretrained(tmp_path)
    ids = reference.convert_tokens_to_ids(enders.split()[:listed])
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ids}))
    check(tmp_path, reference, enders.split())


def test_granites_published_tokenizer(tmp_path):
    for file in ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]:
        shutil.copy(hf_hub_download("ibm-granite/granite-3.1-1b-a400m-instruct", file), tmp_path)
    check(tmp_path, transformers.AutoTokenizer.from_pretrained(tmp_path), ["<|end_of_text|>"])
