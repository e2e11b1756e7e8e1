"""The official openai and anthropic packages, with a trained model. Both check the replies' types."""

import json

import anthropic
import openai
import pydantic
import pytest
from harness import TRAINED, sluice, trained_folder
from serving import Server

KEY = "k-1"
QUESTION = [{"role": "user", "content": "Capital of France?"}]
ERRAND = [{"role": "user", "content": "What is the weather in Paris?"}]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["London", "Paris"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"name": "get_weather", "description": "The weather in a city."}
RESULT = "It is snowing in Paris, at -7 degrees."
GREEDY = {"model": "any", "extra_body": {"temperature": 0, "max_tokens": 60, "stop": "."}}

streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tmp_path_factory.mktemp("trained") / "model.gguf"
    sluice("convert", trained_folder(), model, "--type", "Q8_0")
    with Server("--api-key", KEY, "--alias", TRAINED, model=model) as running:
        yield running


def connect(package, client, url, key=KEY):
    direct = package.DefaultHttpxClient(trust_env=False)
    return client(
        base_url=url, api_key=key, max_retries=0, http_client=direct, _strict_response_validation=True
    )


@pytest.fixture
def open_ai(server):
    return connect(openai, openai.OpenAI, server.url + "/v1")


@pytest.fixture
def claude(server):
    return connect(anthropic, anthropic.Anthropic, server.url)


def uses_result(text):
    return "snow" in text.lower() or "-7" in text


@streamed_or_not
def test_chat_completions(open_ai, stream):
    def ask(messages, **fields):
        if not stream:
            return open_ai.chat.completions.create(messages=messages, **GREEDY, **fields)
        fields |= {"stream_options": {"include_usage": True}}
        with open_ai.chat.completions.stream(messages=messages, **GREEDY, **fields) as events:
            return events.get_final_completion()

    assert "Paris" in ask(QUESTION, logprobs=True, top_logprobs=2).choices[0].message.content
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA, "strict": True}}]
    first = ask(ERRAND, tools=tools, tool_choice="required", parallel_tool_calls=False)
    (call,) = first.choices[0].message.tool_calls
    assert first.choices[0].finish_reason == "tool_calls"
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})
    result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
    second = ask([*ERRAND, first.choices[0].message, result], tools=tools, tool_choice="none")
    assert uses_result(second.choices[0].message.content)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


@streamed_or_not
def test_responses(open_ai, stream):
    def ask(items, **fields):
        if not stream:
            return open_ai.responses.create(input=items, **GREEDY, **fields)
        with open_ai.responses.stream(input=items, **GREEDY, **fields) as events:
            return events.get_final_response()

    assert "Paris" in ask(QUESTION).output_text
    tools = [{"type": "function", "parameters": SCHEMA, "strict": True, **TOOL}]
    (call,) = ask(ERRAND, tools=tools, tool_choice="required", parallel_tool_calls=False).output
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}
    assert uses_result(ask([*ERRAND, call, result], tools=tools, tool_choice="none").output_text)


@streamed_or_not
def test_messages(claude, stream):
    def ask(messages, **fields):
        if not stream:
            return claude.messages.create(messages=messages, max_tokens=60, **GREEDY, **fields)
        with claude.messages.stream(messages=messages, max_tokens=60, **GREEDY, **fields) as events:
            return events.get_final_message()

    answer = ask(QUESTION)
    assert "Paris" in answer.content[0].text and answer.stop_sequence == "."
    counted = claude.messages.count_tokens(model="any", messages=QUESTION).input_tokens
    assert counted == answer.usage.input_tokens + answer.usage.cache_read_input_tokens
    tools = [TOOL | {"input_schema": SCHEMA}]
    first = ask(ERRAND, tools=tools, tool_choice={"type": "any", "disable_parallel_tool_use": True})
    (call,) = first.content
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "get_weather", {"city": "Paris"})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT}]}
    history = [*ERRAND, {"role": "assistant", "content": first.content}, result]
    assert uses_result(ask(history, tools=tools, tool_choice={"type": "none"}).content[0].text)


@pytest.mark.filterwarnings("ignore:deprecated")  # the route of completions
def test_completions_models_and_parsing(open_ai, claude):
    class Answer(pydantic.BaseModel):
        capital: str

    request = {"model": "any", "prompt": "The capital of France is", "max_tokens": 4, "temperature": 0}
    whole = open_ai.completions.create(**request, logprobs=2).choices[0]
    assert "Paris" in whole.text and "".join(whole.logprobs.tokens) == whole.text
    assert (
        [model.id for model in open_ai.models.list()]
        == [model.id for model in claude.models.list()]
        == [TRAINED]
    )
    parsed = open_ai.chat.completions.parse(messages=QUESTION, response_format=Answer, **GREEDY)
    assert "Paris" in parsed.choices[0].message.parsed.capital


def test_a_converted_model_keeps_the_name_that_the_user_knows(tmp_path):
    folder, cache = (
        trained_folder(),
        {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": str(trained_folder().parents[3])},
    )
    for given, name in [(f"{folder}/", folder.name), (f"hf:{TRAINED}", TRAINED)]:
        with Server(model=given, env=cache) as own:
            assert own.call("/v1/models")["data"][0]["id"] == name


def test_errors_become_the_packages_own(server, open_ai, claude):
    long = [{"role": "user", "content": "word " * 3000}]
    with pytest.raises(openai.BadRequestError) as refused:
        open_ai.chat.completions.create(model="any", messages=long)
    assert refused.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude.messages.create(model="any", messages=long, max_tokens=1)
    with pytest.raises(anthropic.AuthenticationError):
        connect(anthropic, anthropic.Anthropic, server.url, "wrong").models.list()
