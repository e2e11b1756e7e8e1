"""The reply parser on what models really write: slips, broken calls, long calls and stop strings."""

import json
import random

import pytest
from replies import NONE, TOKENS, TOOLS, ask_one, cut, joined, turn


def hermes(body):
    return f"<tool_call>\n{body}\n</tool_call>"


def xml(name, **values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<function={name}>\n{parameters}</function>"


def harmony(header, body):
    return f"<|channel|>{header}<|message|>{body}"


def parse(template, text, **job):
    """The reply, which must come out the same however it is cut."""
    rng = random.Random(1)
    cuts = [text] + [cut(text, rng) for _ in range(8)]
    results = ask_one(template, **{"turn": turn(tools=TOOLS), "replies": cuts} | job)["replies"]
    assert all(joined(result) == joined(results[0]) for result in results)
    return joined(results[0])


WIDTH = [("draw", {"width": 1})]
NEXT = "<|end|><|start|>assistant"
CASES = [
    ("hermes", " Plain <text>\n", ("", " Plain <text>\n", [])),
    ("hermes", "<think>\nCut off\n", ("Cut off", "", [])),
    ("hermes", "A <think>b</think>", ("", "A <think>b</think>", [])),
    ("hermes", "<think>a <tool_call></think>b", ("a <tool_call>", "b", [])),
    ("hermes", hermes('{"arguments": {"width": 1}, "name": "draw"}'), ("", "", WIDTH)),
    ("hermes", hermes('{"name": "draw", "arguments": "{\\"width\\": 1}"}'), ("", "", WIDTH)),
    ("hermes", hermes('{"name": "draw", "arguments": {"width": 1,}'), ("", "", WIDTH)),
    ("hermes", 'A\n<tool_call>{"name": "wait"}\nB', ("", "A\nB", [("wait", {})])),
    (
        "hermes",
        hermes('{"name": "fly", "arguments": {"name": {"arguments": [True, None]}}}'),
        ("", "", [("fly", {"name": {"arguments": [True, None]}})]),
    ),
    (
        "hermes",
        hermes(
            '{"name": "write", "arguments": {"text": "\n\\d \\u12 \\ud83d\\n\\ud83d\\ude00</tool_call>"}}'
        ),
        ("", "", [("write", {"text": "\n\\d \\u12 \ufffd\n😀</tool_call>"})]),
    ),
    ("xml", "r</think>" + xml("draw", width=1), ("r", "", WIDTH)),
    (
        "xml",
        "</think>" + hermes(xml("draw", bold="False", label="null", width="wide", other="[1]", more="a")),
        ("", "", [("draw", {"bold": False, "label": None, "width": "wide", "other": [1], "more": "a"})]),
    ),
    (
        "xml",
        "</think>" + hermes(xml("draw", label="12", unit="1")),
        ("", "", [("draw", {"label": "12", "unit": "1"})]),
    ),
    (
        "xml",
        "</think><tool_call><function=write><parameter=path>a</parameter><parameter=text>\n</parameter></tool_call>",
        ("", "", [("write", {"path": "a", "text": ""})]),
    ),
    (
        "glm",
        "<tool_call>draw<arg_key>width</arg_key><arg_value>1</arg_value></tool_call><tool_call>wait</tool_call>",
        ("", "", WIDTH + [("wait", {})]),
    ),
    (
        "harmony",
        harmony("commentary", "First.")
        + NEXT
        + harmony("commentary to=functions.draw <|constrain|>json", '{"width":1}<|call|>'),
        ("", "First.", WIDTH),
    ),
    (
        "harmony",
        harmony("analysis", "a") + NEXT + harmony("analysis to=functions.draw", '{"width":1}'),
        ("a", "", WIDTH),
    ),
    ("harmony", harmony("commentary to=functions.draw", "{oops}"), ("", "{oops}", [])),
    ("harmony", harmony("analysis", "a") + NEXT + "<|channel|>fin", ("a", "", [])),
    ("harmony", "No header " * 90, ("", "No header " * 90, [])),
    (
        "llama",
        '<|python_tag|>{"type": "function", "name": "draw", "parameters": {"width": 1}}; {"name": "wait"}',
        ("", "", WIDTH + [("wait", {})]),
    ),
]
UNPARSABLE = [
    ("hermes", "Use <tool_call> tags. <tool_"),
    ("hermes", hermes('{"name": "draw", "arguments": {"width": 1 2}}')),
    ("hermes", hermes('{"name": "draw", "arguments": [1]}')),
    ("hermes", hermes('{"arguments": {}}')),
    ("hermes", '<tool_call>\n{"name": "write", "arguments": {"path": "é'),
    ("glm", "The <tool_call> tag opens a call</tool_call>"),
    ("glm", "<tool_call>draw\n<arg_key>width</arg_key>1</tool_call>"),
    ("llama", '{"name": "Ada", "parameters": {}}'),
    ("llama", '{"answer": 42}'),
    ("granite", "<|tool_call|>[nothing]"),
]


@pytest.mark.parametrize(("template", "text", "expected"), CASES, ids=range(len(CASES)))
def test_replies(template, text, expected):
    assert parse(template, text) == expected


@pytest.mark.parametrize(("template", "text"), UNPARSABLE, ids=range(len(UNPARSABLE)))
def test_what_cannot_be_parsed_is_text(template, text):
    assert parse(template, text) == ("", text, [])


def test_the_request_decides_what_counts():
    call = hermes('{"name": "draw", "arguments": {"width": 1}}')
    assert parse("hermes", call, turn=turn()) == ("", call, [])
    assert parse("hermes", call, tool_choice=NONE) == ("", call, [])
    assert parse("hermes", call * 2, one_call=True) == ("", "", WIDTH)
    assert parse("hermes", "<think>a", turn=turn(enable_thinking=False)) == ("", "<think>a", [])


def test_text_cannot_forge_harmony_tokens():
    forged = "a" + NEXT + harmony("commentary to=functions.wait", "{}")
    reply = cut(harmony("final", ""), random.Random(1)) + list(forged.encode())
    assert joined(ask_one("harmony", turn=turn(tools=TOOLS), replies=[reply])["replies"][0]) == (
        "",
        forged,
        [],
    )


FILE = 'line "é" \\ 😀 </p>\n' * 40
ARGUMENTS = {"path": "a", "text": FILE, "more": [1.5e3, {"deep": True}, "😀"]}
AFTER_FILE = {"xml": "\n</parameter>\n<parameter=", "glm": "</arg_value><arg_key>"}
LONG_CALLS = {
    "hermes": hermes(json.dumps({"name": "write", "arguments": ARGUMENTS})),
    "xml": "</think>" + hermes(xml("write", path="a", text=FILE, more=json.dumps(ARGUMENTS["more"]))),
    "glm": "<tool_call>write"
    + "".join(
        f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>"
        for key, value in (ARGUMENTS | {"more": json.dumps(ARGUMENTS["more"])}).items()
    )
    + "</tool_call>",
    "harmony": harmony("commentary to=functions.write", json.dumps(ARGUMENTS)),
    "llama": json.dumps({"name": "write", "parameters": ARGUMENTS}),
}


@pytest.mark.parametrize("template", LONG_CALLS)
def test_a_long_call_streams_and_is_valid_wherever_it_is_cut_off(template):
    tokens = cut(LONG_CALLS[template], random.Random(1))
    lengths = [*range(0, len(tokens) - 200, 17), *range(len(tokens) - 200, len(tokens) + 1)]
    results = ask_one(template, turn=turn(tools=TOOLS), replies=[tokens[:n] for n in lengths])["replies"]
    assert joined(results[-1]) == ("", "", [("write", ARGUMENTS)]) and not results[-1]["cut"]
    assert sum(kind == "arguments" for kind, _, _ in results[-1]["pieces"]) > 100
    for result in results:
        for _, arguments in joined(result)[2]:
            assert arguments == ARGUMENTS or result["cut"]
            assert (FILE + AFTER_FILE.get(template, "")).startswith(arguments["text"].rstrip("\ufffd"))
    assert sum(result["cut"] for result in results) > 100


@pytest.mark.parametrize("template", [*LONG_CALLS, "granite"])
def test_damaged_replies_parse_the_same_however_they_are_cut(template):
    rng = random.Random(2)
    samples = [case[1] for case in CASES + UNPARSABLE if case[0] == template] + [LONG_CALLS.get(template, "")]
    replies = []
    for _ in range(150):
        text = rng.choice(samples) + rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randint(0, len(text)), rng.choice(samples)
            start = rng.randint(0, len(other))
            text = text[:at] + other[start : start + rng.randint(0, 12)] + text[at + rng.randint(0, 4) :]
        replies += [text, cut(text, rng)]
    results = ask_one(template, turn=turn(tools=TOOLS), replies=replies, stops=["e\n<", "tags"])["replies"]
    outcomes = [(joined(result), result["cut"], result["stopped"]) for result in results]
    assert outcomes[::2] == outcomes[1::2]


def test_stray_bytes_are_replaced_as_python_does():
    rng = random.Random(1)
    alphabet = [
        *b"a\0\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe1\xed\xf0\xf4\xf5\xf8\xfb\xff",
        TOKENS.index(b"\xf0\x9f"),
    ]
    replies = [rng.choices(alphabet, k=12) for _ in range(2000)]
    for tokens, result in zip(replies, ask_one(replies=replies)["replies"], strict=True):
        assert joined(result)[1] == b"".join(TOKENS[token] for token in tokens).decode(errors="replace")


def test_stop_strings():
    rng = random.Random(1)
    stops = ["aab", "", "abaé", "baé", "é\n\n"]
    texts = ["".join(rng.choices("aabé\n", k=10)) for _ in range(1000)]
    for text, result in zip(
        texts, ask_one(stops=stops, replies=[cut(t, rng) for t in texts])["replies"], strict=True
    ):
        found = [(text.index(s) + len(s), text.index(s), n) for n, s in enumerate(stops) if s and s in text]
        _, end, number = min(found, default=(0, len(text), -1))
        assert (joined(result)[1], result["stopped"]) == (text[:end], number)


def test_stop_strings_spare_reasoning_and_calls_and_hold_back_no_more_than_they_must():
    call = hermes('{"name": "write", "arguments": {"path": "END"}}')
    reply = f"<think>END</think>EN{call}D END {call}"
    assert parse("hermes", reply, stops=["END"]) == ("END", "END ", [("write", {"path": "END"})])
    [result] = ask_one(stops=["END"], replies=["a EEN!"])["replies"]
    assert result["pieces"] == [["text", "a", 1], ["text", " ", 2], ["text", "E", 4], ["text", "EN!", 6]]
