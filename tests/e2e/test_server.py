"""What each route takes and gives, on a tiny model that a grammar makes say whatever a test needs."""

import json
import math
import re

import pytest
from harness import refusal, sluice
from serving import (
    CHAT,
    COMPLETION,
    COMPLETIONS,
    CONVERSING,
    IM_END,
    IM_START,
    MESSAGES,
    RAW,
    RESPONSES,
    ROUTES,
    TEMPLATE,
    VOCABULARY,
    Peer,
    Server,
    asking,
    eventually,
    saying,
    tiny_model,
)

ENDED = {CHAT: "stop", COMPLETIONS: "stop", MESSAGES: "end_turn", RESPONSES: "completed", COMPLETION: "eos"}
CUT = {
    CHAT: "length",
    COMPLETIONS: "length",
    MESSAGES: "max_tokens",
    RESPONSES: "incomplete",
    COMPLETION: "limit",
}
CALLED = {CHAT: "tool_calls", MESSAGES: "tool_use", RESPONSES: "completed"}
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 524288}, "days": {"maximum": 2**64 - 1}},
}
WEATHER = {"name": "weather", "description": "The forecast."}
TOOLS = {
    CHAT: [{"type": "function", "function": WEATHER | {"parameters": SCHEMA}}],
    MESSAGES: [WEATHER | {"input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
    RESPONSES: [{"type": "function", "parameters": SCHEMA, **WEATHER}, {"type": "web_search"}],
}


@pytest.fixture(scope="module")
def server():
    with Server("--alias", "tiny") as running:
        yield running


@pytest.fixture(scope="module")
def peer():
    with Peer() as running:
        yield running


def both(server, route, body):
    """The reply, which must be the same streamed and whole."""
    body = body | {"cache_prompt": False}
    whole = server.reply(route, body)
    assert server.reply(route, body | {"stream": True}) == whole
    return whole


def call_text(name, arguments):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


@pytest.mark.parametrize("route", ROUTES)
def test_a_reply_ends_or_is_cut(server, route):
    text = 'é "世界" 😀\n\\'
    reply = both(server, route, asking(route, "hi", **saying(text)))
    assert (reply["text"], reply["end"], reply["written"]) == (text, ENDED[route], len(text.encode()) + 1)
    reply = both(server, route, asking(route, "hi", **saying("ab世界") | {"max_tokens": 6}))
    assert (reply["text"], reply["end"], reply["written"]) == ("ab世\ufffd", CUT[route], 6)


@pytest.mark.parametrize("route", ROUTES)
def test_any_bytes_give_valid_text(server, route):
    reply = both(server, route, asking(route, "hi", max_tokens=400, temperature=2, top_k=0, min_p=0, seed=5))
    assert "\ufffd" in reply["text"]
    assert both(server, route, asking(route, "hi", max_tokens=3, logit_bias={"0": 100}))["text"] == "\0\0\0"


@pytest.mark.parametrize("route", CONVERSING)
def test_reasoning_and_calls(server, route):
    calls = [("weather", {"days": 2, "city": 'Zürich "1"'}), ("weather", {})]
    text = "<think>\nHm.\n</think>\n\nLet me see.\n" + "\n".join(call_text(*call) for call in calls)
    reply = both(server, route, asking(route, "hi", tools=TOOLS[route], **saying(text)))
    assert (reply["reasoning"], reply["text"], reply["calls"]) == ("Hm.", "Let me see.", calls)
    assert reply["end"] == CALLED[route]
    broken = "<tool_call>\n{oops"
    reply = both(server, route, asking(route, "hi", tools=TOOLS[route], **saying(broken)))
    assert (reply["text"], reply["calls"], reply["end"]) == (broken, [], ENDED[route])


@pytest.mark.parametrize("route", CONVERSING)
def test_half_a_call_is_not_given_as_a_whole_one(server, route):
    said = saying(call_text("weather", {"city": "a" * 1200})) | {"max_tokens": 1150}
    assert both(server, route, asking(route, "hi", tools=TOOLS[route], **said))["end"] == CUT[route]


def test_the_dialects_give_the_same_prompt(server):
    """Each reuses the whole of the first one's tokens, and has no others."""
    arguments = {"city": "Oslo"}
    call = {"name": "weather", "arguments": json.dumps(arguments)}
    chat = [
        {"role": "developer", "content": "Be brief.\nBe kind."},
        {"role": "user", "content": [{"type": "text", "text": "Oslo?"}]},
        {
            "role": "assistant",
            "content": None,
            "reasoning": "Hm.",
            "tool_calls": [{"id": "c", "function": call}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "Snow"},
        {"role": "system", "content": "Later rule."},
        {"role": "user", "content": "Thanks"},
    ]
    prompt = server.prompt({"messages": chat, "tools": TOOLS[CHAT]})
    marks = [
        "The forecast.",
        "Be brief.\nBe kind.",
        "Oslo?",
        "Hm.",
        '{"city": "Oslo"}',
        "Snow",
        "Later",
        "Thanks",
    ]
    assert re.search(".*".join(map(re.escape, marks)), prompt, re.S)
    said = [
        {"type": "thinking", "thinking": "Hm.", "signature": "x"},
        {"type": "redacted_thinking", "data": "x"},
        {"type": "tool_use", "id": "c", "name": "weather", "input": arguments},
    ]
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "Snow"}]}
    system = ["x-anthropic-billing-header: cc_version=2; cch=1f;", "Be brief.", "Be kind."]
    messages = {
        "system": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in system],
        "messages": [
            chat[1],
            {"role": "assistant", "content": said},
            {"role": "user", "content": [result]},
            *chat[4:],
        ],
        "metadata": {"user_id": "u"},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Oslo?"}]},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "web_search_call", "status": "completed"},
        {"type": "function_call", "call_id": "c", **call},
        {"type": "function_call_output", "call_id": "c", "output": "Snow"},
        *chat[4:],
    ]

    def ask(route, body):
        return server.call(route, body | {"tools": TOOLS[route], "max_tokens": 1})["usage"]

    count = len(server.call("/tokenize", {"content": prompt})["tokens"])
    assert ask(CHAT, {"messages": chat})["prompt_tokens"] == count
    usage = ask(CHAT, {"messages": chat})
    assert (usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]) == (count, count - 1)
    usage = ask(MESSAGES, messages)
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, count - 1)
    usage = ask(RESPONSES, {"instructions": chat[0]["content"], "input": items})
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (count, count - 1)
    counted = server.call(MESSAGES + "/count_tokens?beta=true", messages | {"tools": TOOLS[MESSAGES]})
    assert counted == {"input_tokens": count}


def test_custom_and_namespace_tools(server):
    tools = [
        {"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: /x/"}},
        {"type": "namespace", "name": "sky", "description": "d", "tools": TOOLS[RESPONSES]},
    ]
    text = call_text("patch", {"input": "*** a\n"}) + "\n" + call_text("sky__weather", {"days": 1})
    body = asking(RESPONSES, "hi", tools=tools, **saying(text))
    assert both(server, RESPONSES, body)["calls"] == [("weather", {"days": 1})]
    first = server.call(RESPONSES, body)
    custom, function = first["output"]
    assert (custom["type"], custom["name"], custom["input"]) == ("custom_tool_call", "patch", "*** a\n")
    assert function["namespace"] == "sky" and function["call_id"] != custom["call_id"]
    results = [
        {"type": item["type"] + "_output", "call_id": item["call_id"], "output": "ok"}
        for item in first["output"]
    ]
    history = [{"role": "user", "content": "hi"}, *first["output"], *results]
    second = server.call(RESPONSES, {"input": history, "tools": tools, "max_output_tokens": 1})
    assert second["usage"]["input_tokens_details"]["cached_tokens"] >= first["usage"]["total_tokens"] - 1


@pytest.mark.parametrize(
    ("route", "choice"),
    [
        (CHAT, "required"),
        (CHAT, {"type": "function", "function": {"name": "weather"}}),
        (MESSAGES, {"type": "any"}),
        (MESSAGES, {"type": "tool", "name": "weather"}),
        (RESPONSES, {"type": "function", "name": "weather"}),
    ],
)
def test_a_call_can_be_required(server, route, choice):
    fields = {"chat_template_kwargs": {"enable_thinking": False}, "logit_bias": [["}", 60], [IM_END, 90]]}
    reply = both(
        server, route, asking(route, "hi", tools=TOOLS[route], tool_choice=choice, max_tokens=200, **fields)
    )
    assert reply["calls"] == [("weather", {})]


def test_an_answer_can_follow_a_schema(server):
    schema = {
        "type": "object",
        "properties": {"a": {"enum": ["x", "y"]}},
        "required": ["a"],
        "additionalProperties": False,
    }
    plain = {"type": "json_schema", "schema": schema}
    wrapped = {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}
    for route, fields in {
        CHAT: wrapped | {"reasoning_effort": "none"},
        MESSAGES: {"output_config": {"format": plain}, "thinking": {"type": "disabled"}},
        RESPONSES: {"text": {"format": plain}, "reasoning": {"effort": "none"}},
        COMPLETIONS: wrapped,
        COMPLETION: {"json_schema": schema},
    }.items():
        reply = both(server, route, asking(route, "hi", max_tokens=200, **fields))
        assert json.loads(reply["text"]) in [{"a": "x"}, {"a": "y"}]
    fields = {
        "response_format": {"type": "json_object"},
        "reasoning_effort": "none",
        "logit_bias": [["}", 60]],
    }
    assert json.loads(server.reply(CHAT, asking(CHAT, "hi", **fields))["text"]) == {}


def test_template_variables(tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{{ reasoning_effort }},{{ enable_thinking }},{{ own }},{{ messages[-1].content }}")
    with Server("--chat-template-file", template, "--chat-template-kwargs", '{"own": 1}', "-n", 3) as own:
        assert own.prompt(asking(CHAT, "a", reasoning_effort="high")) == "high,,1,a"
        variables = {"own": 2, "enable_thinking": False, "messages": []}
        assert own.prompt(asking(CHAT, "a", chat_template_kwargs=variables)) == ",False,2,a"
        assert own.reply(CHAT, asking(CHAT, "a", max_tokens=50))["written"] == 3


@pytest.mark.parametrize("route", ROUTES)
def test_stop_strings(server, route):
    key = "stop_sequences" if route == MESSAGES else "stop"
    reply = both(
        server, route, asking(route, "hi", **saying("one ENé two END three"), **{key: ["zz", "END"]})
    )
    assert reply["text"] == "one ENé two "
    assert reply["end"] == {MESSAGES: "stop_sequence", COMPLETION: "word"}.get(route, ENDED[route])
    assert reply.get("stop_sequence", "END") == "END"


def test_limits_on_the_reply(server):
    assert server.reply(CHAT, asking(CHAT, "a", max_tokens=None, max_completion_tokens=3))["written"] == 3
    assert server.reply(RESPONSES, asking(RESPONSES, "a", max_output_tokens=3.0))["written"] == 3
    for limit in [-1, 10**6, 10**30]:
        reply = server.reply(COMPLETION, asking(COMPLETION, "a" * 2040, max_tokens=limit))
        assert reply["end"] == "limit" and 8 <= reply["written"] <= 9
    biased = asking(COMPLETION, "a", logit_bias=[[IM_END, 100]])
    assert [server.reply(COMPLETION, biased | {"ignore_eos": flag})["written"] for flag in [False, True]] == [
        1,
        8,
    ]


def test_seeds(server):
    texts = [
        server.reply(CHAT, asking(CHAT, "a", temperature=1.5, max_tokens=30, seed=seed, cache_prompt=False))[
            "text"
        ]
        for seed in [1, 1, 2, -1, -1]
    ]
    assert texts[0] == texts[1] and len(set(texts)) == 4


def test_logprobs_are_the_models_own(server):
    plain = both(server, COMPLETION, asking(COMPLETION, "hello", n_probs=100))["logprobs"]
    best = plain[0]["top_logprobs"]
    assert len(plain) == 8 and plain[0]["id"] == best[0]["id"]
    assert 0.99 < sum(math.exp(entry["logprob"]) for entry in best) < 1.0001
    banned = asking(COMPLETION, "hello", n_probs=100, logit_bias=[[best[0]["id"], False]])
    first = both(server, COMPLETION, banned)["logprobs"][0]
    assert (first["top_logprobs"], first["id"], first["logprob"]) == (best, best[1]["id"], best[1]["logprob"])
    columns = both(server, COMPLETIONS, asking(COMPLETIONS, "hello", logprobs=1))["logprobs"]
    assert columns["token_logprobs"] == [entry["logprob"] for entry in plain]
    chat = both(server, CHAT, asking(CHAT, "a", logprobs=True, top_logprobs=3, **saying("é!")))["logprobs"][
        "content"
    ]
    assert [(entry["bytes"], len(entry["top_logprobs"])) for entry in chat] == [
        ([b], 3) for b in "é!".encode()
    ]


def test_timings_count_what_was_computed(server):
    def counts(prompt, **fields):
        timings = server.call(COMPLETION, asking(COMPLETION, prompt, **fields))["timings"]
        return timings["cache_n"], timings["prompt_n"], timings["predicted_n"]

    tokens = [200, *range(99)]
    assert counts(tokens, n_predict=0) == (0, 100, 0)
    assert counts([*tokens, "xyz"]) == (100, 3, 8)
    assert counts(tokens, cache_prompt=False) == (0, 100, 8)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_overflow_has_the_words_that_clients_know(server, route, stream):
    body = asking(route, "a" * 3000, stream=stream)
    if stream and route == RESPONSES:
        events = server.call(route, body)
        assert [events[0]["type"], events[-1]["type"]] == ["response.created", "response.failed"]
        error = events[-1]["response"]["error"]
    else:
        error = server.call(route, body, status=400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert error["message"] == (
        f"prompt is too long: {3000 if route in RAW else 3019} tokens > 2048 maximum. "
        "This model's maximum context length is 2048 tokens."
    )


def test_a_prompt_must_leave_room_for_one_token(server):
    assert server.reply(COMPLETION, asking(COMPLETION, "a" * 2047))["written"]
    assert "2048 tokens > 2047 maximum" in server.refusal(COMPLETION, asking(COMPLETION, "a" * 2048))


@pytest.mark.parametrize("route", ROUTES)
def test_what_clients_really_send(server, route):
    expected = server.reply(route, asking(route, "a\ufffd😀"))
    optional = (
        "stop stream seed top_p tools tool_choice response_format logprobs logit_bias n system text grammar"
    )
    body = asking(route, "a\ud83d😀", model="gpt-x", novel={"a": [1]}, **dict.fromkeys(optional.split()))
    assert server.reply(route, body) == expected
    data = b"\xef\xbb\xbf" + json.dumps(body).encode()
    chunked = server.call(route + "?beta=true", (data[at : at + 7] for at in range(0, len(data), 7)))
    assert chunked["model"] == "tiny"


def test_broken_arguments_and_images_do_not_end_a_conversation(server):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Os'}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}
    messages = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": [image]},
    ]
    assert "left out" in server.prompt({"messages": messages, "tools": TOOLS[CHAT]})
    assert "only text" in server.refusal(CHAT, {"messages": [{"role": "user", "content": [image]}]})


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        (CHAT, b"", "empty"),
        (CHAT, b"[]", "JSON object"),
        (CHAT, b'{"messages": "\xff"}', "not valid JSON"),
        (CHAT, b'{"a": "\\', "not valid JSON"),
        (CHAT, {}, "'messages' is missing"),
        (CHAT, {"messages": []}, "at least one message"),
        (CHAT, {"messages": [{"role": "bot", "content": "a"}]}, "'role'"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "content must be"),
        (CHAT, asking(CHAT, "a", n=2), "'n' must be 1"),
        (CHAT, asking(CHAT, "a", tool_choice="always"), "'tool_choice'"),
        (CHAT, asking(CHAT, "a", response_format={"type": "xml"}), "json_object"),
        (CHAT, asking(CHAT, "a", grammar="root ::= missing"), "'grammar'"),
        (RESPONSES, asking(RESPONSES, "a", previous_response_id="r"), "whole conversation"),
        (COMPLETIONS, {"prompt": ["a", "b"]}, "one prompt"),
        (COMPLETION, {"prompt": ""}, "empty"),
        (COMPLETION, {"prompt": [VOCABULARY]}, f"from 0 to {VOCABULARY - 1}"),
        ("/detokenize", {"tokens": [-1]}, "token id"),
    ],
)
def test_a_wrong_request_is_told_why(server, route, body, cause):
    assert cause in server.refusal(route, body)


def test_routes_that_describe(server):
    assert "no route" in server.refusal("/v1/embeddings", {}, status=404)
    assert "takes POST" in server.refusal(CHAT, status=405)
    (model,) = server.call("/v1/models")["data"]
    assert (model["id"], model["max_model_len"]) == ("tiny", 2048) and server.call(
        "/v1/models/any/name"
    ) == model
    props = server.call("/props")
    assert (props["default_generation_settings"]["n_ctx"], props["chat_template"]) == (
        2048,
        TEMPLATE.read_text(),
    )
    before = server.metrics()
    server.call(COMPLETION, asking(COMPLETION, "abc", cache_prompt=False))
    eventually(lambda: server.metrics()["tokens_predicted_total"] == before["tokens_predicted_total"] + 8)
    assert server.metrics()["prompt_tokens_total"] == before["prompt_tokens_total"] + 3
    assert re.fullmatch(
        r"(# HELP (\S+) .*\n# TYPE \2 (counter|gauge)\n\2 [\d.e+-]+\n)+", server.call("/metrics")
    )


def test_echo_and_suffix(server):
    assert both(server, COMPLETIONS, asking(COMPLETIONS, "ab", echo=True, **saying("c")))["text"] == "abc"
    infilled = server.call(
        "/infill", {"input_prefix": "a", "input_suffix": "b", "n_predict": 8, "temperature": 0}
    )
    assert server.reply(COMPLETIONS, asking(COMPLETIONS, "a", suffix="b"))["text"] == infilled["content"]


def test_a_model_without_a_template_still_completes():
    with Server(model=tiny_model(has_template=False)) as base:
        assert base.reply(COMPLETION, asking(COMPLETION, "a"))["written"] == 8
        assert "--chat-template-file" in base.refusal(CHAT, asking(CHAT, "a"))


def test_llama_servers_routes_agree_with_it(server, peer):
    files = [{"filename": "a.py", "text": "x = 1\n"}, {"text": "y"}]
    infill = {"input_prefix": "def f", "prompt": "(a", "input_suffix": "\n<|im_end|>", "input_extra": files}
    for route, body in [
        ("/tokenize", {"content": "é~~<|im_start|>", "with_pieces": True}),
        ("/tokenize", {"content": "<|im_start|>", "parse_special": False}),
        ("/detokenize", {"tokens": [IM_START, 195, 169, 256]}),
        ("/apply-template", asking(CHAT, "hi")),
    ]:
        assert server.call(route, body) == peer.call(route, body)
    # Greedy replies of a random model show that the prompts are the same.
    for route, body in [(COMPLETION, {"prompt": ["hello", 7]}), ("/infill", infill)]:
        body |= {
            "temperature": 0,
            "n_predict": 4,
            "n_probs": 3,
            "return_tokens": True,
            "grammar": "root ::= [a-z]+",
        }
        ours, theirs = server.call(route, body), peer.call(route, body)
        assert ours.keys() <= theirs.keys() and ours["timings"].keys() <= theirs["timings"].keys()
        for key in ["content", "tokens", "stop", "stop_type", "tokens_evaluated", "tokens_predicted"]:
            assert ours[key] == theirs[key], key
        for mine, other in zip(*(reply["completion_probabilities"] for reply in [ours, theirs]), strict=True):
            assert mine.keys() == other.keys()
            assert mine["top_logprobs"][0]["id"] == other["top_logprobs"][0]["id"]
            assert mine["logprob"] == pytest.approx(other["logprob"], abs=0.1)


def bench_rows(*flags):
    sizes = "--summary-tokens 1500 --story-tokens 30 --reply-tokens 6 --turns 3 --tool-tokens 100".split()
    rows = {
        row["test"]: row
        for row in json.loads(sluice("bench", "--agents", "-o", "json", *sizes, *flags).stdout)
    }
    assert [(name, row["n_requests"], row["n_gen"]) for name, row in rows.items()] == [
        ("summary cold", 1, 6),
        ("summary warm", 1, 6),
        ("story x1", 1, 30),
        ("short x1", 1, 6),
        ("short x3", 3, 18),
        ("agents x3", 9, 54),
    ]
    cold = rows["summary cold"]
    assert 1470 < cold["n_prompt"] < 1530 and cold["n_cached"] < 20
    assert rows["summary warm"]["n_cached"] >= cold["n_prompt"] - 1
    assert cold["prompt_ts"] == pytest.approx((cold["n_prompt"] - cold["n_cached"]) / cold["first_token_s"])
    assert all(0 < row["first_token_s"] <= row["total_s"] for row in rows.values())
    return rows


def test_bench_times_a_server_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rows = bench_rows("-m", tiny_model(), "-t", 1)
    assert rows["agents x3"]["n_cached"] > rows["agents x3"]["n_prompt"] / 2


def test_bench_times_llama_server(peer):
    bench_rows("--url", peer.url + "/v1/")


def test_bench_sends_a_key_and_reports_refusals():
    with Server("--api-key", "secret", "-c", 512) as own:
        assert "answered 401" in refusal("bench", "--agents", "--url", own.url)
        assert "prompt is too long" in refusal("bench", "--agents", "--url", own.url, "--api-key", "secret")
    assert "--agents" in refusal("bench", "--url", own.url, status=2)
