"""The Jinja language, construct by construct, against Jinja2."""

import random
import struct
import unicodedata
from pathlib import Path

import pytest
from templating import disagreements

DATA = {
    "s": "  Héllo, wörld 😀 ß\n",
    "lines": "a\r\nb\n\n c\u2028d\x0be\n",
    "n": 7,
    "x": -2.5,
    "xs": [3, 1, 2, 1],
    "words": ["b", "A", "a", "C"],
    "d": {"b": 1, "A": [1.5, None, True], "items": "own", "pop": 2, "é\n": {}},
    "people": [
        {"name": "bo", "age": 30, "pets": ["cat"]},
        {"name": "Al", "age": 25, "pets": []},
        {"name": "al", "age": 30, "pets": ["dog", "eel"], "boss": {"name": "bo"}},
    ],
    "tree": [{"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}, {"v": 4}]}, {"v": 5}],
    "nul": "a\0b\x7f\x1b\xa0\u200b\U000e0001",
}

OPERANDS = "missing none true n 0 x s lines '' 'Ab' '12' xs words [] (1,2) d {} range(3) d.items()".split()
FILTERS = """abs capitalize center count default dictsort e first float indent int items|list join last length
    list lower max min reverse|list round safe select|list sort string sum title tojson trim truncate
    unique|list upper wordcount map('string')|list batch(2)|list""".split()
TESTS = """boolean callable defined escaped false float integer iterable lower mapping none number sequence
    string true undefined upper even odd""".split()
METHODS = """strip lstrip rstrip split rsplit splitlines lower upper capitalize title islower isupper isspace
    isalpha isdigit isalnum items keys values copy""".split()


def cases(name):
    """One to a line, over the variables in DATA."""
    return (Path(__file__).parent / "template_cases" / f"{name}.txt").read_text("utf-8").splitlines()


def printed(expressions):
    return ["{{ " + expression + " }}" for expression in expressions]


def agree(templates, data=DATA):
    """Checks each template, and returns how many of them render."""
    found, rendered = disagreements([(template, data) for template in templates])
    assert not found, "\n".join(map(str, found))
    return rendered


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("templates", [printed(cases("expressions")), cases("statements")])
def test_constructs_render_alike(templates):
    assert agree(templates) == len(templates)


@pytest.mark.parametrize("templates", [printed(cases("bad_expressions")), cases("bad_statements")])
def test_mistakes_fail_in_both(templates):
    assert agree(templates) == 0


def test_filters_tests_and_methods_on_every_type():
    uses = [f"|{name}" for name in FILTERS] + [f" is {name}" for name in TESTS] + [f".{m}()" for m in METHODS]
    assert agree(printed(f"[({operand}){use}]" for operand in OPERANDS for use in uses)) > 700


def test_operators_on_every_pair_of_types():
    operands = "missing none true n x s xs (1,2) d".split()
    operators = "+ - * / // % ~ == < >= in and or".split()
    assert (
        agree(printed(f"[{a} {operator} {b}]" for a in operands for b in operands for operator in operators))
        > 400
    )


def test_white_space_control():
    chooser = random.Random(1)
    gaps = ["", "", " ", "\n", "\n\n", " \t", "\n  ", "  \n", "a ", "\r\n ", "\r", "\n\xa0", " b\n\x0c"]
    pairs = [
        ("{{<n>}}", ""),
        ("{#<c>#}", ""),
        ("{%< if n >%}", "{%<endif>%}"),
        ("{%< raw >%}", "{%< endraw >%}"),
    ]

    def dressed(tag):
        signs = ["", "", "-", "+"]
        return tag.replace("<", chooser.choice(signs)).replace(">", chooser.choice(signs)) + chooser.choice(
            gaps
        )

    def template():
        return chooser.choice(gaps) + "".join(dressed(tag) for _ in range(2) for tag in chooser.choice(pairs))

    templates = [template() for _ in range(1500)]
    assert agree([text for text in templates if "raw +%}" not in text.replace("endraw", "")]) > 1000


def test_floats_print_as_in_python():
    chooser = random.Random(2)
    floats = [struct.unpack("d", chooser.randbytes(8))[0] for _ in range(3000)]
    floats = [number for number in floats if abs(number) < float("inf")] + [
        2.0**n for n in range(-1074, 1024)
    ]
    floats += [round(chooser.random(), n % 17) * 10.0 ** (n % 29 - 9) for n in range(2000)]
    assert agree(["{{ floats | join('\\n') }}"], {"floats": floats}) == 1


@pytest.mark.parametrize("use", ["c.upper()", "c.lower()", "c.title()", "[c]", "c.isspace()", "c.isalpha()"])
def test_each_character(use):
    """Those of Unicode 3.2, on which any Python and any utf8proc agree."""
    known = unicodedata.ucd_3_2_0.category
    old = [
        c for c in map(chr, range(0x3400)) if all(known(part) != "Cn" for part in c + c.upper() + c.lower())
    ]
    characters = old + list("ﬀﬃﬆﬓＡａ𐐀𐐨")
    assert agree(["{% for c in characters %}{{ " + use + " }} {% endfor %}"], {"characters": characters}) == 1
