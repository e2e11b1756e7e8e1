"""Each limit in docs/limits.md, by the number on that page: just past it, and where cheap just at it."""

import contextlib
import http.client
import json
import math
import re
import struct

import pytest
from capped import Capped, gguf_header
from harness import BUILD, ROOT
from mock_hub import REPO, Hub, entry, status
from replies import ask, ask_one, turn
from serving import CHAT, COMPLETION, asking, eventually, tiny_model
from templating import grown

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
ROWS = re.findall(r"^\| (.+?) \| ([\d,]+) ?(\w*) \|", (ROOT / "docs/limits.md").read_text(), re.M)
LIMITS = {what: int(number.replace(",", "")) * UNITS.get(unit, 1) for what, number, unit in ROWS}
CASES = []


def limit(what, message, attempt=None, at_too=True, mebibytes=256):
    """attempt(capped, n) asks for n and returns any error. Past the limit, that holds `message`, in which
    {n} is the limit; at the limit it does not. Without `at_too`, the message must give the limit."""
    assert at_too or "{" in message

    def add(function):
        CASES.append(pytest.param(what, message, function, at_too, mebibytes, id=what))
        return function

    return add(attempt) if attempt else add


limit("Keys in a GGUF file", "the limits are {n} and", lambda c, n: c.model({}, key_count=n))
limit("Tensors in a GGUF file", " and {n}", lambda c, n: c.model({}, tensor_count=n))
limit("The name of a key or tensor", "more than {n} bytes", lambda c, n: c.model({"a" * n: 1}))
limit("Shards of a GGUF model", "range 0 to {n}", lambda c, n: c.model({"split.count": n}))


@limit("Arrays within an array", "nested more than {n} deep")
def nested_arrays(c, n):
    value = (1, (1, 1))
    for _ in range(n):
        value = (1, value)
    return c.model({"a": value})


HEADS = dict.fromkeys(["num_attention_heads", "linear_num_key_heads", "linear_num_value_heads"], 1)
CONFIG = {"model_type": "qwen3_next", "num_hidden_layers": 4, "hidden_size": 32, "vocab_size": 32} | HEADS
CONFIG |= {"intermediate_size": 32, "num_experts": 64, "num_experts_per_tok": 1, "moe_intermediate_size": 32}


def convert(c, weights=b"", size=None, **settings):
    c.file("checkpoint/config.json", json.dumps(CONFIG | settings), settings.get("padded_to"))
    c.file("checkpoint/model.safetensors", weights, size)
    return c.command("convert", c.folder / "checkpoint", c.folder / "out.gguf", "-t", 1)


limit("A safetensors header", "the limit is {n}", lambda c, n: convert(c, struct.pack("<Q", n) + b"{", 8 + n))
limit("A checkpoint's JSON file", "limit of {n} bytes", lambda c, n: convert(c, padded_to=n), False, 64)

KEYS = {"block_count": 4, "context_length": 8, "embedding_length": 32, "feed_forward_length": 32}
KEYS |= {"attention.head_count": 1, "attention.key_length": 32, "attention.layer_norm_rms_epsilon": 0.1}
KEYS |= {"expert_count": 128, "expert_used_count": 1, "expert_feed_forward_length": 32}


def dimension(what, architecture, key, setting=None):
    def in_gguf(c, n):
        keys = {f"{architecture}.{name}": value for name, value in (KEYS | {key: n}).items()}
        return c.model({"general.architecture": architecture} | keys)

    limit(what, key + " is {past}, outside the range", in_gguf)
    if setting:
        limit(what, setting + " must be a number from 1 to {n}", lambda c, n: convert(c, **{setting: n}))


WIDTH = "The width of a model or a feed-forward block"
dimension("Layers", "llama", "block_count", "num_hidden_layers")
dimension(WIDTH, "llama", "embedding_length", "hidden_size")
dimension(WIDTH, "qwen3moe", "expert_feed_forward_length", "moe_intermediate_size")
dimension("Heads", "llama", "attention.head_count", "num_attention_heads")
dimension("The size of a head", "llama", "attention.key_length", "head_dim")
dimension("Experts in a layer", "qwen3moe", "expert_count", "num_experts")
dimension("Experts for each token", "qwen3moe", "expert_used_count")
dimension("Shared experts", "glm4moe", "expert_shared_count")
dimension("A sliding window", "gemma3", "attention.sliding_window")
dimension("Taps of a convolution", "qwen3next", "ssm.conv_kernel", "linear_conv_kernel_dim")

limit("Tokens in a vocabulary", "must have 1 to {n}", lambda c, n: c.vocabulary(tokens=(n, "")), False)
limit("Tokens in a vocabulary", "from 1 to {n}", lambda c, n: convert(c, vocab_size=n))
limit("Merges", "limit of {n} merges", lambda c, n: c.vocabulary(merges=(n, "")), False)
limit("A token", "limit of {n} bytes", lambda c, n: c.vocabulary(tokens=(1, "a" * n)))
limit(
    "A special token", "limit of {n} bytes", lambda c, n: c.vocabulary(tokens=(1, "a" * n), token_type=(1, 3))
)


@limit("A text to tokenize", "limit of {mib} MiB", at_too=False, mebibytes=64)
def long_text(c, n):
    return c.command("tokenize", "-m", tiny_model(), "-f", c.file("text", size=n))


def ini(c, text):
    return c.settings("--config", c.file("settings.ini", text))


def machine(c, *names):
    rates = "memory = 1GiB\nbandwidth = 9 GB/s\nproducts = 9 TOP/s\n"
    text = f"[device cpu]\n{rates}" + "".join(f"[device {name}]\n{rates}link = 9 GB/s\n" for name in names)
    return c.command("plan", "-m", tiny_model(), "--machine", c.file("machine.ini", text))


def bench(c, prompts):
    return c.command("bench", "-m", "absent.gguf", "-p", prompts)


limit("An INI file", "limit of {n} bytes", lambda c, n: ini(c, "\n" * n))
limit("Placement rules", "more than {n} placement", lambda c, n: ini(c, "[layers 0]\n" + "ffn = cpu\n" * n))
limit("Context, and a chunk of it", "to {n}", lambda c, n: c.settings("-c", n))
limit("Context, and a chunk of it", "to {n}", lambda c, n: c.settings("-ub", n))
limit("Sequences at once", "to {n}", lambda c, n: c.settings("-np", n))
limit("`--spec-draft-n-max`", "to {n}", lambda c, n: c.settings("--spec-draft-n-max", n))
limit("Threads", "to {n}", lambda c, n: c.settings("-t", n))
limit("Values in one of `bench`'s lists", "up to {n} numbers", lambda c, n: bench(c, ",".join("1" * n)))
limit("Tokens in one of `bench`'s tests", "from 0 to {n}", bench)
limit("GPUs in a plan", "up to {n} GPUs", lambda c, n: c.settings("-ts", ",".join("1" * n)))
limit(
    "Devices with settings",
    "more than {n} devices",
    lambda c, n: c.settings(*(f"--memory=g{i}=1G" for i in range(n))),
)
limit(
    "Devices of a described machine",
    "more than {n} devices",
    lambda c, n: machine(c, *(f"g{i}" for i in range(n - 1))),
)
limit("The name of a device", "{n} letters at most", lambda c, n: machine(c, "x" * n))


@limit("Devices of one plugin", "more than {n} devices", at_too=False)
def endless_plugin(c, _):
    return c.command("devices", "--plugin", BUILD / "tests/libtest-misfit.so", env={"MISFIT": "endless"})


def endless(what, message, sources, mebibytes=256):
    for source in sources:
        limit(what, message, lambda c, _, source=source: c.template(source), False, mebibytes)


limit("A template", "limit of {n} bytes", lambda c, n: c.template("{#".ljust(n - 3) + "#}"))
limit("Items in a `range`", "{n} items", lambda c, n: c.template(f"{{{{ range({n}) | length }}}}"))
limit("A width in a format", "is over {n}", lambda c, n: c.template(f"{{{{ ('%{n}d' % 1) | length }}}}"))
limit(
    "The text of `strftime_now`",
    "than {n} bytes",
    lambda c, n: c.template(f"{{{{ strftime_now('a' * {n})[0] }}}}"),
)
endless(
    "Nesting in a template",
    "limit of {n} levels",
    [
        "{{ " + "(" * 100000,
        "{{ " + "-" * 100000,
        "{{ " + "not " * 100000,
        "{% set " + "(" * 100000,
        "{% for a in b %}" * 10000,
        "{% if a %}" + "{% elif a %}" * 10000,
        "{{ a" + " + a" * 10000 + " }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        grown(0, "ns", 1) + "{{ ns }}",
        grown(0, "[ns.x]", 5000) + "{{ ns.x | tojson }}",
        grown(0, "[ns.x]", 5000) + "{{ ns.x == ns.x }}",
        grown(0, "(ns.x,)", 5000) + "{{ {ns.x: 1} }}",
        grown("[1]", "ns.x | select", 5000) + "{{ ns.x | list }}",
    ],
)
endless(
    "Steps in one rendering",
    "limit of {n} steps",
    [
        "{% for a in range(99999) %}" * 2 + "{% endfor %}" * 2,
        "{% set s = 'a' * 9999999 %}" + grown(0, "'b' in s", 99999),
    ],
)
endless(
    "A rendering's output, or any string or list",
    "limit of {mib} MiB for the output",
    [
        "{{ 'a' * 10 ** 18 }}",
        grown("[1]", "ns.x + ns.x", 99),
        "{% set s = 'a' * 999999 %}{% for a in range(99) %}{{ s }}{% endfor %}",
    ],
    mebibytes=1200,
)
endless(
    "Memory for one rendering",
    "limit of {mib} MiB of memory",
    ["{% set s = 'a' * 999999 %}" + grown(0, "s[1:-1] + 'b'", 9999)],
    mebibytes=1200,
)


def gbnf(c, body):
    return c.completion(grammar="root ::= " + body)


limit("GBNF text", "limit of {mib} MiB", lambda c, n: c.completion(grammar='root ::= "a"'.ljust(n)))
limit("The name of a rule", "limit of {n} bytes", lambda c, n: gbnf(c, "a" * n))
limit("Nested groups", "limit of {n} deep", lambda c, n: gbnf(c, "(" * n + '"a"' + ")" * n))
SYMBOLS = "Symbols in a grammar, where a repeat of any count is one"
limit(SYMBOLS, "limit of {n} symbols", lambda c, _: gbnf(c, "." * 200000), False, 512)


@limit("Matcher steps for one token", "too many ways here (over {n} steps", at_too=False, mebibytes=1024)
def hopeless_ambiguity(c, _):
    rules = "".join(f'r{n} ::= "a" r{n}? r{(n + 1) % 3000}? r{n * 7 % 3000}? "b"?\n' for n in range(3000))
    grammar = f"root ::= ({' | '.join(f'r{n}' for n in range(3000))})*\n{rules}"
    body = asking(COMPLETION, "a", grammar=grammar, max_tokens=2000, logit_bias=[[97, 100]], stream=True)
    with c.server() as server:
        return server.call(COMPLETION, body)[-1]["error"]["message"]


@limit("A token within a grammar", "not taken")
def long_token(c, n):
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": (1, "a" * n), "merges": (0, "a a")}
    path = c.file("vocabulary.gguf", gguf_header({f"tokenizer.ggml.{k}": v for k, v in keys.items()}))
    [answer] = ask([{"gbnf": 'root ::= "a"*', "follow": [[0]]}], model=path)
    return "" if answer["follow"][0]["taken"] else "not taken"


def enforces_a(c, schema):
    """The schema allows only "a", and the model would rather write "b"."""
    biases = [[ord('"'), 100], [ord("b"), 200]]
    with c.server() as server:
        reply = server.reply(COMPLETION, asking(COMPLETION, "a", json_schema=schema, logit_bias=biases))
    return "" if reply["text"] == '"a"' else "not enforced"


def pattern(c, text):
    return enforces_a(c, {"type": "string", "pattern": text})


limit("A `pattern`", "not enforced", lambda c, n: pattern(c, "^a{" + "1".zfill(n - 5) + "}$"))
limit("Nested groups", "not enforced", lambda c, n: pattern(c, "^" + "(" * n + "a" + ")" * n + "$"))


@limit("Schemas that apply to one value", "not enforced")
def conjuncts(c, n):
    return enforces_a(c, {"allOf": [{"type": "string"}] * (n - 2) + [{"const": "a"}]})


@limit("A key in a `$ref`", "not enforced")
def long_reference(c, n):
    return enforces_a(c, {"$ref": "#/" + "k" * n, "k" * n: {"const": "a"}})


def parsed_call(name, arguments):
    reply = f'<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>'
    [parsed] = ask_one("hermes", turn=turn(tools=[{"function": {"name": name}}]), replies=[reply])["replies"]
    pieces = "".join(text for kind, text, _ in parsed["pieces"] if kind == "arguments")
    return "" if pieces == arguments else "no such call"


limit("The name of a tool", "no such call", lambda _, n: parsed_call("f" * n, "{}"))
limit("Nesting in arguments", "no such call", lambda _, n: parsed_call("f", '{"a":' * n + "1" + "}" * n))


def padded(size):
    return b'{"content": "a"}'.ljust(size)


limit("A body", "limit of {mib} MiB", lambda c, n: c.post("/tokenize", padded(n), 413))
limit("A body", "limit of {mib} MiB", lambda c, n: c.post("/tokenize", iter([padded(n)]), 413))
limit("JSON values in a body", "{n} values", lambda c, n: c.post("/tokenize", {"a": [0] * (n - 1)}, 413))
limit("Stop strings", "at most {n} strings", lambda c, n: c.completion(stop=["a"] * n))
limit("A stop string", "up to {n} bytes", lambda c, n: c.completion(stop="a" * n))
limit("Tokens in `logit_bias`", "limit of {n} tokens", lambda c, n: c.completion(logit_bias=[["a" * n, 1]]))
limit("Log-probabilities for each place", "to {n}", lambda c, n: c.completion(n_probs=n))


@limit("A body", "limit of {mib} MiB", at_too=False)
def declared_body(c, _):
    with c.server() as server:
        return server.refusal("/tokenize", b"", status=413, headers={"Content-Length": str(1 << 50)})


@limit("Nesting in a body", "limit of {n} levels")
def nested_body(c, n):
    return c.post("/tokenize", b'{"a": ' + b"[" * (n - 1) + b"]" * (n - 1) + b', "b": "' + b"[" * 500 + b'"}')


@limit("Headers", "limit of {kib} KiB")
def long_headers(c, n):
    head = b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: ".ljust(n - 4, b"a") + b"\r\n\r\n"
    with c.server() as server, server.connect() as connection:
        connection.sendall(head)
        code, text = answer_on(connection)
    assert code in (200, 431)
    return text


THREAD_STACKS = 5000  # MiB of address space, of which a thread uses little


@limit("Requests queued or running", "queue is full", mebibytes=THREAD_STACKS)
def busy_server(c, n):
    gate = c.folder / "gate"
    flags = ["--plugin", BUILD / "tests/libtest-flaky.so", "-ngl", 99, "-np", 2]
    with c.server(*flags, env={"FLAKY_GATE": str(gate)}) as server:

        def load():
            metrics = server.metrics()
            return metrics["requests_processing"] + metrics["requests_deferred"]

        gate.touch()
        waiting = [server.send(COMPLETION, asking(COMPLETION, "a", max_tokens=1)) for _ in range(n - 1)]
        eventually(lambda: load() == n - 1)
        last = server.send(CHAT, asking(CHAT, "a", stream=True)).getresponse()
        server.call("/tokenize", {"content": "a"})
        gate.unlink()
        assert all(json.load(connection.getresponse())["tokens_predicted"] == 1 for connection in waiting)
        if last.status == 200:
            return ""
        message = json.load(last)["error"]["message"]
    assert last.status == 429 and last.getheader("Retry-After")
    assert "too long" not in message and "context" not in message
    return message


@limit("Connections", "closed", mebibytes=THREAD_STACKS)
def many_connections(c, n):
    def is_served(connection):
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return connection.recv(12) == b"HTTP/1.1 200"

    def serves_another():
        with server.connect() as connection:
            return is_served(connection)

    with c.server() as server:
        with contextlib.ExitStack() as held:
            assert all(is_served(held.enter_context(server.connect())) for _ in range(n - 1))
            outcome = "" if serves_another() else "closed"
        eventually(serves_another)
    return outcome


@limit(
    "All bodies together, at 128 more bytes for each JSON value", "{mib} MiB", at_too=False, mebibytes=1500
)
def many_bodies(c, n):
    size = LIMITS["A body"]
    head = f"POST /tokenize HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n".encode()
    with c.server() as server:
        with contextlib.ExitStack() as held:
            connections = [held.enter_context(server.connect()) for _ in range(n // size + 2)]
            for connection in connections:
                connection.sendall(head + b"{".ljust(size - 1))
            server.call("/health")
            # The newest go first, so that most bodies are dropped without being parsed.
            answers = [
                connection.sendall(b"}") or answer_on(connection) for connection in connections[:-4:-1]
            ]
        eventually(lambda: server.send("/tokenize", b"{}".ljust(size)).getresponse().status == 200)
    return "".join(text for code, text in answers if code == 429)


def answer_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read().decode()


FILE = "model-Q4_K_M.gguf"
LONG_PATH = ("a" * 200 + "/") * 9 + FILE


def download(c, source=REPO, token="", **state):
    """From a mock hub, into a new cache. What arrives is no model, so that is the error if all goes well."""
    hub = Hub()
    vars(hub).update({"files": {FILE: b"text"}} | state)
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(c.folder / f"hf{hub.server_port}")}
    try:
        return c.command(
            "plan", "-m", f"hf:{source}", env=env | {"HF_TOKEN_PATH": str(c.file("token", token))}
        )
    finally:
        hub.stop()


def redirect(handler, _):
    handler.answer(302, Location=handler.path)


def listing(c, **fields):
    return download(c, tree=[entry("README.md", b"") | fields, entry(FILE, b"text")])


limit("The name of an owner or a repository", "up to {n}", lambda c, n: download(c, "a" * n + "/repo"))
limit("A path in a repository", "neither a GGUF", lambda c, n: download(c, files={LONG_PATH[-n:]: b"text"}))
limit("A file", "no valid size", lambda c, n: listing(c, size=n))
limit(
    "Pages in a list of files",
    "{n} pages",
    lambda c, n: download(c, files=dict.fromkeys(map(str, range(n)), b""), page_size=1),
)
limit("An answer of the hub's API", "limit of {mib} MiB", lambda c, n: listing(c, note="a" * n), False)
limit("Redirects", "({n}) redirects", lambda c, n: download(c, faults=[redirect] * n))
limit("Tries in a row that gain nothing", "503", lambda c, n: download(c, faults=[status(503)] * (n - 1)))
limit("The file that holds a token", "limit of {n} bytes", lambda c, n: download(c, token="a".ljust(n)))

DECLARED = {
    "Symbols for a request's schemas": ("core/text/grammar/json_text.c", "ROOMY_ELEMENTS = 1 << {bits} "),
    "Steps in compiling them": ("core/text/grammar/json_text.c", "MAX_STEPS = {n},"),
    "Silence on a connection, or the time for a body to arrive": (
        "tools/server/shared.h",
        "IDLE_SECONDS = {n},",
    ),
    "A wait that the hub asks for": ("core/source/download.c", "MAX_WAIT_SECONDS = {n} "),
    "The store, unless `--store-size` is given": ("core/state/store.c", "LARGEST_DEFAULT ({gib} * GIB)"),
    "Host memory, unless `--state-memory` is given": ("core/state/archive.c", "_BUDGET ({gib} * GIB)"),
    "Pages and checkpoints in host memory": ("core/state/shelf.c", "MOST_RECORDS = {n} "),
}


def filled(text, n):
    return text.format(n=n, past=n + 1, kib=n >> 10, mib=n >> 20, gib=n >> 30, bits=f"{math.log2(n):g}")


@pytest.mark.parametrize(("what", "message", "attempt", "at_too", "mebibytes"), CASES)
def test_just_past(tmp_path, what, message, attempt, at_too, mebibytes):
    capped, n = Capped(tmp_path, mebibytes), LIMITS[what]
    assert re.search(re.escape(filled(message, n)) + r"(?!\d)", attempt(capped, n + 1))
    if at_too:
        assert filled(message, n) not in attempt(capped, n)


@pytest.mark.parametrize("what", DECLARED)
def test_what_takes_too_long_to_reach_is_declared_so(what):
    path, declaration = DECLARED[what]
    assert filled(declaration, LIMITS[what]) in (ROOT / path).read_text()


def test_every_row_is_tried():
    assert len(ROWS) == len(LIMITS) and set(LIMITS) == {case.values[0] for case in CASES} | set(DECLARED)
