"""Details that HTTP, libmicrohttpd and the APIs' own descriptions ask for, and what the page needs."""

import contextlib
import gzip
import json

import pydantic
import pytest
from anthropic.types import RawMessageStreamEvent
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from serving import CHAT, COMPLETION, COMPLETIONS, IM_END, MESSAGES, RESPONSES, Peer, Server, asking, saying

CALL = '<tool_call>\n{"name": "late", "arguments": {}}\n</tool_call>'
RICH = saying(f"<think>\nHm.\n</think>\n\nLet me see.\n{CALL}")
NAMES, ANY = ["early", "late"], {"type": "object"}
TOOLS = {
    CHAT: [{"type": "function", "function": {"name": name}} for name in NAMES],
    MESSAGES: [{"name": name, "input_schema": ANY} for name in NAMES],
    RESPONSES: [{"type": "function", "name": name, "parameters": ANY, "strict": False} for name in NAMES],
}


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


def answer(server, path, body=None, **options):
    with contextlib.closing(server.send(path, body, **options)) as connection:
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


@pytest.mark.parametrize(
    ("route", "kind"),
    [(CHAT, ChatCompletionChunk), (MESSAGES, RawMessageStreamEvent), (RESPONSES, ResponseStreamEvent)],
    ids=["chat", "messages", "responses"],
)
def test_every_event_has_the_official_type(server, route, kind):
    adapter = pydantic.TypeAdapter(kind)
    for limit in [-1, 12]:
        body = asking(route, "hi", tools=TOOLS[route], stream=True, **RICH | {"max_tokens": limit})
        events = [event for event in server.call(route, body) if event.get("type") != "ping"]
        assert len([adapter.validate_python(event) for event in events]) > 4


def test_chat_has_the_members_that_are_null(server):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for route in [CHAT, COMPLETIONS]:
        *chunks, last = server.call(route, asking(route, "hi", **options))
        assert {chunk["usage"] for chunk in chunks} == {None} and last["usage"]["completion_tokens"] == 8
    assert server.call(CHAT, asking(CHAT, "hi"))["choices"][0]["message"]["refusal"] is None


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("route", [CHAT, RESPONSES])
def test_only_allowed_tools_are_called(server, route, name):
    subset = {"mode": "required", "tools": [TOOLS[route][NAMES.index(name)]]}
    choice = {"type": "allowed_tools"} | ({"allowed_tools": subset} if route == CHAT else subset)
    fields = {"chat_template_kwargs": {"enable_thinking": False}, "logit_bias": [["}", 60], [IM_END, 90]]}
    body = asking(route, "hi", tools=TOOLS[route], tool_choice=choice, max_tokens=200, **fields)
    assert server.reply(route, body)["calls"] == [(name, {})]


def test_a_response_repeats_its_settings(server):
    given = {"instructions": "Be brief.", "metadata": {"a": "b"}, "top_p": 0.5, "max_output_tokens": 3}
    response = server.call(RESPONSES, asking(RESPONSES, "hi", **given))
    assert {key: response[key] for key in given} == given and response["temperature"] == 0
    assert response["output"][0]["content"][0]["logprobs"] == []
    plain = server.call(RESPONSES, asking(RESPONSES, "hi"))
    assert (plain["instructions"], plain["metadata"], plain["text"]) == (
        None,
        {},
        {"format": {"type": "text"}},
    )


def test_thinking_is_signed_and_counted(server):
    events = server.call(MESSAGES, asking(MESSAGES, "hi", tools=TOOLS[MESSAGES], stream=True, **RICH))
    kinds = [event.get("delta", {}).get("type", event["type"]) for event in events]
    assert kinds[kinds.index("content_block_stop") - 1] == "signature_delta"
    usage = events[-2]["usage"]
    assert 0 < usage["output_tokens_details"]["thinking_tokens"] < usage["output_tokens"]


def test_a_full_context_is_not_called_max_tokens(server):
    for limit, reason in [(5, "max_tokens"), (500, "model_context_window_exceeded")]:
        assert server.reply(MESSAGES, asking(MESSAGES, "a" * 2020, max_tokens=limit))["end"] == reason


def test_the_list_of_models_has_its_cursors(server):
    models = server.call("/v1/models")
    assert models["first_id"] == models["last_id"] == models["data"][0]["id"]


def test_progress_and_timings_are_llama_servers(server):
    asked = {"stream": True, "return_progress": True, "timings_per_token": True, **saying("abc")}

    def news(running, route, text):
        events = running.call(route, asking(route, text, **asked))
        progress = [event["prompt_progress"] for event in events if "prompt_progress" in event]
        return progress, [event["timings"]["predicted_n"] for event in events if "timings" in event]

    with Peer() as peer:
        for route in [CHAT, COMPLETIONS, COMPLETION]:
            for text in [route[::-1] * 20, route[::-1] * 30]:
                (ours, counts), (theirs, _) = news(server, route, text), news(peer, route, text)
                assert ours[-1].keys() == theirs[-1].keys() and counts[:3] == [1, 2, 3]
                assert ours[-1]["processed"] == ours[-1]["total"] == theirs[-1]["processed"]
            assert ours[-1]["cache"] == theirs[-1]["cache"] >= 20 * len(route)
            plain = server.call(route, asking(route, "hi", stream=True))
            assert not any(event.keys() & {"prompt_progress", "timings"} for event in plain[:-1])


def test_a_wrong_method_is_told_the_right_one(server):
    assert answer(server, CHAT).getheader("Allow") == "POST"
    assert answer(server, "/props", {}).getheader("Allow") == "GET, HEAD"


@pytest.mark.parametrize(("method", "path", "status"), [("OPTIONS", CHAT, 204), ("GET", "/absent", 404)])
def test_a_request_without_a_body_keeps_its_connection(server, method, path, status):
    response = answer(server, path, method=method)
    assert (response.status, response.will_close) == (status, False)


@pytest.mark.parametrize("name", ["X-Long", "Cookie"])
def test_headers_may_fill_their_limit(server, name):
    body = asking(CHAT, "a", stream=True)
    assert server.call(CHAT, body, headers={name: "a=" + "b" * 65_000})[-1]["timings"]["predicted_n"] == 8


@pytest.mark.parametrize("name", ["Content-Encoding", "Transfer-Encoding"])
def test_a_compressed_body_is_refused_at_once(server, name):
    assert "compressed" in server.refusal(
        "/tokenize", gzip.compress(b"{}"), status=415, headers={name: "gzip"}
    )


def test_a_proxy_that_speaks_http_1_0_gets_the_whole_stream(server):
    body = json.dumps(asking(CHAT, "a", stream=True))
    with server.connect() as connection:
        connection.sendall(f"POST {CHAT} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        assert connection.makefile("rb").read().endswith(b"}\n\ndata: [DONE]\n\n")


def test_spaces_around_a_key_are_not_part_of_it():
    with Server("--api-key", "one , two") as own:
        for headers in [{"Authorization": "Bearer  one "}, {"x-api-key": "two\t"}]:
            own.call("/props", headers=headers)
        own.call("/props", status=401, headers={"x-api-key": " "})


def test_the_page_needs_no_key_and_can_be_left_out():
    with Server("--api-key", "k") as own:
        page = answer(own, "/")
        assert (page.status, page.getheader("Content-Type")) == (200, "text/html; charset=utf-8")
        assert page.text.rstrip().endswith("</html>")
        assert "default-src 'none'" in page.getheader("Content-Security-Policy")
        for path in ["/plan", "/v1/", "/page/", "/page/../plan", "/page/main.js/../../props"]:
            own.call(path, status=401)
        assert [device["name"] for device in own.call("/plan", headers={"x-api-key": "k"})["devices"]] == [
            "cpu"
        ]
    with Server("--no-webui") as own:
        own.call("/", status=404)
