"""Whichever allocation or I/O call fails, a client gets an error or the right answer. The next is served."""

import http.client
import json
import re

import pytest
from faults import Refused, Subject, fail_in_turn
from serving import CHAT, COMPLETION, COMPLETIONS, MESSAGES, RESPONSES, Server, asking, saying

PARAMETERS = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
SPEECH = saying('<think>\nH\n</think>\n\nOk\n<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>')
TOOLS = {
    CHAT: {"type": "function", "function": {"name": "f", "parameters": PARAMETERS}},
    MESSAGES: {"name": "f", "input_schema": PARAMETERS},
    RESPONSES: {"type": "function", "name": "f", "parameters": PARAMETERS},
}
REQUESTS = {
    f"{route} {'streamed' if stream else 'whole'}": (route, asking(route, "Hi", stream=stream, **fields))
    for route, fields in [
        *[(route, SPEECH | {"tools": [tool]}) for route, tool in TOOLS.items()],
        (COMPLETIONS, {"max_tokens": 2, "logprobs": 1, "stop": ["no"], "logit_bias": {"65": 1}}),
        (COMPLETION, {"max_tokens": 2, "n_probs": 1, "json_schema": PARAMETERS}),
    ]
    for stream in [False, True]
}
REQUESTS |= {
    "/tokenize": ("/tokenize", {"content": "Hi", "with_pieces": True}),
    "/apply-template": ("/apply-template", asking(CHAT, "Hi")),
    "/v1/models": ("/v1/models", None),
    "/": ("/", None),
    "/plan": ("/plan", None),
    "/props": ("/props", None),
    "/detokenize": ("/detokenize", {"tokens": [72, 195]}),
}
# Ids, times, drafts, and how much of the prompt was known.
PASSING = re.compile(
    r'("(\w*id|created\w*|\w+_ms|\w+_second|\w*cache\w*|draft_n\w*|prompt_n|input_tokens)":)("[^"]*"|[-+.e\d]+)'
)


class Client(Subject):
    def __init__(self, folder, route, body):
        super().__init__(folder)
        self.route, self.body = route, body

    def start(self):
        # What a reply that broke off had computed would be kept, and look like a leak.
        self.server = Server(
            "--no-store",
            "--state-memory",
            "1K",
            "-a",
            "tiny",
            "--api-key",
            "k",
            env=self.env,
            headers={"x-api-key": "k"},
        )
        self.process = self.server.process

    def stop(self):
        assert self.server.stop() == 0, self.server.log[-3000:]

    def fetch(self):
        connection = None
        try:
            connection = self.server.send(self.route, self.body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (ConnectionError, http.client.IncompleteRead):
            raise Refused from None
        finally:
            if connection:
                connection.close()

    def play(self):
        status, text = self.fetch()
        assert status == 200 or status >= 500, f"it blames the client: {status} {text}"
        if status != 200:
            raise Refused(json.loads(text)["error"]["message"]) if text else Refused
        events = [json.loads(event) for event in re.findall(r"^data: (\{.*)$", text, re.MULTILINE)]
        if events and (error := events[-1].get("error") or events[-1].get("response", {}).get("error")):
            raise Refused(error["message"])
        return PASSING.sub(r"\1", text)


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request(tmp_path, name):
    fail_in_turn(Client(tmp_path, *REQUESTS[name]))
