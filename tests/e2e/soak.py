"""Many clients at once, some of which leave, stall or send rubbish. For a long run:

SLUICE_BUILD=$PWD/build-tsan python tests/e2e/soak.py --seconds 600
"""

import argparse
import collections
import json
import os
import random
import re
import socket
import statistics
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import CHAT, COMPLETION, CONVERSING, MESSAGES, RAW, RESPONSES, ROUTES, Server, asking, eventually

CONTEXT = 1024  # far less than the conversations need together, so that they evict each other
# Batches of other sizes round differently, so a reply is compared only if its tokens win by this much.
MARGIN = 0.05
ODD_VALUES = [None, True, -1, 0.5, 2**63, 1e300, "", "x", "\0", [], [[]], [None], {}, {"type": "x"}, [{}]]
TOOL = {"name": "f", "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}}}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
# Requests that use most of each dialect, for spoil() to start from.
ELABORATE = {
    CHAT: {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "a"}], "name": "n"},
            {"role": "assistant", "content": None, "reasoning": "r", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "1", "content": "b"},
        ],
        "tools": [{"type": "function", "function": TOOL}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "logprobs": True,
        "top_logprobs": 2,
        "chat_template_kwargs": {"enable_thinking": False},
    },
    MESSAGES: {
        "system": [{"type": "text", "text": "s"}],
        "messages": [
            {"role": "user", "content": "a"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "b"}]},
        ],
        "tools": [{"name": "f", "input_schema": TOOL["parameters"]}],
        "tool_choice": {"type": "any"},
        "stop_sequences": ["q"],
    },
    RESPONSES: {
        "instructions": "s",
        "input": [
            {"role": "user", "content": "a"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "r"}]},
            {"type": "custom_tool_call", "call_id": "1", "name": "c", "input": "i"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": "b"},
        ],
        "tools": [
            {"type": "custom", "name": "c", "format": {"definition": "d"}},
            {"type": "namespace", "name": "n", "tools": [{"type": "function", **TOOL}]},
        ],
        "text": {"format": {"type": "json_schema", "schema": TOOL["parameters"]}},
    },
    "/v1/completions": {"prompt": [1, "a"], "echo": True, "logit_bias": {"5": 1}, "stop": "q", "seed": 1},
    COMPLETION: {"prompt": "a", "n_probs": 2, "logit_bias": [["a", False]], "grammar": "root ::= [a-z]+"},
    "/infill": {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"filename": "f", "text": "t"}]},
    "/tokenize": {"content": "é", "with_pieces": True},
    "/detokenize": {"tokens": [1, 200]},
}


def spoil(value, rng):
    """A copy in which one value, at any depth, is replaced by an odd one."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.2:
        return rng.choice(ODD_VALUES)
    copy = value.copy()
    key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[key] = spoil(copy[key], rng)
    return copy


def make_cases(server, rng, conversations):
    """Growing conversations, each turn with the reply that it gets alone and without the cache."""
    cases = []
    for _ in range(conversations):
        messages = []
        for _ in range(3):
            text = "".join(rng.choices("abcdefgh ", k=rng.randint(5, 120))) + "."
            messages = [*messages, {"role": "user", "content": text}]
            fields = {"temperature": 0, "max_tokens": rng.randint(4, 16)}
            alone = server.reply(
                CHAT,
                fields | {"messages": messages, "cache_prompt": False, "logprobs": True, "top_logprobs": 2},
            )
            pairs = [token["top_logprobs"] for token in alone["logprobs"]["content"]]
            if all(first["logprob"] - second["logprob"] > MARGIN for first, second in pairs):
                prompt = server.prompt({"messages": messages})
                raw = server.reply(COMPLETION, fields | {"prompt": prompt, "cache_prompt": False})
                cases.append((fields, messages, alone["text"], prompt, raw["text"]))
            messages = [*messages, {"role": "assistant", "content": "Yes."}]
    assert len({case[2] for case in cases}) == len(cases) >= conversations
    return cases


class Client:
    def __init__(self, server, cases, seed):
        self.server, self.cases, self.rng = server, cases, random.Random(seed)

    def pick(self):
        """A route, a request for it, and the text of its reply."""
        route = self.rng.choice(ROUTES)
        fields, messages, text, prompt, raw_text = self.rng.choice(self.cases)
        fields = fields | {"stream": self.rng.random() < 0.5}
        if route in RAW:
            return route, fields | {"prompt": prompt}, raw_text
        return route, fields | {"input" if route == RESPONSES else "messages": messages}, text

    @staticmethod
    def wire(route, data, length=None):
        head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        return f"{head}Content-Length: {length or len(data)}\r\n\r\n".encode() + data

    def exchange(self, pieces, pause=0.0):
        """Send raw bytes, and return the status and all of the answer."""
        with self.server.connect() as connection:
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(pause)
            answer = connection.makefile("rb").read()
        return int(answer.split()[1]) if answer else None, answer

    def ask(self):
        route, body, text = self.pick()
        assert self.server.reply(route, body)["text"] == text, (route, body)

    def leave(self):
        route, body, _ = self.pick()
        data = self.wire(route, json.dumps(body | {"max_tokens": 200}).encode())
        with self.server.connect() as connection:
            connection.sendall(data if self.rng.random() < 0.7 else data[: self.rng.randrange(len(data))])
            time.sleep(self.rng.choice([0, 0.001, 0.005, 0.02]))
            if self.rng.random() < 0.5:  # a reset, rather than an orderly end
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def dawdle(self):
        fields, _, _, prompt, text = self.rng.choice(self.cases)
        data = self.wire(COMPLETION, json.dumps(fields | {"prompt": prompt}).encode())
        step = len(data) // 8 + 1
        status, answer = self.exchange([data[at : at + step] for at in range(0, len(data), step)], pause=0.2)
        assert status == 200 and json.loads(re.search(rb"\{.*\}", answer, re.S)[0])["content"] == text

    def oversize(self):
        route, kind = self.rng.choice(CONVERSING), self.rng.random()
        if kind < 0.5:
            assert "prompt is too long" in self.server.refusal(route, asking(route, "a" * 3 * CONTEXT))
        elif kind < 0.98:
            assert self.exchange([self.wire(route, b"{", length=1 << 40)])[0] == 413
        else:
            self.server.call(route, (b" " * (1 << 20) for _ in range(33)), status=413)

    def garble(self):
        route = self.rng.choice(list(ELABORATE))
        body = {"max_tokens": 6, "stream": self.rng.random() < 0.5}
        spoilt = spoil(ELABORATE[route], self.rng)
        data = bytearray(json.dumps(body | spoilt if isinstance(spoilt, dict) else spoilt).encode())
        if self.rng.random() < 0.2:
            data[self.rng.randrange(len(data))] = self.rng.randrange(256)
        status, answer = self.exchange([self.wire(route, data)])
        assert status in (200, 400) and not re.search(rb"api_error|server_error", answer), (data, answer)

    def babble(self):
        line = self.rng.choice([b"", b"GET /", b"POST /completion HTTP/1.1\r\n"]) + self.rng.randbytes(20)
        with self.server.connect() as connection:
            connection.sendall(line + b"\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)
            assert not connection.recv(100).startswith(b"HTTP/1.1 5")

    def look(self):
        assert self.server.call("/health")["status"] == "ok"
        assert self.server.metrics()["context_tokens_held"] >= 0

    def run(self, end, pause):
        weights = {"ask": 8, "leave": 3, "garble": 4, "dawdle": 1, "oversize": 1, "babble": 1, "look": 1}
        done = collections.Counter()
        while True:
            time.sleep(self.rng.uniform(0, 2 * pause))
            if time.monotonic() > end:
                return done
            # Clients act on the same beats, so that the server meets bursts although it is mostly idle.
            time.sleep(-time.monotonic() % pause)
            (action,) = self.rng.choices(list(weights), list(weights.values()))
            getattr(self, action)()
            done[action] += 1


def resources(pid):
    """Resident MiB, open files and threads."""
    status = Path(f"/proc/{pid}/status").read_text()
    resident, threads = (int(re.search(rf"{name}:\s+(\d+)", status)[1]) for name in ["VmRSS", "Threads"])
    return resident / 1024, len(os.listdir(f"/proc/{pid}/fd")), threads


def soak(seconds, clients=64, pause=1.0, conversations=24, seed=0):
    """Fails on a wrong reply, a 5xx, a crash or something left behind. Returns the figures."""
    # A sanitizer's quarantine would otherwise look like a leak.
    env = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=4"}
    with Server("-c", CONTEXT, "--state-memory", "2M", "--store-size", "4M", env=env) as server:
        pid = server.process.pid
        cases = make_cases(server, random.Random(seed), conversations)
        idle, memory = resources(pid), []
        with ThreadPoolExecutor(clients) as pool:
            end = time.monotonic() + seconds
            runs = [
                pool.submit(Client(server, cases, (seed << 16) + i).run, end, pause) for i in range(clients)
            ]
            while time.monotonic() < end and server.process.poll() is None:
                memory.append(resources(pid)[0])
                time.sleep(seconds / 200)
            assert server.process.poll() is None, server.log[-6000:]
            done = sum((run.result() for run in runs), collections.Counter())
        eventually(
            lambda: not sum(server.metrics()[f"requests_{name}"] for name in ["processing", "deferred"])
        )
        eventually(lambda: resources(pid)[1] <= idle[1] and resources(pid)[2] <= idle[2])
        metrics, quarter = server.metrics(), len(memory) // 4
        ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return {
        **done,
        "disconnects noticed": metrics["disconnects_total"],
        "tokens reused": metrics["prompt_tokens_reused_total"],
        "MiB by quarter": [round(statistics.median(memory[i * quarter :][:quarter]), 1) for i in range(4)],
        "server's CPU seconds": sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--pause", type=float, default=1, help="mean seconds between one client's requests")
    parser.add_argument("--seed", type=int, default=0)
    print(json.dumps(soak(**vars(parser.parse_args())), indent=1))
