"""A chat client waits for no token twice, whatever kind of state the model keeps."""

import random

import pytest
from serving import CHAT, TEMPLATE, Server, asking
from tiny_models import tiny_file


def turn(role, seed, length=200):
    return {"role": role, "content": "".join(random.Random(seed).choices("cdefg ", k=length)) + "."}


def counts(server, messages):
    """The prompt's tokens, and how many of them were computed."""
    reply = server.call(CHAT, {"messages": messages, "max_tokens": 4, "ignore_eos": True})
    return reply["usage"]["prompt_tokens"], reply["timings"]["prompt_n"]


@pytest.mark.parametrize("name", ["qwen3moe", "gpt-oss", "qwen3next"])
def test_appending_editing_a_title_and_a_restart(name, tmp_path):
    def start():
        return Server(
            "--chat-template-file", TEMPLATE, model=tiny_file(name), env={"XDG_CACHE_HOME": str(tmp_path)}
        )

    chat = [
        turn("user", 1, 500),
        turn("assistant", 2),
        turn("user", 3),
        turn("assistant", 4),
        turn("user", 5),
    ]
    with start() as server:
        first, _ = counts(server, chat[:1])
        second, computed = counts(server, chat[:3])
        assert computed <= second - first + 64
        server.call(CHAT, asking(CHAT, "A title, please."))
        third, computed = counts(server, chat)
        assert computed <= third - second + 64
        edited = [*chat[:2], turn("user", 6)]
        assert counts(server, edited)[1] <= 200 + 64
        assert "in message 2" in server.log
    with start() as server:
        assert counts(server, edited)[1] <= second / 100
