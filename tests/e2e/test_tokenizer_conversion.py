"""tokenizer.json to GGUF: sluice and llama.cpp must then tokenize as `tokenizers` does."""

import json
import shutil

import gguf
import pytest
from harness import TRAINED
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from vocabularies import (
    ADD_SPECIAL,
    PARSE_SPECIAL,
    PATTERNS,
    SAMPLES,
    assert_same_ids,
    byte_level,
    convert,
    describe,
    llama_cpp_ids,
    sentencepiece_style,
    texts,
)

# llama.cpp applies no NFC, and its gpt-4o pattern knows only ASCII case.
COMMON_TEXT = "".join(SAMPLES[i] for i in (1, 2, 3, 5, 7)).replace("ſ", "s").replace("ABC", "")


def save(folder, tokenizer, padding=0, status=0, **files):
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return convert(folder, tokenizer.get_vocab_size() + padding, status=status)


def key(path, name):
    return gguf.GGUFReader(path).fields[f"tokenizer.{name}"].contents()


def check(path, reference, extra=()):
    assert_same_ids(
        path, lambda text: reference.encode(text).ids, [*texts(), *extra], ADD_SPECIAL | PARSE_SPECIAL
    )
    assert llama_cpp_ids(path, COMMON_TEXT) == reference.encode(COMMON_TEXT).ids


@pytest.mark.parametrize("name", [TRAINED, "openai-community/gpt2"])
def test_published_vocabulary(tmp_path, name):
    for file in ["tokenizer.json", "tokenizer_config.json", "generation_config.json", "config.json"]:
        shutil.copy(hf_hub_download(name, file), tmp_path)
    reference = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    path = convert(tmp_path, reference.get_vocab_size())
    check(path, reference, ["a<|im_end|>\n<|endoftext|> b", "".join(map(chr, range(0x800)))])
    assert json.loads((tmp_path / "config.json").read_text())["eos_token_id"] in describe(path)["enders"]


@pytest.mark.parametrize("pre", PATTERNS)
def test_the_pattern_is_recognised(tmp_path, pre):
    reference = byte_level(pre)
    path = save(tmp_path, reference)
    assert key(path, "ggml.pre") == pre
    check(path, reference)


def test_nfc_and_whole_pieces_follow_the_file_rather_than_the_pattern(tmp_path):
    reference = byte_level("qwen2")
    reference.normalizer = normalizers.Sequence([])
    reference.model.ignore_merges = True
    check(save(tmp_path, reference), reference, ["an unmergeable word"])


@pytest.mark.parametrize("style", ["llama2", "gemma", "first", "always", "never"])
def test_sentencepiece_style(tmp_path, style):
    reference = sentencepiece_style(style)
    check(save(tmp_path, reference), reference, ["a</s>b</s> c", "</s>a", " a <table> b", "▁a"])


def test_added_tokens_roles_and_padding(tmp_path):
    tokenizer = byte_level("llama-bpe")
    first = tokenizer.get_vocab_size()
    tokenizer.add_special_tokens(["[go]", "[stop]", "[1]", "[2]", "[3]"])
    tokenizer.add_tokens(["<think>", "<｜User｜>"])
    template = processors.TemplateProcessing(single="[go] $A", special_tokens=[("[go]", first)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    listed = {
        first + 7: {"content": "[late]", "special": True},
        first + 9: {"content": "[image]", "special": True},
    }
    settings = {
        "eos_token": {"content": "[stop]"},
        "added_tokens_decoder": listed,
        "model_max_length": 10**30,
    }
    generation = {"eos_token_id": [first + 2, first + 1, first + 3, first + 4]}
    path = save(tmp_path, tokenizer, padding=2, tokenizer_config=settings, generation_config=generation)
    facts = describe(path)
    assert [bytes(text) for text in facts["texts"][first + 5 :]] == [
        b"<think>",
        "<｜User｜>".encode(),
        b"[late]",
        b"",
    ]
    assert [token - first for token in facts["controls"]] == [0, 1, 2, 3, 4, 6, 7]
    assert [token - first for token in facts["enders"]] == [1, 2, 3, 4]
    assert facts["added_bos"] == first
    assert key(path, "ggml.eos_token_id") == first + 1
    text = "a<think>[2] b<｜User｜>"
    assert llama_cpp_ids(path, text) == tokenizer.encode(text).ids
    assert_same_ids(path, lambda text: tokenizer.encode(text).ids, [text], ADD_SPECIAL | PARSE_SPECIAL)


def tiny():
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 2}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def test_chat_templates(tmp_path):
    assert key(save(tmp_path, tiny(), tokenizer_config={"chat_template": "é\n"}), "chat_template") == "é\n"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "usual"}]
    path = save(tmp_path, tiny(), tokenizer_config={"chat_template": named})
    assert (key(path, "chat_template"), key(path, "chat_template.tool_use")) == ("usual", "tools")
    (tmp_path / "chat_template.jinja").write_text("from the file")
    assert key(save(tmp_path, tiny()), "chat_template") == "from the file"


def split_by(pattern):
    last = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), last])


@pytest.mark.parametrize(
    "part, value, cause",
    [
        ("pre_tokenizer", split_by(r"\w+|\W"), r"split pattern \w+|\W is not supported"),
        ("pre_tokenizer", pre_tokenizers.Whitespace(), "pre-tokenizer 'Whitespace'"),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True), "pre-tokenizer 'ByteLevel'"),
        ("pre_tokenizer", pre_tokenizers.Metaspace(), "with byte fallback"),
        ("normalizer", normalizers.NFKC(), "normalizer 'NFKC'"),
        ("model", models.Unigram([("a", 0.0)]), "model 'Unigram'"),
        (
            "post_processor",
            processors.TemplateProcessing("a a $A", special_tokens=[("a", 0)]),
            "more than one token",
        ),
    ],
)
def test_an_unknown_step_is_refused(tmp_path, part, value, cause):
    tokenizer = tiny()
    setattr(tokenizer, part, value)
    assert cause in save(tmp_path, tokenizer, status=1)


def test_unusable_files_are_refused(tmp_path):
    assert "has no tokenizer.json" in convert(tmp_path, 3, status=1)
    assert "among the 2 rows" in save(tmp_path, tiny(), padding=-1, status=1)
    stripping = tiny()
    stripping.add_tokens([AddedToken("<x>", rstrip=True)])
    assert "'<x>' has lstrip, rstrip" in save(tmp_path, stripping, status=1)
    (tmp_path / "tokenizer.json").write_text('{"model": ')
    assert "tokenizer.json:1: not valid JSON" in convert(tmp_path, 3, status=1)
