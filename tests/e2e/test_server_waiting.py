"""What clients see while they wait, leave, or lose the server. A device hangs on demand."""

import contextlib
import http.client
import json
import signal
import time

import pytest
from harness import BUILD
from serving import (
    CHAT,
    COMPLETION,
    FORMS,
    MESSAGES,
    RESPONSES,
    ROUTES,
    Server,
    asking,
    eventually,
    read_events,
)


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def server(gate):
    flags = ["--plugin", BUILD / "tests/libtest-flaky.so", "-ngl", 99, "-np", 2, "-c", 1 << 16, "-ub", 64]
    with Server(*flags, env={"FLAKY_GATE": str(gate)}) as running:
        yield running
        gate.unlink(missing_ok=True)


def load(server):
    metrics = server.metrics()
    return metrics["requests_processing"] + metrics["requests_deferred"]


def test_heartbeats_and_health_while_the_engine_is_stuck(server, gate):
    bodies = {route: asking(route, "hi", cache_prompt=False) for route in ROUTES}
    expected = {route: server.reply(route, body)["text"] for route, body in bodies.items()}
    gate.touch()
    extra = {"stream": True, "stream_options": {"include_usage": True}}
    connections = {route: server.send(route, body | extra) for route, body in bodies.items()}
    streams = {route: read_events(connection.getresponse()) for route, connection in connections.items()}
    events = {route: [next(stream)] for route, stream in streams.items()}  # at once, though most are queued
    whole = server.send(CHAT, bodies[CHAT]).getresponse()
    assert whole.read(1) == b"\n" and server.call("/health")["status"] == "ok"
    eventually(lambda: time.sleep(1) or server.metrics()["stalled_seconds"] >= 30)
    assert "no progress" in server.refusal("/health", status=503)
    for route, stream in streams.items():
        events[route] += [next(stream) for _ in range(4)]  # so at least one in each 10 s
    gate.unlink()
    assert [event["choices"][0]["delta"] for event in events[CHAT][1:]] == [{}] * 4
    assert [event["type"] for event in events[RESPONSES][1:]] == ["response.in_progress"] * 4
    assert [event["type"] for event in events[MESSAGES][1:]] == ["ping", "message_delta"] * 2
    assert events[MESSAGES][2]["usage"] == {"output_tokens": 0}
    for route, (read, gather) in FORMS.items():
        assert read(gather([*events[route], *streams[route]]))["text"] == expected[route]
    assert FORMS[CHAT][0](json.load(whole))["text"] == expected[CHAT]
    assert server.call("/health") == {"status": "ok", "stalled_seconds": 0}


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_while_queued_or_prefilling_touches_nobody_else(server, gate, stream):
    body = asking(CHAT, "stay")
    expected = server.reply(CHAT, body)["text"]
    before = server.metrics()["prompt_tokens_total"]
    gate.touch()
    leavers = [
        server.send(COMPLETION, asking(COMPLETION, letter * 20_000, stream=stream)) for letter in "abc"
    ]
    eventually(lambda: load(server) == 3)
    stayer = server.send(CHAT, body)
    eventually(lambda: load(server) == 4)
    for connection in leavers:
        connection.close()
    eventually(lambda: server.metrics()["disconnects_total"] == 3)
    gate.unlink()
    assert json.load(stayer.getresponse())["choices"][0]["message"]["content"] == expected
    eventually(lambda: not load(server))
    assert server.metrics()["prompt_tokens_total"] - before < 1000


@pytest.mark.parametrize("stream", [False, True])
def test_leaving_stops_a_reply(server, stream):
    with contextlib.closing(
        server.send(CHAT, asking(CHAT, "a", max_tokens=-1, ignore_eos=True, stream=stream))
    ):
        eventually(lambda: server.metrics()["tokens_predicted_total"])
    eventually(lambda: not load(server))
    assert server.metrics()["tokens_predicted_total"] < 60_000
    eventually(lambda: "the client left" in server.log)


def test_a_retry_continues_a_cancelled_prompt(server):
    body = asking(COMPLETION, "abcdefg" * 1500)
    with contextlib.closing(server.send(COMPLETION, body)):
        eventually(lambda: server.metrics()["prompt_tokens_total"])
    eventually(lambda: not load(server))
    computed = server.metrics()["prompt_tokens_total"]
    assert server.call(COMPLETION, body)["timings"]["cache_n"] >= computed - 1 > 0


def test_a_failing_device_fails_requests_but_not_the_server(server, gate):
    gate.write_text("fail")
    for route in ROUTES:
        last = server.call(route, asking(route, "a", stream=True))[-1]
        assert last["type"] == ("response.failed" if route == RESPONSES else "error")
        assert "the cable fell out" in last.get("response", last)["error"]["message"]
    assert "the cable fell out" in server.refusal(CHAT, asking(CHAT, "a"), status=500)
    gate.write_text("")
    promised = server.send(CHAT, asking(CHAT, "a")).getresponse()
    gate.write_text("fail")
    with pytest.raises(http.client.IncompleteRead):
        promised.read()
    gate.unlink()
    assert server.reply(CHAT, asking(CHAT, "a"))["written"] == 8


def test_sigterm_tells_streams_and_waits_for_no_client(server):
    stream = read_events(server.send(CHAT, asking(CHAT, "a" * 60_000, stream=True)).getresponse())
    with server.connect() as idle, server.connect() as slow:
        slow.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        assert server.stop() == 0, server.log
        with contextlib.suppress(ConnectionResetError):  # if it had not been accepted yet
            assert not idle.recv(1)
    assert list(stream)[-1]["type"] == "error"


def test_sigterm_ends_a_server_whose_device_hangs(server, gate):
    gate.touch()
    with contextlib.closing(server.send(CHAT, asking(CHAT, "a"))):
        eventually(lambda: server.metrics()["stalled_seconds"] > 0.5)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 1 and "did not stop in time" in server.log
