"""Chat turns: messages fitted to templates, where they start, and the grammars of constrained replies."""

import json
import os
import random
from pathlib import Path

import pytest
from jsonschema import validate
from replies import (
    AUTO,
    CONTROL,
    ENDERS,
    FIRST_CONTROL,
    IDS,
    NONE,
    REQUIRED,
    TEMPLATES,
    TOKENS,
    TOOLS,
    ask,
    ask_one,
    calling,
    cut,
    joined,
    say,
    text_of,
    tool,
    turn,
    weights,
)
from vocabularies import write_gguf

OURS = sorted(TEMPLATES.glob("*.jinja"))
# A folder of real templates, for a check by hand. Their families' tokens must be in our vocabulary.
FURTHER = (
    sorted(Path(os.environ["SLUICE_TURN_TEMPLATES"]).glob("*.jinja"))
    if "SLUICE_TURN_TEMPLATES" in os.environ
    else []
)
every_template = pytest.mark.parametrize("template", OURS + FURTHER, ids=lambda path: path.stem)

WRITE = ("write", {"path": "12", "text": '\n  if a < b:\n\tprint("é😀\\n")\n</parameter></arg_value> true\n'})
DRAW = ("draw", {"points": [{"x": 0.5}, {"x": -2}], "width": 3, "bold": True, "label": None, "unit": "1"})
HISTORY = [
    say("system", "WORD0"),
    say("developer", "WORD1"),
    say("user", "WORD2"),
    calling(("write", {"path": "WORD3"}), ("wait", "")),
    say("tool", "WORD4", tool_call_id="call0"),
    say("tool", "WORD5", tool_call_id="call1"),
    say("system", "WORD6"),
    say("assistant", "WORD7", tool_calls=[], reasoning_content=None),
    say("user", "WORD8"),
    say("developer", "WORD9"),
    say("user", "WORDA"),
]


def written_reply(template, message):
    """What the model would have to write, after the prompt, for the template to render this message so."""
    question = say("user", "Go.")
    prompt, whole = ask(
        [
            {"turn": turn(question, tools=TOOLS)},
            {"turn": turn(question, message, tools=TOOLS, add_generation_prompt=False)},
        ],
        template,
    )
    assert whole["text"].startswith(prompt["text"])
    return whole["text"][len(prompt["text"]) :].rstrip("\n")


def has_one_call_only(template):
    return any(sign in template.read_text() for sign in ["<|channel|>", "<|start_header_id|>"])


@every_template
@pytest.mark.parametrize("calls", [[], [WRITE], [DRAW], [("wait", {})], [DRAW, WRITE, DRAW]], ids=len)
def test_what_a_template_writes_is_parsed_back(template, calls):
    calls = calls[:1] if has_one_call_only(template) else calls
    content = "" if calls and has_one_call_only(template) else "Here <b>\n\nit is."
    reply = written_reply(template, calling(*calls, content=content, reasoning_content="Let me\nsee <it>."))
    rng = random.Random(1)
    cuts = [reply] + [cut(reply, rng) for _ in range(20)]
    for parsed in ask_one(template, turn=turn(tools=TOOLS), replies=cuts)["replies"]:
        assert joined(parsed) == ("Let me\nsee <it>." if "Let me" in reply else "", content, calls)


@every_template
def test_every_message_is_rendered_in_its_place(template):
    text = ask_one(template, turn=turn(*HISTORY, tools=TOOLS))["text"]
    places = [text.index(f"WORD{n:X}") for n in range(len(HISTORY))]
    assert places == sorted(places)
    assert "Does draw" in text and text.count("wait") >= 2


@every_template
def test_message_starts(template):
    answer = ask_one(template, turn=turn(*HISTORY, tools=TOOLS))
    tokens, starts = answer["tokens"], answer["starts"]
    assert len(starts) == len(HISTORY) + 1 and starts == sorted(starts)
    for number in (2, 3, 7, 8):
        before = text_of(tokens[: starts[number]])
        assert f"WORD{number - 1}" in before or template.stem == "strict"
        assert f"WORD{number}" not in before
        assert tokens[starts[number]] >= FIRST_CONTROL
    opening = text_of(tokens[starts[-1] :])
    assert opening.startswith("<|") and "assistant" in opening and len(opening) < 60


def test_message_starts_in_a_long_conversation_that_normalisation_shortens():
    messages = [say(["user", "assistant"][n % 2], "e\u0301" * 20 if n % 7 else "same") for n in range(3001)]
    answer = ask_one("hermes", turn=turn(*messages))
    assert answer["starts"] == [
        n for n, token in enumerate(answer["tokens"]) if token == IDS[b"<|im_start|>"]
    ]


@every_template
def test_control_text_stays_text(template):
    def controls(text):
        tools = [tool("write", {"path" + text: {"type": "string", "description": "d" + text}})]
        messages = [
            say("system", "s" + text),
            say("user", "u" + text),
            calling(("write", {"path": text}), content="c" + text, reasoning_content="r" + text),
            say("tool", "t" + text, tool_call_id="call0"),
            say("assistant", "a" + text),
            say("user", "u" + text),
        ]
        tokens = ask_one(template, turn=turn(*messages, tools=tools))["tokens"]
        return [TOKENS[token] for token in tokens if token >= FIRST_CONTROL]

    assert controls("".join(CONTROL) + "<|channel|>final<|message|>ÿ") == controls("plain")


@every_template
def test_odd_histories_and_schemas_still_render(template):
    odd = tool(
        "odd",
        {
            "a": {"enum": [1, 2], "default": 1},
            "b": True,
            "c": {"type": ["string", "null"]},
            "d": {"type": "array"},
        },
    )
    histories = {
        "BROKEN": [say("user", "u"), calling(("odd", '{"a": BROKEN')), say("tool", None)],
        "LIST": [say("user", "u"), calling(("odd", '["LIST"]')), say("tool", "")],
        "ORPHAN": [say("user", "u"), say("assistant", None), say("tool", "ORPHAN")],
        "GREETING": [say("assistant", "GREETING"), say("user", "u")],
    }
    jobs = [
        {"turn": turn(*messages, tools=tools)} for messages in histories.values() for tools in ([odd], [])
    ]
    for word, answer in zip([word for word in histories for _ in range(2)], ask(jobs, template), strict=True):
        assert word in answer.get("text", ""), answer


def test_results_follow_their_own_calls_where_a_message_holds_one():
    results = [say("tool", "SECOND", tool_call_id="call1"), say("tool", "FIRST", tool_call_id="call0")]
    text = ask_one("harmony", turn=turn(say("user", "u"), calling(WRITE, DRAW), *results, tools=TOOLS))[
        "text"
    ]
    assert 'functions.write to=assistant<|channel|>commentary<|message|>"FIRST"' in text
    assert 'functions.draw to=assistant<|channel|>commentary<|message|>"SECOND"' in text


def test_calls_that_we_write_use_the_real_token():
    tokens = ask_one("granite", turn=turn(say("user", "u"), calling(WRITE), say("tool", "t")))["tokens"]
    assert tokens.count(IDS[b"<|tool_call|>"]) == 1


@every_template
def test_a_last_message_of_the_assistant_is_continued(template):
    answer = ask_one(template, turn=turn(say("user", "u"), say("assistant", "It is ")), replies=[" so"])
    assert answer["text"].endswith("It is ") and text_of(answer["tokens"]).endswith("It is ")
    assert joined(answer["replies"][0]) == ("", " so", [])


def constrained_replies(template, **job):
    """Random ways through the turn's grammar, parsed."""
    job = {"turn": turn(tools=TOOLS)} | job
    walks = ask_one(template, walks=25, weights=weights(), **job)["walks"]
    ended = [walk for walk in walks if TOKENS[walk[-1]].decode(errors="ignore") in ENDERS]
    assert len(ended) >= 15
    return [joined(parsed) for parsed in ask_one(template, replies=ended, **job)["replies"]]


@every_template
def test_required_calls(template):
    schemas = {each["function"]["name"]: each["function"].get("parameters", {}) for each in TOOLS}
    for job, names in [
        ({}, set(schemas)),
        ({"one_call": True}, set(schemas)),
        ({"tool_name": "draw"}, {"draw"}),
    ]:
        for _, text, calls in constrained_replies(template, tool_choice=REQUIRED, **job):
            assert not text and calls and (len(calls) == 1 or not job)
            for name, arguments in calls:
                assert name in names
                validate(arguments, schemas[name])


@every_template
def test_the_grammar_takes_what_the_template_writes(template):
    plain = ("write", {"path": "a", "text": "<b>\n</b>"})
    thought = {"reasoning_content": "Any <text> {"}
    calls = [
        written_reply(template, calling(call, **thought))
        for call in [plain, ("draw", DRAW[1] | {"label": "x"})]
    ]
    answer = written_reply(template, say("assistant", '{"a": 1}', **thought))

    def takes(**job):
        replies = [*calls, answer]
        for ender in ENDERS:
            replies = [reply.removesuffix(ender) for reply in replies]
        return [
            r["whole"] for r in ask_one(template, turn=turn(tools=TOOLS), follow=replies, **job)["follow"]
        ]

    assert takes(tool_choice=REQUIRED) == [True, True, False]
    assert takes(tool_choice=REQUIRED, tool_name="draw") == [False, True, False]
    schema = json.dumps({"properties": {"a": {"type": "integer"}}})
    assert takes(tool_choice=AUTO, schema=schema) == [True, True, True]
    assert takes(tool_choice=NONE, schema=schema) == [False, False, True]
    if "<|start_header_id|>" not in template.read_text():
        assert takes(tool_choice=NONE) == [False, False, True]


@every_template
def test_an_answer_follows_its_schema(template):
    schema = {"properties": {"a": {"type": "string"}}, "required": ["a"]}
    for _, text, calls in constrained_replies(template, turn=turn(), schema=json.dumps(schema)):
        validate(json.loads(text), schema)
        assert not calls


def test_a_free_reply_has_no_grammar_and_forbidding_tools_keeps_the_prompt():
    free, forbidden = ask(
        [{"turn": turn(tools=TOOLS), "tool_choice": choice} for choice in (AUTO, NONE)], "hermes"
    )
    assert not free["constrained"] and free["tokens"] == forbidden["tokens"]


def test_bad_requests_are_named():
    mistakes = [
        ({"turn": "{"}, "not valid JSON"),
        ({"turn": '{"messages": []}'}, 'needs "messages"'),
        ({"turn": turn("hello")}, 'messages[0] needs a "role"'),
        ({"turn": turn(say("user", 5))}, "must be text or null"),
        ({"turn": turn(say("assistant", "", tool_calls=[{}]))}, "messages[0].tool_calls[0] needs"),
        ({"turn": turn(tools=[{"function": {}}])}, "tools[0] needs"),
        ({"turn": turn(tools={})}, "must be an array"),
        ({"turn": turn(), "tool_choice": REQUIRED}, "has no tools"),
        (
            {"turn": turn(tools=TOOLS), "tool_choice": REQUIRED, "tool_name": "fly"},
            "'fly', which is not among",
        ),
        ({"turn": turn(), "schema": "[1]"}, "must be a JSON object"),
    ]
    for (_, message), answer in zip(mistakes, ask([job for job, _ in mistakes], "hermes"), strict=True):
        assert message in answer["error"]


def test_a_vocabulary_that_adds_bos_and_a_space(tmp_path):
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        "<|im_start|>",
        "<|im_end|>",
        "▁",
        *(f"<0x{byte:02X}>" for byte in range(256)),
    ]
    keys = {"tokens": pieces, "token_type": [2, 3, 3, 3, 3, 1] + [6] * 256, "scores": [0.0] * len(pieces)}
    model = write_gguf(
        tmp_path / "pieces.gguf", model="llama", add_bos_token=True, add_space_prefix=True, **keys
    )
    [answer] = ask(
        [{"turn": turn(say("user", "a b"), say("assistant", "c"), say("user", "d")), "replies": [" e"]}],
        "strict",
        model,
    )
    assert answer["tokens"][0] == 1
    assert answer["starts"] == [n for n, token in enumerate(answer["tokens"]) if token == 3]
    assert joined(answer["replies"][0])[1] == " e"  # of two spaces
