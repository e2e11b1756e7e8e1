"""A server in a process of its own, a tiny model for it, and each dialect's replies in one form."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import gguf
import numpy as np
from harness import BUILD, PATIENCE, eventually, workspace

TEMPLATE = Path(__file__).with_name("serving.jinja")
CONTROL = [
    f"<|{name}|>" for name in "im_start im_end fim_prefix fim_suffix fim_middle repo_name file_sep".split()
]
IM_START, IM_END = 257, 258
VOCABULARY = 257 + len(CONTROL)
CHAT, MESSAGES, RESPONSES = CONVERSING = "/v1/chat/completions", "/v1/messages", "/v1/responses"
COMPLETIONS, COMPLETION = RAW = "/v1/completions", "/completion"
ROUTES = CONVERSING + RAW


def byte_spellings():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = {byte: 256 + i for i, byte in enumerate(b for b in range(256) if b not in plain)}
    return [chr(moved.get(byte, byte)) for byte in range(256)]


@cache
def tiny_model(has_template=True, layers=2, experts=0):
    """Token N is byte N. Its weights are random, so it writes any bytes, and every earlier token matters."""
    path, width = Path(tempfile.mkdtemp(dir=workspace().name)) / "tiny.gguf", 64
    writer = gguf.GGUFWriter(path, "qwen3moe" if experts else "llama")
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
        writer.add_expert_feed_forward_length(width)
    writer.add_context_length(1 << 17)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(layers)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*byte_spellings(), "~~", *CONTROL])
    writer.add_token_merges(["~ ~"])
    writer.add_token_types([1] * 257 + [3] * len(CONTROL))
    writer.add_eos_token_id(IM_END)
    writer.add_add_bos_token(False)
    if has_template:
        writer.add_chat_template(TEMPLATE.read_text())
    rng = np.random.default_rng(1)

    def matrix(rows=width, gain=1.0):
        return rng.normal(0, gain / width**0.5, (rows, width)).astype(np.float32)

    output = matrix(VOCABULARY, 4)
    output[IM_START:] = 0  # so that it never ends a reply by itself
    tensors = {"token_embd": matrix(VOCABULARY, 4), "output": output, "output_norm": np.ones(width, "f")}
    for layer in range(layers):
        for name in "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split():
            tensors[f"blk.{layer}.{name}"] = matrix(gain=2 if name in ("attn_q", "attn_output") else 1)
        tensors |= {f"blk.{layer}.{name}_norm": np.ones(width, "f") for name in ["attn", "ffn"]}
        if experts:
            tensors |= {f"blk.{layer}.attn_{name}_norm": np.ones(width, "f") for name in "qk"}
            tensors[f"blk.{layer}.ffn_gate_inp"] = matrix(experts)
            for name in [f"blk.{layer}.ffn_{name}" for name in ["gate", "up", "down"]]:
                tensors[f"{name}_exps"] = np.stack(
                    [tensors.pop(name), *(matrix() for _ in range(experts - 1))]
                )
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def saying(text):
    """The fields that make any model write this text, and end."""
    return {"grammar": "root ::= " + json.dumps(text, ensure_ascii=False), "max_tokens": -1}


def asking(route, text, /, **fields):
    """A greedy request with one message of the user's, or with a raw prompt."""
    key = "prompt" if route in RAW else "input" if route == RESPONSES else "messages"
    value = [{"role": "user", "content": text}] if key == "messages" else text
    return {key: value, "temperature": 0, "max_tokens": 8, **fields}


def read_events(response):
    """Each event as it arrives. Decoding is strict, and an event's name must be its type."""
    name = None
    for line in response:
        key, _, value = line.decode().rstrip("\n").partition(": ")
        if key == "event":
            name = value
        elif key == "data" and value != "[DONE]":
            event = json.loads(value)
            assert event.get("type") == name
            name = None
            yield event


class Server:
    """Leaving the `with` block sends SIGTERM. It must then end well, so a sanitizer's report fails it."""

    program = [BUILD / "sluice", "serve"]

    def __init__(self, *flags, model=None, env=None, headers=None):
        self.folder = tempfile.TemporaryDirectory(prefix="sluice-server-")
        self.log_path, self.headers = Path(self.folder.name) / "log", headers or {}
        command = [*self.program, "-m", model or tiny_model(), "--port", 0, "-t", 1, "-c", 2048]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in [*command, *flags]],
                stdout=log,
                stderr=log,
                env={**os.environ, "XDG_CACHE_HOME": self.folder.name, **(env or {})},
            )
        eventually(lambda: "listening on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"listening on http://.*:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            assert self.stop() == 0, self.log[-6000:]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def send(self, path, body=None, headers=None, method=None):
        """Send a request, and return its connection. A body that is no dict goes as it is."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(
            method or ("GET" if body is None else "POST"), path, data, self.headers | (headers or {})
        )
        return connection

    def call(self, path, body=None, status=200, **options):
        """The answer as JSON, as a list of events or as text."""
        connection = self.send(path, body, **options)
        try:
            response = connection.getresponse()
            assert response.status == status, f"{response.status} {response.read()[:500]}"
            kind = response.getheader("Content-Type", "")
            if kind == "text/event-stream":
                return list(read_events(response))
            text = response.read().decode()
            return json.loads(text) if kind.startswith("application/json") else text
        finally:
            connection.close()

    def refusal(self, path, body=None, status=400, **options):
        return self.call(path, body, status, **options)["error"]["message"]

    def reply(self, route, body):
        """The reply's text, reasoning, calls, ending and counts, in the same form streamed and whole."""
        whole, gather = FORMS[route]
        if not body.get("stream"):
            return whole(self.call(route, body))
        return whole(gather(self.call(route, body | {"stream_options": {"include_usage": True}})))

    def prompt(self, body):
        return self.call("/apply-template", body)["prompt"]

    def metrics(self):
        rows = [line.split() for line in self.call("/metrics").splitlines() if not line.startswith("#")]
        return {name.split(":")[1]: float(value) for name, value in rows}


class Peer(Server):
    """llama-server, with the same model."""

    def __init__(self):
        self.program = [Path(os.environ["LLAMA_CPP_BIN"]) / "llama-server"]
        super().__init__("-c", 4096, "--no-warmup", "--offline")


def form(text, end, prompt, written, reasoning="", calls=(), **more):
    return dict(
        text=text, reasoning=reasoning, calls=list(calls), end=end, prompt=prompt, written=written, **more
    )


def read_choice(reply):
    choice, usage = reply["choices"][0], reply["usage"]
    message = choice.get("message", {"content": choice.get("text")})
    calls = [call["function"] for call in message.get("tool_calls", [])]
    return form(
        message["content"] or "",
        choice["finish_reason"],
        usage["prompt_tokens"],
        usage["completion_tokens"],
        message.get("reasoning_content", ""),
        [(call["name"], json.loads(call["arguments"])) for call in calls],
        logprobs=choice["logprobs"],
    )


def gather_choices(chunks):
    message, logprobs = {"content": "", "reasoning_content": "", "tool_calls": []}, {}
    assert len({chunk["id"] for chunk in chunks}) == 1 and chunks[-1]["choices"] == []
    *choices, last = [chunk["choices"][0] for chunk in chunks[:-1]]
    assert not any(choice["finish_reason"] for choice in choices)
    for choice in [*choices, last]:
        delta = choice.get("delta", {"content": choice.get("text")})
        for key in ["content", "reasoning_content"]:
            message[key] += delta.get(key) or ""
        for key, values in (choice["logprobs"] or {}).items():
            logprobs[key] = values if values is None else logprobs.get(key, []) + values
        for call in delta.get("tool_calls", []):
            if call["index"] == len(message["tool_calls"]):
                assert isinstance(call["id"], str) and call["function"]["name"]
                message["tool_calls"].append(call)
            else:
                message["tool_calls"][call["index"]]["function"]["arguments"] += call["function"]["arguments"]
    choice = {"message": message, "finish_reason": last["finish_reason"], "logprobs": logprobs or None}
    return chunks[-1] | {"choices": [choice]}


def read_message(reply):
    blocks, usage = reply["content"], reply["usage"]
    return form(
        "".join(block.get("text", "") for block in blocks),
        reply["stop_reason"],
        usage["input_tokens"] + usage["cache_read_input_tokens"],
        usage["output_tokens"],
        "".join(block.get("thinking", "") for block in blocks),
        [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
        types=[block["type"] for block in blocks],
        stop_sequence=reply["stop_sequence"],
    )


def gather_message(events):
    assert [events[0]["type"], events[-1]["type"]] == ["message_start", "message_stop"]
    message = events[0]["message"]
    for event in events:
        if event["type"] == "content_block_start":
            assert event["index"] == len(message["content"])
            message["content"].append(event["content_block"] | {"partial_json": ""})
        elif event["type"] == "content_block_delta":
            (key,) = event["delta"].keys() - {"type"}
            message["content"][event["index"]][key] += event["delta"][key]
        elif event["type"] == "content_block_stop":
            block = message["content"][event["index"]]
            block["input"] = json.loads(block["partial_json"] or "{}")
        elif event["type"] == "message_delta":
            message |= event["delta"] | {"usage": event["usage"]}
    return message


def item_text(item):
    return item["content"][0]["text"] if "content" in item else item.get("arguments", item.get("input"))


def read_response(reply):
    items = reply["output"]
    return form(
        "".join(item_text(item) for item in items if item["type"] == "message"),
        reply["status"],
        reply["usage"]["input_tokens"],
        reply["usage"]["output_tokens"],
        "".join(item_text(item) for item in items if item["type"] == "reasoning"),
        [(item["name"], json.loads(item["arguments"])) for item in items if item["type"] == "function_call"],
    )


def gather_response(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [events[0]["type"], events[-1]["type"]] == ["response.created", "response.completed"]
    response = events[-1]["response"]
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == response["output"]
    for item in done:
        deltas = [event.get("delta", "") for event in events if event.get("item_id") == item["id"]]
        assert "".join(deltas) == item_text(item)
    return response


def read_result(result):
    return form(
        result["content"],
        result["stop_type"],
        result["tokens_evaluated"],
        result["tokens_predicted"],
        logprobs=result.get("completion_probabilities"),
    )


def gather_result(events):
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]
    logprobs = [entry for event in events for entry in event.get("completion_probabilities", [])]
    content = "".join(event["content"] for event in events)
    return events[-1] | {"content": content, "completion_probabilities": logprobs or None}


FORMS = {
    CHAT: (read_choice, gather_choices),
    COMPLETIONS: (read_choice, gather_choices),
    MESSAGES: (read_message, gather_message),
    RESPONSES: (read_response, gather_response),
    COMPLETION: (read_result, gather_result),
}
