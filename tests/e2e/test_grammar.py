"""GBNF and the matcher, against Python's regular expressions where a grammar has one."""

import itertools
import random
import re

import pytest
from replies import IDS, ask, ask_one, cut, text_of, weights

REGULAR = {
    'root ::= "a" "b"* | "c"+ "a"?': "ab*|c+a?",
    'root ::= ("a" | "bc"){2,3} [^ab]{0,1}': "(a|bc){2,3}[^ab]?",
    'root ::= x{2} y{1,}\nx ::= [a-b] | ""\ny ::= "c" x': "[ab]{0,2}(c[ab]?)+",
    'root ::= ("a"? "b"?)* "c"{0}': "[ab]*",
    'root ::= "a" root | "b" root | "ac"': "[ab]*ac",
    'root ::= .* "ab" .{2}': ".*ab..",
    '\ufeff# a\r\nroot ::=\r\n  ( "\\x61" # b\r\n  | [\\u0062-] )\r\n  x-y\r\nx-y ::= | "c"': "[ab]c?",
    'root ::= "b"\nroot ::= (("a"{2}){1,2})+ [c\\]]': "(aa)+c",
}
SHORT_TEXTS = ["".join(letters) for length in range(7) for letters in itertools.product("abc", repeat=length)]


def accepted(gbnf, texts, **more):
    return [result["whole"] for result in ask_one(gbnf=gbnf, follow=texts, **more)["follow"]]


@pytest.mark.parametrize("gbnf", REGULAR)
def test_a_grammar_takes_the_same_texts_as_its_regular_expression(gbnf):
    assert accepted(gbnf, SHORT_TEXTS) == [bool(re.fullmatch(REGULAR[gbnf], text)) for text in SHORT_TEXTS]


def test_nesting():
    def balanced(text):
        return not text or ("ab" in text and balanced(text.replace("ab", "")))

    assert accepted('root ::= ("a" root "b")*', SHORT_TEXTS) == [balanced(text) for text in SHORT_TEXTS]
    deep = "a" * 20000 + "b" * 20000
    assert accepted('root ::= ("a" root "b")*', [deep, deep[:-1]]) == [True, False]


def test_classes_hold_exactly_their_characters():
    rng = random.Random(1)
    edges = [1, 0x7F, 0x80, 0x7FF, 0x800, 0xFFF, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x3FFFF, 0x10FFFE]
    jobs, expected = [], []
    for _ in range(60):
        low, high = sorted(rng.choice([rng.choice(edges), rng.randrange(1, 0x10FFFF)]) for _ in range(2))
        near = [edge + step for edge in [*edges, low, high, rng.randint(low, high)] for step in (-1, 0, 1)]
        codes = [code for code in near if not 0xD800 <= code <= 0xDFFF]
        for sign in ["", "^"]:
            texts = [list(chr(code).encode()) for code in codes]
            jobs.append({"gbnf": f"root ::= [{sign}\\U{low:08x}-\\U{high:08x}]", "follow": texts})
            expected.append([(low <= code <= high) != bool(sign) for code in codes])
    assert [[result["whole"] for result in answer["follow"]] for answer in ask(jobs)] == expected


@pytest.mark.parametrize(
    "inside",
    [
        '[^"]{2,30}',
        '[^"]{30} "é"?',
        '[^"a]*',
        '[^"世]{0,30}',
        '[^"😀]*',
        '[^"] [^"]{3} [b-z]*',
        '[^"]{0,30} "世界"',
    ],
)
def test_masks_within_strings_agree_with_each_token_tried_alone(inside):
    """The probe fails where they differ."""
    [result] = ask_one(gbnf=f'root ::= {inside} "\\""', follow=["b" * 30], masks=True)["follow"]
    assert result["taken"] == 30


def test_output_is_utf8_however_tokens_cut_characters():
    for walk in ask_one(gbnf="root ::= .{20}", walks=200, weights=weights())["walks"]:
        assert len(text_of(walk[:-1])) == 20
    rng = random.Random(1)
    assert all(accepted('root ::= "é\\"a世界😀"', [cut('é"a世界😀', rng) for _ in range(50)], masks=True))
    assert not any(
        accepted("root ::= .*", [[0xC0, 0x80], [0xED, 0xA0, 0x80], [0xF4, 0x90, 0x80, 0x80], [0xC3]])
    )


def test_token_references():
    gbnf = f'root ::= <think> !</think>* <[{IDS[b"</think>"]}]> <|channel|> "a" <|im_end|>?'
    opening, closing, channel = IDS[b"<think>"], IDS[b"</think>"], IDS[b"<|channel|>"]
    texts = [
        [opening, closing, channel, 97],
        [opening, 120, opening, channel, closing, channel, 97],
        [opening, closing, closing, channel, 97],
        [*b"<think>", closing, channel, 97],
        [opening, IDS[b"<|im_end|>"], closing, channel, 97],
    ]
    assert accepted(gbnf, texts, masks=True) == [True, True, False, False, False]
    assert accepted('root ::= "a" <|im_end|>', ["", "a"]) == [False, True]
    assert accepted("root ::= .*", ["<think>", "<|channel|>"]) == [True, False]


def test_ambiguity_and_large_counts_stay_cheap():
    doubling = 'root ::= "a" root "b" | "a" root "c" | ""'
    assert accepted(doubling, ["a" * 2000 + "bc" * 1000]) == [True]
    tower = "".join(f"r{n} ::= r{n + 1} r{n + 1} | r{n + 1}\n" for n in range(200))
    assert accepted(f'root ::= r0\n{tower}r200 ::= "a"?', ["", "aa", "b"]) == [True, True, False]
    chain = "".join(f"r{n} ::= r{n + 1}\n" for n in range(50000))
    assert accepted(f'root ::= r0\n{chain}r50000 ::= "a"', ["a"]) == [True]
    # Long enough that the matcher forgets its states several times.
    lengths = [39999, 40000, 40001]
    assert accepted('root ::= "[" [a-z]{40000} "]"', [f"[{'a' * n}]" for n in lengths]) == [
        False,
        True,
        False,
    ]


def test_mistakes_are_named():
    mistakes = {
        "": "needs a rule named 'root'",
        "root ::= word": "uses the rule 'word' but does not define it",
        'root ::= sum\nsum ::= (" "* sum "+")? "1"': "rule 'sum' can begin with itself",
        'root ::= "a"\n  é': "line 2, column 3",
        'root ::= "a': "ends before the closing",
        "root ::= [z-a]": "ends before it starts",
        'root ::= "\\q"': "unknown escape",
        'root ::= "\\UFFFFFFFF"': "unknown escape",
        'root ::= "a"{3,2}': "m no more than n",
        'root ::= ("a"': "expected )",
        'root ::= "a")': "expected a rule",
        'root = "a"': "expected a rule",
        "root ::= <nothing>": "not a token of this model",
        "root ::= <[999999999999]>": "vocabulary has only",
    }
    for answer, message in zip(
        ask({"gbnf": gbnf, "follow": [""]} for gbnf in mistakes), mistakes.values(), strict=True
    ):
        assert message in answer["error"]
