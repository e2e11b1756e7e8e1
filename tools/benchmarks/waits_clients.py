"""The three ways in which waits.py reaches sluice: the command line, the library and HTTP."""

import ctypes as c
import http.client
import json
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from waits_inputs import Json

Settings = dict[str, object]  # by the names of the long flags
EVENT_TOKEN, EVENT_FAILED, TOOLS_REQUIRED = 1, 4, 2
servers: set[int] = set()


def cpu_seconds() -> float:
    """Of this process, the commands that have ended and the servers that run."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    running = sum(time.clock_gettime(~pid << 3 | 2) for pid in servers)  # as clock_getcpuclockid
    return time.process_time() + ended.ru_utime + ended.ru_stime + running


def command_line(build: Path, words: list[object], settings: Settings) -> list[str]:
    return [str(build / "sluice"), *map(str, words), *(f"--{k}={v}" for k, v in settings.items())]


def run(build: Path, words: list[object], settings: Settings) -> None:
    command = command_line(build, words, settings)
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.stderr)


def structure(**fields: Any) -> Any:
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


P = c.c_void_p
SIZE, INT, FLOAT = c.c_size_t, c.c_int32, c.c_float
Sampling = structure(
    temperature=FLOAT, top_k=INT, top_p=FLOAT, min_p=FLOAT, penalties=FLOAT * 3, last_n=INT, seed=c.c_int64
)
Request = structure(
    tokens=P, count=SIZE, starts=P, start_count=SIZE, most_tokens=INT, sampling=Sampling, biases=P,
    bias_count=SIZE, grammar=P, logprobs=INT, ignore_end=c.c_bool, no_reuse=c.c_bool,
)  # fmt: skip
Event = structure(
    kind=INT, token=INT, logprob=FLOAT, best=INT * 200, best_count=INT, reused=INT, computed=INT,
    times=c.c_double * 3,
)  # fmt: skip
TurnRequest = structure(variables=c.c_char_p, length=SIZE, choice=INT, name=P, one_call=c.c_bool, schema=P)
Turn = structure(tokens=P, count=SIZE, starts=P, start_count=SIZE, grammar=P, form=P)


class Library(ExitStack):
    """libsluice with one configuration. Objects are made on first use, and freed at the end of `with`."""

    def __init__(self, build: Path, settings: Settings) -> None:
        super().__init__()
        self.library, self.error = c.CDLL(str(build / "libsluice.so")), c.create_string_buffer(1024)
        self.config = self.own("config_new", "config_free")
        for name, value in settings.items():
            self.call("config_set", self.config, name.encode(), str(value).encode(), returns=c.c_bool)

    def function(self, name: str, returns: Any = None) -> Callable[..., Any]:
        found = self.library[f"sluice_{name}"]
        found.restype = returns
        return found

    def call(self, name: str, *arguments: object, returns: Any = P) -> P:
        result = self.function(name, returns)(*arguments, self.error)
        if not result:
            sys.exit(f"sluice_{name}: {self.error.value.decode()}")
        return P(result)

    def own(self, make: str, free: str, *arguments: object) -> P:
        made = self.call(make, *arguments)
        self.callback(self.function(free), made)
        return made

    @cached_property
    def model(self) -> P:
        return self.own("model_open", "model_close", self.config)

    @cached_property
    def vocab(self) -> P:
        return self.own("vocab_open", "vocab_close", self.config)

    @cached_property
    def chat(self) -> P:
        return self.own("chat_new", "chat_free", self.vocab, self.config)

    @cached_property
    def service(self) -> P:
        return self.own("service_new", "service_free", self.model, self.vocab, self.config)

    def load(self) -> None:
        self.function("engine_await_weights")(self.own("engine_new", "engine_free", self.model, self.config))

    def plan(self) -> None:
        self.own("plan_report", "free", self.model, self.config)

    def tokenize(self, text: bytes) -> None:
        tokens = P()
        results = c.byref(tokens), c.byref(SIZE())
        self.call("tokenize", self.vocab, text, SIZE(len(text)), 0, *results, returns=c.c_bool)
        self.function("free")(tokens)

    def turn(self, variables: bytes, must_call: bool) -> None:
        request = TurnRequest(variables, len(variables), TOOLS_REQUIRED if must_call else 0)
        turn = c.byref(Turn())
        self.call("chat_turn", self.chat, c.byref(request), turn, returns=c.c_bool)
        self.function("turn_free")(turn)

    def generate(self, prompt: list[int], count: int, schema: Json | None = None) -> tuple[int, int]:
        """Returns how many tokens were reused, and how many written."""
        tokens, text = (INT * len(prompt))(*prompt), json.dumps(schema).encode()
        request = Request(c.addressof(tokens), len(prompt), most_tokens=count, logprobs=-1, ignore_end=True)
        request.sampling = self.function("service_sampling", Sampling)(self.service)
        if schema:
            request.grammar = self.own("grammar_from_schema", "grammar_free", text, SIZE(len(text)))
        job = self.call("service_submit", self.service, c.byref(request))
        event, written, wait = Event(), 0, self.function("job_next")
        while event.kind <= EVENT_TOKEN:
            wait(job, c.c_double(10), c.byref(event), self.error)
            written += event.kind == EVENT_TOKEN
        self.function("job_close")(job)
        if event.kind == EVENT_FAILED:
            sys.exit(self.error.value.decode())
        return event.reused, written


Post = Callable[[str, bytes], bytes]


@contextmanager
def serving(build: Path, settings: Settings) -> Iterator[Post]:
    """Starts a server on a free port of loopback, and gives a function that posts to it."""

    def post(route: str, body: bytes) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", route, body)
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        if response.status != 200:
            sys.exit(f"{route}: {answer.decode()}")
        return answer

    command = command_line(build, ["serve", "--port", 0], settings)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        servers.add(server.pid)
        try:
            log = ""
            while not (found := re.search(r"listening on http://.*:(\d+)", log)):
                line = server.stderr.readline()
                log += line or sys.exit(log)
            port = int(found[1])
            yield post
        finally:
            servers.remove(server.pid)
            server.terminate()
            server.communicate()
