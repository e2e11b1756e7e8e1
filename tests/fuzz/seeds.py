"""seeds.py FOLDER: write the fuzz targets' dictionaries, and first inputs from the other tests' cases."""

import json
import random
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

import replies
import test_grammar
import test_parser
import test_schema
import test_template_language as language
from harness import ROOT
from model_seeds import folders, gguf_files

PART_END = "\n====\n"
FAMILIES = ["glm", "granite", "harmony", "hermes", "llama", "strict", "text_arguments", "xml"]
# The sources whose strings make each target's dictionary.
SOURCES = {
    "config": ["config/*.c", "device/machine_file.c"],
    "gguf": ["models/*.c", "text/vocab*.[ch]", "text/split_patterns.c", "weights/gguf*.c"],
    "grammar": ["text/grammar/*.c"],
    "reply": ["text/reply/*.[ch]", "text/turn/*.c"],
    "safetensors": ["convert/hf_*.c", "convert/families/*.c", "convert/mix.c", "weights/safetensors.c"],
    "state": ["state/store.c"],
    "template": ["text/jinja/*.c"],
}
MORE_WORDS = {
    "grammar": r'::= {2,} {0,9} [^a-z] \u00e9 <[97]> !<think> (?: \d \w+ .* "a"? | root'.split(),
    "reply": [*replies.TAGS, *replies.CONTROL, '{"name": "draw", "arguments": {', "\\ud83d", "True", "1e5"],
    "template": "{{ }} {% %} {%- -%} {# #} [::-1] 9223372036854775807 1e308 (-1) () [] '' é ß".split(),
}
CALLS = replies.calling(("draw", {"width": 1}), ("write", '{"path": "'), reasoning_content="Hm.")
HISTORY = [
    replies.say("system", "Be brief."),
    replies.say("user", "Go."),
    CALLS,
    replies.say("tool", "Done.", tool_call_id="call0"),
    replies.say("assistant", "It is"),
]


def config():
    for path in sorted((ROOT / "conf").rglob("*.ini")):
        yield re.sub(r"(?m)^;.*\n", "", path.read_text())
    for page in ["options", "placement"]:
        text = (ROOT / "docs" / f"{page}.md").read_text()
        yield from re.findall(r"```ini\n(.*?)```", text, re.S)
        for flag in sorted(set(re.findall(r"`--([a-z-]+)", text))):
            yield PART_END + "\n".join(f"{flag} {value}" for value in ["cpu", "on", "0.5", "8GiB", "3"])
    yield PART_END + "override-tensor blk\\.[0-9]+\\.ffn=CPU,exps=CUDA0\ntensor-split 3,1\ngpu-layers 20"
    yield (
        PART_END
        + 'memory cuda0=22GiB\nchat-template-kwargs {"a": "#;"}\nmodel hf:a/b:Q4_0\ncache-type-k q8_0'
    )
    yield "[layers last 4, 10%-50%]\nexperts 1-3, 7- = gpu"
    yield (ROOT / "conf/machines/egpu.ini").read_text() + "kind = other"
    yield "[tensors]\ncpu = /ffn_(up|down)/\ngpu1 = blk.?.*, a"


def grammar():
    yield from (json.dumps(schema) for schema, _ in test_schema.SCHEMAS.values())
    yield from test_grammar.REGULAR
    yield "root ::= <think> !</think>* <[97]> <|channel|> <|im_end|>?"
    yield 'root ::= ("a" root "b")* [^\\U0001f600-\\U0001f610]'
    yield json.dumps(replies.TOOLS[1]["function"]["parameters"])


def reply():
    for family, text, *_ in test_parser.CASES + test_parser.UNPARSABLE:
        yield f"{FAMILIES.index(family):c}\0{text}"
    yield '\1\0<|tool_call|>[{"name": "draw", "arguments": {"width": 1}}, {"name": "wait"}]'
    yield '\3\0<tool_call>{"name": "write", "arguments": {"text": "' + "long " * 150
    odd_default = replies.tool(
        "draw", {"width": {"enum": [1, 2], "default": 1, "anyOf": [{"type": "integer"}]}}
    )
    for number in range(len(FAMILIES)):
        yield f"{number:c}\2A{PART_END}{replies.turn(tools=[odd_default])}"
        yield f"{number:c}\2A{PART_END}{replies.turn(*HISTORY[:4], tools=replies.TOOLS[1:])}"
        yield f"{number:c}\x30abab{PART_END}{replies.turn(*HISTORY)}"


def state():
    rng = random.Random(1)
    yield from (rng.randbytes(60) for _ in range(8))
    yield bytes([1, 0, 0, 4, 0, 70, 1, 9, 1, 1, 0, 3, 0])


def template():
    expressions = language.cases("expressions") + language.cases("bad_expressions")
    yield from language.printed(expressions) + language.cases("statements") + language.cases("bad_statements")
    yield from language.printed(f"s | {name}" for name in language.FILTERS)
    yield from language.printed(f"s.{name}()" for name in language.METHODS)
    yield from language.printed(f"n is {name}" for name in language.TESTS)
    yield (
        "{% for m in people %}{% set ns = namespace() %}{% for p in people[loop.index:] %}"
        "{% if p.age > 25 %}{% set ns.found = true %}{% endif %}{% endfor %}{{ ns.found }}{% endfor %}"
    )
    for family in FAMILIES:
        source = (replies.TEMPLATES / f"{family}.jinja").read_text()
        yield source + PART_END + replies.turn(*HISTORY, tools=replies.TOOLS[2:])


def dictionary(target):
    paths = [path for pattern in SOURCES[target] for path in (ROOT / "core").glob(pattern)]
    strings = {text for path in paths for text in re.findall(r'"((?:[^"\\\n]|\\.)*)"', path.read_text())}
    words = {text for text in strings if re.fullmatch(r"[^\s%\\]{2,40}", text) and not text.endswith(".h")}
    words = sorted(words | {*MORE_WORDS.get(target, []), PART_END})
    return "".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in words)


def main(folder):
    folder.mkdir(exist_ok=True)
    (folder / "vocabulary.gguf").unlink(missing_ok=True)  # a running target may have it mapped
    (folder / "vocabulary.gguf").write_bytes(replies.vocabulary().read_bytes())
    (folder / "variables.json").write_text(json.dumps(language.DATA))
    (folder / "turn.json").write_text(replies.turn(tools=replies.TOOLS))
    makers = dict(config=config, grammar=grammar, reply=reply, state=state, template=template)
    for target, make in (makers | dict(gguf=gguf_files, safetensors=folders)).items():
        (folder / f"{target}.dict").write_text(dictionary(target))
        (folder / target).mkdir(exist_ok=True)
        regressions = sorted(Path(__file__).parent.glob(f"regressions/{target}/*"))
        for number, seed in enumerate([*make(), *map(Path.read_bytes, regressions)]):
            (folder / target / f"{number:04}").write_bytes(seed.encode() if isinstance(seed, str) else seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
