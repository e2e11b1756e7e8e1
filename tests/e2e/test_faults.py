"""Whichever allocation or I/O call fails, the library gives an error or the right result, and no leak."""

import ctypes
import json
import os
import select
import shutil
import struct
import subprocess

import pytest
from faults import Refused, Subject, fail_in_turn
from harness import BUILD, PATIENCE, ROOT
from serving import tiny_model

SETTINGS = """
[model]
path = {model}
context = 2048
[layers 0-1]
attention = cpu
[tensors]
cpu = /attn_(q|k)/
[device cpu]
threads = {threads}
[plugins]
load = {build}/libsluice-cpu.so
[chat]
chat-template-kwargs = {{"enable_thinking": false, "a_number_that_is_long": 0.12345678901234567}}
[sampling]
seed = 1
temp = 0.5
repeat-penalty = 1.1
{more}
"""
# What a reply that broke off had computed would be kept, and look like a leak.
FORGETFUL = "[server]\nno-store = on\nstate-memory = 1K\n"
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"enum": ["Zürich", "a name of thirty-one characters"]},
        "code": {"type": "string", "pattern": "^[a-c]{2}$"},
        "days": {"type": "array", "items": {"$ref": "#/$defs/day"}, "minItems": 1, "maxItems": 1},
        "rate": {"anyOf": [{"const": 0.30000000000000004}, {"const": {"a": [1]}}]},
    },
    "required": ["city", "code", "days", "rate"],
    "additionalProperties": False,
    "$defs": {"day": {"type": "integer", "minimum": 1, "maximum": 31}},
}
QUESTION = {"role": "user", "content": "Is it raining ~~ in Zürich, <|im_end|> or anywhere else today?"}
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": '{"city": "Bern"}'}}
HISTORY = [
    {"role": "developer", "content": "Be brief."},
    QUESTION,
    {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "No."},
]
PARAMETERS = {
    "properties": {"days": {"enum": [1, 2]}, "of": {"const": {"a": [1]}}},
    "required": ["days", "of"],
}
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": PARAMETERS}}]
WITH_TOOLS = {"messages": HISTORY, "tools": TOOLS}
# Where none is given, the tools' own grammar shapes it.
REPLIES = {
    "hermes": [],
    "llama": [],
    "strict": [],
    "text_arguments": ['<tool_call>\n{"name": "look", "arguments": "{\\"days\\": 1}"}\n</tool_call>'],
    "glm": [
        'H</think>\n<tool_call>look\n<arg_key>of</arg_key>\n<arg_value>{"a": [1]}</arg_value>\n</tool_call>'
    ],
    "harmony": ['<|channel|>commentary to=functions.look<|message|>{"days": 1}'],
}
XXH3 = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.c_size_t)(
    ("XXH3_64bits", ctypes.CDLL("libxxhash.so.0"))
)


class Probe(Subject):
    def __init__(self, folder, scenario, *texts, threads=1, more=FORGETFUL):
        super().__init__(folder)
        settings = folder / "settings.ini"
        settings.write_text(
            SETTINGS.format(model=tiny_model(experts=4), build=BUILD, threads=threads, more=more)
        )
        self.command = [BUILD / "probe-faults", scenario, settings, *map(json.dumps, texts)]

    def start(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, env=os.environ | self.env)
        self.listen()

    def stop(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0

    def listen(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "it hangs"
        verdict, _, detail = self.process.stdout.readline().decode().rstrip().partition(" ")
        assert verdict, "it crashes"
        if verdict == "error":
            raise Refused(detail)
        return detail

    def play(self):
        os.write(self.process.stdin.fileno(), b"\n")
        outcome, _, self.reused = self.listen().partition(" reused ")
        return outcome

    def check_afterwards(self, call, expected):
        if call["role"]:  # only the service's threads keep anything from one attempt to the next
            super().check_afterwards(call, expected)


class StoringProbe(Probe):
    """Each attempt begins with an empty store, or a full one."""

    def __init__(self, folder, restores):
        super().__init__(folder, "serve", {"messages": [QUESTION]}, more="[server]\nstore-size = 16M")
        self.store, self.restores = folder / "cache/sluice/conversations", restores

    def prepare(self):
        if not self.restores:
            shutil.rmtree(self.store, ignore_errors=True)

    def survey(self):
        found = super().survey()
        assert len(list(self.store.iterdir())) >= 2 and (int(self.reused) > 64) == self.restores
        return found

    def check_afterwards(self, call, expected):
        for path in self.store.glob("*"):
            record = path.read_bytes()
            content, key = record[64:], bytes.fromhex(path.name.removesuffix(".kv"))
            header = struct.pack(
                "<8sIIQQ32s", b"SLUICEKV", 1, 64, len(content), XXH3(content, len(content)), key
            )
            assert record[:64] == header, "the store is damaged"
        Subject.check_afterwards(self, call, expected)


def test_loading(tmp_path):
    assert "context 2048" in fail_in_turn(Probe(tmp_path, "load", WITH_TOOLS, threads="auto"))


@pytest.mark.parametrize("scenario", ["decode", "serve"])
def test_a_draft_model(tmp_path, scenario):
    more = FORGETFUL + f"[speculation]\nmodel-draft = {tiny_model(layers=1)}"
    fail_in_turn(Probe(tmp_path, scenario, {"messages": [QUESTION]}, more=more))


@pytest.mark.parametrize("template", REPLIES)
def test_a_request_with_tools(tmp_path, template):
    more = FORGETFUL + f"[chat]\nchat-template-file = {ROOT}/tests/e2e/templates/{template}.jinja"
    outcome = fail_in_turn(Probe(tmp_path, "request", WITH_TOOLS, *REPLIES[template], more=more))
    # Harmony's calls need control tokens that this vocabulary lacks.
    assert outcome.endswith("ends 2 cut 0") and (f" 2:{b'look'.hex()} 3:" in outcome or template == "harmony")


def test_a_request_with_a_schema(tmp_path):
    assert fail_in_turn(Probe(tmp_path, "request", {"messages": [QUESTION]}, SCHEMA)).endswith("ends 2 cut 0")


@pytest.mark.parametrize("restores", [False, True], ids=["saving", "restoring"])
def test_the_store(tmp_path, restores):
    fail_in_turn(StoringProbe(tmp_path, restores))
