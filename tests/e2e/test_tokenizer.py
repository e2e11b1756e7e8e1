"""The tokenizer against `tokenizers`, `sentencepiece` and llama-tokenize, on files that `gguf` wrote."""

import itertools
import json
import random
import unicodedata

import pytest
from harness import llama_cpp, refusal, sluice
from tokenizers import Tokenizer, models
from vocabularies import (
    ADD_SPECIAL,
    PARSE_SPECIAL,
    PATTERNS,
    assert_same_ids,
    byte_level,
    describe,
    texts,
    tokenize,
    trained_sentencepiece,
    write_byte_level,
    write_gguf,
)

CONTROL, USER_DEFINED = 3, 4


@pytest.fixture
def path(tmp_path):
    return tmp_path / "vocab.gguf"


def write_sentencepiece(path, processor, **keys):
    ids = range(processor.vocab_size())
    kinds = {2: processor.is_unknown, CONTROL: processor.is_control, 6: processor.is_byte}
    return write_gguf(
        path,
        model="llama",
        tokens=[processor.id_to_piece(i) for i in ids],
        scores=[processor.get_score(i) for i in ids],
        token_type=[next((kind for kind, test in kinds.items() if test(i)), 1) for i in ids],
        **keys,
    )


@pytest.fixture(scope="module")
def llama2(tmp_path_factory):
    return write_sentencepiece(tmp_path_factory.mktemp("llama2") / "vocab.gguf", trained_sentencepiece())


ALIASES = [("llama-bpe", "llama3"), ("qwen2", "deepseek-r1-qwen"), ("glm4", "chatglm-bpe")]


@pytest.mark.parametrize("pre, name", [(pre, pre) for pre in PATTERNS] + ALIASES)
def test_split_pattern(path, pre, name):
    reference = byte_level(pre)
    write_byte_level(path, reference, name)
    assert_same_ids(path, lambda text: reference.encode(text).ids, [*texts(), "an unmergeable word"])


@pytest.mark.parametrize("add_space, byte_fallback", [(True, True), (False, True), (True, False)])
def test_sentencepiece(path, add_space, byte_fallback):
    reference = trained_sentencepiece(add_space, byte_fallback)
    write_sentencepiece(path, reference, add_space_prefix=add_space)
    assert_same_ids(path, reference.encode, texts())
    assert describe(path)["adds_space"] == add_space


def spelled_out(path, inputs):
    spellings = describe(path)["texts"]
    return [b"".join(bytes(spellings[token]) for token in ids).decode() for ids in tokenize(path, inputs)]


def test_token_texts_give_the_text_back(path, llama2):
    assert spelled_out(write_byte_level(path, byte_level("gpt-2"), "gpt-2"), texts()) == texts()
    assert spelled_out(llama2, texts()) == [text and " " + text.replace("▁", " ") for text in texts()]


def test_nfc_of_every_character_that_it_could_change(path):
    known = [
        chr(code) for code in range(0x30000) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")
    ]
    changed = [c for c in known if unicodedata.normalize("NFD", c) != c]
    marks = [c for c in known if unicodedata.combining(c)]
    rng = random.Random(3)
    inputs = [
        "".join(changed),
        unicodedata.normalize("NFD", "".join(changed)),
        "".join(c + "".join(rng.sample(marks, 3)) for c in changed[::5]),
    ]
    write_byte_level(path, byte_level("qwen2"), "qwen2")
    assert spelled_out(path, inputs) == [unicodedata.normalize("NFC", text) for text in inputs]


def test_a_change_at_the_end_of_a_word_reaches_its_start(path):
    """Each pair merges sooner than the one on its left, so the last decides how all the others pair up."""
    letters = "bcdefghijklmnopqrstuvwxyz"
    words = [first.upper() + second for first, second in itertools.product(letters, letters)][:300]
    merges = [tuple(word) for word in words] + list(itertools.pairwise(words))[::-1]
    tokens = [*letters, *letters.upper(), *(left + right for left, right in merges)]
    reference = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    write_byte_level(path, reference, "gpt-2")
    inputs = ["".join(words[:count]) for count in range(1, len(words))]
    assert_same_ids(path, lambda text: reference.encode(text).ids, inputs)


@pytest.mark.parametrize("run", [" ", "A", "\u0301\u0316"])
def test_a_run_longer_than_pcre2s_default_limits(path, run):
    write_byte_level(path, byte_level("gpt-4o"), "gpt-4o" if run == "A" else "qwen2")
    text = run * (11_000_000 if run.isascii() else 200_000)
    done = sluice("tokenize", "-m", path, "--stdin", "--ids", stdin=text)
    spellings = describe(path)["texts"]
    assert sum(len(spellings[token]) for token in json.loads(done.stdout)) == len(text.encode())


class TestSpecialTokens:
    ADDED = [
        ("<a>", CONTROL),
        ("<a>b", CONTROL),
        ("<a", USER_DEFINED),
        ("é b", USER_DEFINED),
        ("</a>", CONTROL),
    ]

    @pytest.fixture(autouse=True)
    def vocabulary(self, path):
        self.reference = byte_level("qwen2")
        self.bos, self.longer, self.user, _, self.eos = itertools.islice(
            itertools.count(self.reference.get_vocab_size()), 5
        )
        ends = {
            "bos_token_id": self.bos,
            "eos_token_id": self.eos,
            "add_bos_token": True,
            "add_eos_token": True,
        }
        self.path = write_byte_level(path, self.reference, "qwen2", self.ADDED, **ends)

    def plain(self, text):
        return self.reference.encode(text).ids

    def test_the_leftmost_and_longest_wins(self):
        self.reference.add_special_tokens([spelling for spelling, _ in self.ADDED])
        rng = random.Random(4)
        parts = ["<", "a", ">", "b", "<a>", "</a>", "é", " ", "\u0338"]
        assert_same_ids(self.path, self.plain, ["".join(rng.choices(parts, k=12)) for _ in range(300)])

    def test_only_user_defined_ones_match_unless_asked(self):
        assert tokenize(self.path, ["</a><a>b"], flags=0) == [
            [*self.plain("</a>"), self.user, *self.plain(">b")]
        ]

    def test_no_control_token_overlaps_a_literal_range(self):
        def ids(*literal):
            return tokenize(self.path, ["</a><a>b</a>"], literal=literal)[0]

        assert ids() == ids([2, 2]) == [self.eos, self.longer, self.eos]
        assert ids([7, 8]) == [self.eos, self.bos, *self.plain("b"), self.eos]
        assert ids([4, 8]) == [self.eos, self.user, *self.plain(">b"), self.eos]
        assert ids([3, 4], [8, 9]) == [*self.plain("</a>"), self.longer, *self.plain("</a>")]

    def test_bos_and_eos_are_added_once(self):
        inputs = ["x", "<a>x", "x</a>", "<a>x</a>"]
        assert (
            tokenize(self.path, inputs, ADD_SPECIAL | PARSE_SPECIAL)
            == [[self.bos, *self.plain("x"), self.eos]] * 4
        )
        assert tokenize(self.path, [""], ADD_SPECIAL) == [[self.bos, self.eos]]
        assert describe(self.path)["added_bos"] == self.bos


FAMILIES = {
    "qwen": (
        "<|im_end|> <|endoftext|> <|fim_pad|> <|repo_name|> <|file_sep|>",
        "<|im_start|> <|fim_prefix|>",
    ),
    "gpt-oss": ("<|return|> <|call|> <|endoftext|>", "<|end|> <|start|> <|channel|>"),
    "glm": ("<|endoftext|> <|user|> <|observation|>", "<|assistant|> <|system|> [gMASK]"),
    "gemma": ("<eos> <end_of_turn>", "<bos> <start_of_turn>"),
    "llama3": ("<|eot_id|> <|eom_id|> <|end_of_text|>", "<|begin_of_text|> <|start_header_id|>"),
    "phi3": ("<|end|> <|endoftext|>", "<|user|> <|assistant|>"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_tokens_that_end_generation(path, family):
    enders, others = map(str.split, FAMILIES[family])
    tokens = [*enders, *others, "</s>"]
    write_gguf(path, model="llama", tokens=tokens, token_type=[CONTROL] * (len(tokens) - 1) + [USER_DEFINED])
    assert [tokens[token] for token in describe(path)["enders"]] == enders


def test_an_ender_is_a_control_token_whatever_the_file_says(path):
    keys = {"eos_token_id": 1, "eot_token_id": 2, "eom_token_id": 3, "bos_token_id": 2**32 - 1}
    write_gguf(
        path, model="llama", tokens=["<end_of_turn>", *"abcd"], token_type=[USER_DEFINED, 1, 1, 1, 1], **keys
    )
    facts = describe(path)
    assert (facts["enders"], facts["controls"], facts["added_bos"]) == ([0, 1, 2, 3], [0], -1)


@pytest.mark.parametrize(
    "flags", ["", "--ids --show-count", "--no-bos --no-escape", "--no-parse-special --log-disable"]
)
def test_the_command_prints_what_llama_tokenize_does(llama2, flags):
    arguments = ["-m", llama2, "-p", 'a</s>b \\n\\t\\x41\\xZ\\\\n\\q\\"🦙 <unk>\\', *flags.split()]
    assert sluice("tokenize", *arguments).stdout == llama_cpp("llama-tokenize", *arguments).stdout


def test_the_command_reads_files_and_standard_input(llama2, tmp_path):
    text = "one\0two\r\n"
    (tmp_path / "text").write_bytes(text.encode())
    expected = f"{[1, *trained_sentencepiece().encode(text)]}\n"
    assert sluice("tokenize", "-m", llama2, "--ids", "-f", tmp_path / "text").stdout == expected
    assert sluice("tokenize", "-m", llama2, "--ids", "--stdin", stdin=text).stdout == expected
    assert "exactly one" in refusal("tokenize", "-m", llama2, status=2)
    assert "exactly one" in refusal("tokenize", "-m", llama2, "--stdin", "-p", "x", status=2)


@pytest.mark.parametrize(
    "bad", [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe6\xbc", b"\x80x"]
)
def test_invalid_utf8_is_refused_with_its_offset(llama2, bad):
    message = refusal("tokenize", "-m", llama2, "--stdin", stdin="aé".encode() + bad)
    assert f"not valid UTF-8: byte {bad[0]:#x} at offset 3" in message


SMALL = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"model": None}, "has no tokenizer"),
        ({"model": "none"}, "has no tokenizer"),
        ({"model": "no_vocab"}, "has no tokenizer"),
        ({"model": "bert"}, "tokenizer 'bert' is not supported"),
        ({"pre": "tekken"}, "pre-tokenizer 'tekken' is not supported"),
        ({"pre": None}, "tokenizer.ggml.pre is missing"),
        ({"tokens": [1, 2]}, "tokenizer.ggml.tokens must be a list of strings"),
        ({"merges": None}, "tokenizer.ggml.merges must be a list of strings"),
        ({"merges": ["a b", "ab"]}, "merge 1 is not two tokens"),
        ({"token_type": [1, 1]}, "token_type must have a number for each of 3 tokens"),
        ({"model": "llama", "scores": ["a", "b", "c"]}, "scores must have a number"),
        ({"eos_token_id": 3}, "eos_token_id is 3, but the vocabulary has only 3"),
        ({"model": "llama"}, "no token for '▁'"),
    ],
)
def test_an_unusable_vocabulary_is_refused(path, change, cause):
    write_gguf(path, **{key: value for key, value in (SMALL | change).items() if value is not None})
    assert cause in refusal("tokenize", "-m", path, "-p", "ab")
