"""Grammars from JSON schemas, against the jsonschema package."""

import itertools
import json
import random
import re
from datetime import datetime

import pytest
from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker
from jsonschema.validators import validator_for
from replies import FIRST_CONTROL, ask, ask_one, cut, text_of, weights

STRING, INTEGER, NULL = ({"type": name} for name in ["string", "integer", "null"])


def record(required=(), more=None, **properties):
    return {"type": "object", "properties": properties, "required": list(required)} | (more or {})


def text(**keywords):
    return STRING | keywords


TREE = record(["name"], name=STRING, children={"type": "array", "items": {"$ref": "#"}, "maxItems": 2})
# Each schema, with values that it allows.
SCHEMAS = {
    "anything": ({}, [None, -1.5e-07, 'é\n"\\😀\0', [1, [], {}], {"a": {"b": [True]}}]),
    "types": ({"type": ["boolean", "null", "integer"]}, [True, False, None, 0, -123456789012]),
    "optional": (record(["b"], a=INTEGER, b=STRING, c=NULL), [{"b": ""}, {"a": 1, "b": "x", "c": None}]),
    "all optional": (record(a=INTEGER, b=STRING, c=NULL), [{}, {"c": None}, {"a": 1, "c": None}]),
    "undeclared": (record(["z"], a=INTEGER), [{"z": [1]}, {"a": 1, "z": "x"}]),
    "odd names": (record(['"\n', "é"], **{'"\n': NULL, "é": NULL, "": NULL}), [{'"\n': None, "é": None}]),
    "additional": (
        record(more={"additionalProperties": NULL}, a=INTEGER, ab=INTEGER, **{"": INTEGER, '"': INTEGER}),
        [{"a": 1, "abc": None, "b": None}, {"aa": None}],
    ),
    "map": (
        {"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": INTEGER},
        [{}, {"y": 1, "x": 2}],
    ),
    "pattern map": (
        {"type": "object", "patternProperties": {"^x[0-9]$": NULL}, "additionalProperties": False},
        [{"x1": None, "x2": None}],
    ),
    "forbidden": (record(a=False, b={"type": "array", "items": False}, c=True), [{"b": [], "c": 1}]),
    "enum": ({"enum": ["a\t", 0.1, 1e-09, None, [1, {"b": []}], {}]}, ["a\t", 0.1, None, [1, {"b": []}], {}]),
    "typed enum": ({"type": "string", "enum": ["a", 1, "b"], "allOf": [{"enum": ["b", 1]}]}, ["b"]),
    "tagged union": (
        {
            "oneOf": [
                record(["k", "v"], k={"const": "n"}, v=INTEGER),
                record(["k"], k={"const": "s"}, v=STRING),
            ]
        },
        [{"k": "n", "v": 1}, {"k": "s", "v": "1"}, {"k": "s"}],
    ),
    "union with siblings": (
        record(a=INTEGER, b=NULL) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": None}],
    ),
    "allOf": (
        {"allOf": [record(["a"], a=INTEGER | {"minimum": 3}), record(["b"], a={"maximum": 5}, b=NULL)]},
        [{"a": 3, "b": None}, {"a": 5, "b": None}],
    ),
    "recursive": (TREE, [{"name": "a", "children": [{"name": "b", "children": []}, {"name": "c"}]}]),
    "pointers": (
        {"$defs": {"a/b c~": INTEGER, "l": {"anyOf": [NULL]}}}
        | record(["x", "y"], x={"$ref": "#/$defs/a~1b%20c~0"}, y={"$ref": "#/$defs/l/anyOf/0"}),
        [{"x": 1, "y": None}],
    ),
    "array bounds": (
        {"type": "array", "items": NULL, "minItems": 2, "maxItems": 3},
        [[None] * 2, [None] * 3],
    ),
    "tuple": (
        {"type": "array", "prefixItems": [INTEGER, STRING], "items": NULL, "minItems": 1, "maxItems": 3},
        [[1], [1, "a"], [1, "a", None]],
    ),
    "old tuple": (
        {"$schema": Draft7Validator.META_SCHEMA["$id"], "items": [NULL, INTEGER], "additionalItems": False},
        [[], [None, 1]],
    ),
    "length": (text(minLength=2, maxLength=3), ["ab", "😀é\n"]),
    "huge length": (text(maxLength=524288), ["", "a" * 3000]),
    "fraction": ({"type": "number", "exclusiveMinimum": -0.25, "maximum": 12.5}, [-0.2, 0, 0.0, 12.5, 9.99]),
    "huge bounds": (INTEGER | {"minimum": 0, "maximum": 2**64 - 1}, [0, 2**63]),
    "pattern": (text(pattern=r'^(ab|[c-e]{2,3})+\.\d?[^a-z]["\\\n]$'), ['ab.1é"', "cdeab.A\n"]),
    "open pattern": (text(pattern=r"a\wb|^c"), ["xa_by", "cé"]),
    "pattern and length": (text(pattern=r"^#[a-f]+$", minLength=3, maxLength=5), ["#ab", "#abcd"]),
    "date": (text(format="date"), ["2024-02-29", "2000-02-29", "1999-12-31"]),
    "date-time": (text(format="date-time"), ["2024-01-31T23:59:59Z", "2024-04-30T00:00:00.25+05:30"]),
    "uuid": (text(format="uuid"), ["123e4567-e89b-12d3-a456-426614174000"]),
    "ipv4": (text(format="ipv4"), ["10.0.255.199"]),
    "email": (text(format="email"), ["a.b+c@example.org"]),
}


def validator(schema):
    formats = FormatChecker(["date", "uuid", "ipv4", "email"])
    formats.checks("date-time", ValueError)(datetime.fromisoformat)
    return validator_for(schema, Draft202012Validator)(schema, format_checker=formats)


def accepted(schema, texts):
    return [result["whole"] for result in ask_one(schema=json.dumps(schema), follow=texts)["follow"]]


@pytest.mark.parametrize("name", SCHEMAS)
def test_walks_are_valid_and_valid_values_are_accepted(name):
    schema, values = SCHEMAS[name]
    rng, check = random.Random(1), validator(schema)
    styles = [{}, {"separators": (",", ":")}, {"indent": 4}]
    texts = [json.dumps(value, ensure_ascii=False, **style) for value in values for style in styles]
    assert all(map(check.is_valid, values))
    answer = ask_one(
        schema=json.dumps(schema), follow=[cut(t, rng) for t in texts], walks=100, weights=weights()
    )
    assert [t for t, result in zip(texts, answer["follow"], strict=True) if not result["whole"]] == []
    ended = [walk for walk in answer["walks"] if walk[-1] >= FIRST_CONTROL]
    assert len(ended) >= 80
    for walk in ended:
        check.validate(json.loads(text_of(walk[:-1])))


@pytest.mark.parametrize("kind", ["integer", "number"])
def test_ranges_hold_exactly_their_numbers(kind):
    bounds = [None, -1000, -101, -10, -1.5, -0.05, 0, 0.05, 0.5, 1, 9, 10, 19.25, 100, 999]
    numbers = {n + step for n in bounds[1:] for step in [-10, -1, -0.1, -0.01, 0, 0.01, 0.1, 1, 10]}
    texts = sorted({f"{round(n, 2) + 0.0:g}" for n in numbers} | {"12345", "-12345", "1.0", "0.50", "10.00"})
    texts = [t for t in texts if kind == "number" or "." not in t]
    schemas = [
        {"type": kind} | {name: bound for name, bound in zip(names, pair, strict=True) if bound is not None}
        for pair in itertools.product(bounds, repeat=2)
        for names in [("minimum", "exclusiveMaximum"), ("exclusiveMinimum", "maximum")]
    ]
    jobs = ({"schema": json.dumps(schema), "follow": texts + ["01", "1.", "-", ""]} for schema in schemas)
    for schema, answer in zip(schemas, ask(jobs), strict=True):
        check = Draft202012Validator(schema)
        expected = [t for t in texts if check.is_valid(json.loads(t))]
        found = [t for t, r in zip(texts + ["bad"] * 4, answer["follow"], strict=True) if r["whole"]]
        assert found == expected, schema


def test_patterns_agree_with_python():
    texts = ["".join(letters) for length in range(5) for letters in itertools.product('a1-"', repeat=length)]
    for pattern in [
        r"^a*1?$",
        r"1-",
        r"^(?:a|1-){2}",
        r"[^a\d]$",
        r"^[\W1]+?$",
        r"^a{,2}\x2d|\"$",
        r"^.[a-]\D$",
    ]:
        found = accepted(text(pattern=pattern), [json.dumps(t) for t in texts])
        assert found == [bool(re.search(pattern, t)) for t in texts], pattern


def test_a_length_counts_characters_up_to_a_large_bound():
    texts = [json.dumps("a" * length + "😀") for length in (524287, 524288)]
    assert accepted(text(maxLength=524288), texts) == [True, False]


def test_white_space_is_bounded_and_surrogates_are_paired():
    texts = ["[ 1 ]", "[  1]", "[\n\n1]", "[\n" + " " * 41 + "1]", " 1", "1\n", '"\\ud83d"', '"\\ude00"']
    assert accepted({}, texts) == [True] + [False] * 7


def test_no_valid_schema_fails():
    deep = NULL
    for _ in range(300):
        deep = record(["a"], a=deep)
    names = [f"property{n}" for n in range(20000)]
    cases = [
        (True, 1),
        (text(pattern=r"^(?=a)\p{L}\1\b", format="unheard-of"), "a"),
        (text(pattern="(" * 5000 + ")" * 5000), "a"),
        ({"$ref": "urn:elsewhere", "not": NULL, "if": STRING, "multipleOf": 2, "uniqueItems": True}, 2),
        ({"anyOf": [{"$ref": "#"}, NULL]}, None),
        ({"$ref": "#"}, 1),
        ({"type": "number", "minimum": -1.7e308, "maximum": 1e-300}, -5),
        (text(minLength=0, maxLength=10**30), "a"),
        ({"allOf": [{"anyOf": [{"minimum": -n}, {"maximum": n}]} for n in range(60)], "type": "integer"}, 0),
        ({"enum": names}, names[-1]),
        (record(more={"additionalProperties": True}, **dict.fromkeys(names, NULL)), {names[9]: None, "b": 1}),
        (deep, json.loads('{"a":' * 300 + "null" + "}" * 300)),
    ]
    answers = ask({"schema": json.dumps(schema), "follow": [json.dumps(value)]} for schema, value in cases)
    assert [answer.get("error") or answer["follow"][0]["whole"] for answer in answers] == [True] * len(cases)


def test_what_is_no_schema_is_refused():
    errors = [answer["error"] for answer in ask({"schema": source} for source in ["{", "[]"])]
    assert "not valid JSON" in errors[0] and "must be a JSON object" in errors[1]
