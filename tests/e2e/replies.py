"""A vocabulary with every family's tags, our templates, and how to ask the reply probe."""

import json
import re
from functools import cache
from pathlib import Path

import gguf
from harness import probe, workspace

TEMPLATES = Path(__file__).with_name("templates")
ENDERS = [
    "<|im_end|>",
    "<|eot_id|>",
    "<|end_of_text|>",
    "<|return|>",
    "<|call|>",
    "<|observation|>",
    "<|user|>",
]
CONTROL = ENDERS + [
    f"<|{name}|>"
    for name in "im_start system assistant start end channel constrain message start_header_id end_header_id "
    "python_tag start_of_role end_of_role tool_call".split()
]
TAGS = [f"<{slash}{name}>" for name in ["think", "tool_call", "arg_key", "arg_value"] for slash in ["", "/"]]
# Tokens that straddle tags, quotes and characters, as those of real vocabularies do.
WORDS = [
    word.encode()
    for word in [
        *'{" ": ", "} "] ":" "," }} ]} \\" \\n \\u00 ></ </ <f .<'.split(),
        *"true null name arguments parameter </parameter> function".split(),
        *[
            "\n\n",
            "  ",
            ">\n",
            "\n<",
            '": "',
            '", "',
            '"}\n',
            "}\n</",
            "think>",
            "_call>",
            "é",
            "世界",
            "😀",
            "00",
            "-1",
        ],
    ]
] + [b"\xf0\x9f", b"\x98\x80", b'\xa9"', b"a\xe4\xb8", b"\x96\xe7"]
TOKENS = [bytes([byte]) for byte in range(256)] + WORDS + [tag.encode() for tag in TAGS + CONTROL]
IDS = {token: number for number, token in enumerate(TOKENS)}
FIRST_TAG, FIRST_CONTROL = IDS[TAGS[0].encode()], IDS[CONTROL[0].encode()]
AUTO, NONE, REQUIRED = range(3)


def spelled(token):
    """As byte-level BPE writes it."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in token)


@cache
def vocabulary():
    path = Path(workspace().name) / "vocabulary.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([spelled(token) for token in TOKENS])
    writer.add_token_types([1] * FIRST_TAG + [4] * len(TAGS) + [3] * len(CONTROL))
    writer.add_token_merges(["0 0"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def ask(jobs, template=None, model=None):
    """The probe's answers. `template` is a path, or the name of one of ours."""
    paths = [TEMPLATES / f"{template}.jinja" if isinstance(template, str) else template] if template else []
    output = probe(
        "reply", model or vocabulary(), *paths, stdin="".join(json.dumps(job) + "\n" for job in jobs)
    )
    return [json.loads(line) for line in output.stdout.split("\n")[:-1]]


def ask_one(template=None, **job):
    [answer] = ask([job], template)
    assert "error" not in answer, answer["error"]
    return answer


def text_of(tokens):
    return b"".join(TOKENS[token] for token in tokens).decode()


def cut(text, rng):
    """The text as tokens, chosen at random from those that fit."""
    tokens = []
    for part in re.split("(" + "|".join(map(re.escape, CONTROL)) + ")", text):
        rest = part.encode()
        while rest:
            fitting = [n for n in range(256, len(TOKENS)) if rest.startswith(TOKENS[n])]
            tokens.append(fitting[0] if part in CONTROL else rng.choice([rest[0], *fitting, *fitting]))
            rest = rest[len(TOKENS[tokens[-1]]) :]
    return tokens


def weights():
    """For random walks: tokens that close something come often, so that walks end."""
    closing = [
        IDS[tag.encode()] for tag in ["</think>", "</arg_value>", "</parameter>", "<|end|>", "<|im_end|>"]
    ] + list(b'"}]ab')
    heavy = {number: 40 for number in closing} | {IDS[b","]: 60, IDS[b"\\"]: 10}
    return [heavy.get(number, 1) for number in range(len(TOKENS))]


def tool(name, properties, required=(), **more):
    parameters = {"type": "object", "properties": properties, "required": list(required), **more}
    return {
        "type": "function",
        "function": {"name": name, "description": f"Does {name}", "parameters": parameters},
    }


POINT = {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]}
TOOLS = [
    tool("write", {"path": {"type": "string"}, "text": {"type": "string", "maxLength": 524288}}, ["path"]),
    tool(
        "draw",
        {
            "points": {"type": "array", "items": {"$ref": "#/$defs/point"}},
            "width": {"type": "integer", "minimum": 1, "maximum": 9},
            "bold": {"type": "boolean"},
            "label": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "unit": {"enum": ["mm", "1"]},
        },
        ["width"],
        **{"$defs": {"point": POINT}},
    ),
    {"type": "function", "function": {"name": "wait"}},
]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*calls, content=None, **more):
    made = [
        {
            "id": f"call{number}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for number, (name, given) in enumerate(calls)
    ]
    return say("assistant", content, tool_calls=made, **more)


def turn(*messages, **variables):
    return json.dumps({"messages": messages or [say("user", "Go.")], **variables})


def joined(parsed):
    """A parsed reply as its reasoning, its text, and its calls with their arguments read by Python."""
    prose, calls = {"reasoning": "", "text": ""}, []
    for kind, text, _ in parsed["pieces"]:
        if kind == "call":
            calls.append([text, ""])
        elif kind == "arguments":
            calls[-1][1] += text
        else:
            prose[kind] += text
    calls = [(name, json.loads(arguments)) for name, arguments in calls]
    assert all(isinstance(arguments, dict) for _, arguments in calls)
    return prose["reasoning"], prose["text"], calls
