"""Texts and small vocabularies for the tokenizer tests, and how to ask sluice and llama.cpp about them."""

import io
import json
import random
from functools import cache

import gguf
import sentencepiece
from harness import llama_cpp, probe
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

ADD_SPECIAL, PARSE_SPECIAL = 1, 2

SAMPLES = [
    "",
    "Hello, world! It's 2024; we'll see if THEY'RE right, or if I'M. He'd say 'tis so. It'ſ odd.",
    "static int main(void) {\r\n\treturn a[i++] >= 0x1F ? 1234567 : -3.14e10; // done\n}\n\n/* x */\n/usr/\n",
    "def f(x):\n    if x:\n        return {'k': \"v\"}  \n  \n\n    pass   1   22\t\t333 ",
    "parseHTTPRequest XMLHttpRequest's snake_case ǅungla ʰaʰ ÉCOLE école İstanbul STRAẞE",
    "你好，世界。日本語のテキストとカタカナ、がぎぐ。한국어 문장입니다. 漢字ABC漢字abc",
    "Привет, мой мир! مَرْحَبًا ١٢٣٤ नमस्ते दुनिया १२३ สวัสดีครับ Tiếng Việt ½ ² Ⅳ",
    "🙂🙂 👩‍👩‍👧‍👦 🇫🇷 ❤️ 👍🏽 1️⃣",
    "e\u0301 a\u0323\u0302 a\u0302\u0323 \u0301x \u212b\u2126 \u0958\uf900 \u0344\u0f73か\u3099 \u09c7\u09be",
    "\u1100\u1161\u11a8 가\u11a8 가\u11a7 \u1100\u1161\u11a7 \u2000\u037e <\u0338",
    " \u00a0\u0085\u1680\u180e\u180e \u2003\u2028\u2029\u200b\u202f\u3000\ufeff\x0b\x0c\x1c\x1f a\u180e b",
    "\x00\x01\x04\x7f a\x06b \U0010ffff \U000f0000\ue000\xad ▁a ▁▁",
]
RUNS = [" ", "\n", " \n", "\t", "a", "A", "ab", "7", "=", "-", "漢", "🙂", "\u0301\u0316", "the"]


@cache
def texts(count=300, seed=1):
    """The samples, long runs, words longer than any window, and random mixes of the samples' fragments."""
    rng = random.Random(seed)
    source = "".join(SAMPLES)

    def fragment():
        start = rng.randrange(len(source))
        if rng.random() < 0.2:
            return rng.choice(RUNS) * rng.randint(1, 9)
        return source[start : start + rng.randint(1, 12)]

    runs = [start + run * length + "x" for run in RUNS for start, length in [("", 33), ("x", 701)]]
    words = [
        "".join(rng.choices(letters, k=3000)) for letters in ["ab", "etaoinshr", " \n\t", "你好世界", "=-"]
    ]
    mixes = ["".join(fragment() for _ in range(rng.randint(1, 25))) for _ in range(count)]
    return SAMPLES + runs + words + mixes


ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
TAIL = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = ENDINGS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + TAIL
PATTERNS = {
    "gpt-2": None,
    "smollm": None,
    "qwen2": ENDINGS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + TAIL,
    "qwen35": ENDINGS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + TAIL,
    "llama-bpe": LLAMA3,
    "glm4": LLAMA3,
    "gpt-4o": (
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + TAIL
    ),
}


@cache
def unsplit_model():
    """Merges learnt without any pattern: they cross every boundary, so a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts(seed=2), trainer)
    return tokenizer.to_str()


def byte_level(pre):
    tokenizer = Tokenizer.from_str(unsplit_model())
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not PATTERNS[pre])]
    if PATTERNS[pre]:
        steps.insert(0, pre_tokenizers.Split(Regex(PATTERNS[pre]), "isolated"))
    if pre == "smollm":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    if pre.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    # No merge makes " unmergeable", so only the whole-piece rule can find it.
    settings = json.loads(tokenizer.to_str())
    settings["model"]["vocab"]["Ġunmergeable"] = tokenizer.get_vocab_size()
    settings["model"]["ignore_merges"] = pre == "llama-bpe"
    return Tokenizer.from_str(json.dumps(settings))


@cache
def trained_sentencepiece(add_space=True, byte_fallback=True):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts(seed=2)),
        model_writer=model,
        model_type="bpe",
        vocab_size=1500,
        character_coverage=0.99,
        byte_fallback=byte_fallback,
        add_dummy_prefix=add_space,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        split_by_whitespace=add_space,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def sentencepiece_style(style):
    """Every way to cut a piece in two is a merge, in the order of the pieces' scores."""
    processor = trained_sentencepiece(add_space=style != "gemma")
    vocab = {processor.id_to_piece(i): i for i in range(processor.vocab_size())}
    cuts = [(piece[:i], piece[i:]) for piece in vocab for i in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if style == "llama2":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif style == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
        tokenizer.add_tokens([AddedToken("<table>", normalized=False)])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=style, split=False)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def write_gguf(path, **keys):
    """A file with these tokenizer.ggml keys, written by the gguf package."""
    writer = gguf.GGUFWriter(path, "llama")
    for name, value in keys.items():
        add = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32, list: writer.add_array}
        add[type(value)](f"tokenizer.ggml.{name}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def write_byte_level(path, tokenizer, pre, added=(), **keys):
    """`added` holds (spelling, type) for tokens after the model's own."""
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    usual = {
        "model": "gpt2",
        "pre": pre,
        "tokens": tokens + [spelling for spelling, _ in added],
        "token_type": [1] * len(tokens) + [kind for _, kind in added],
        "merges": [" ".join(pair) for pair in model["merges"]],
    }
    return write_gguf(path, **usual | keys)


def convert(folder, rows, **options):
    path = folder / "vocab.gguf"
    done = probe("vocab", "convert", folder, rows, path, **options)
    return done.stderr if done.returncode else path


def describe(path):
    return json.loads(probe("vocab", "describe", path).stdout)


def tokenize(path, inputs, flags=PARSE_SPECIAL, literal=()):
    requests = json.dumps([[text, flags, literal] for text in inputs])
    return json.loads(probe("vocab", "tokenize", path, stdin=requests).stdout)


def assert_same_ids(path, reference, inputs, flags=PARSE_SPECIAL):
    for text, ids in zip(inputs, tokenize(path, inputs, flags), strict=True):
        assert ids == reference(text), ascii(text[:300])


def llama_cpp_ids(path, text):
    done = llama_cpp("llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", stdin=text)
    return json.loads(done.stdout)
