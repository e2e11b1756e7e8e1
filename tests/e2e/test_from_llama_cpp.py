"""Each flag on the page for llama.cpp's users is one of llama.cpp's, and fares as the page says."""

import functools
import re

import pytest
from harness import ROOT, llama_cpp, refusal, sluice

PAGE = (ROOT / "docs/from-llama-cpp.md").read_text()
PEERS = {"run": ["llama-cli", "llama-completion"], "serve": ["llama-server"]}


def examples(heading):
    """The command and the words of each example in the last column of a section's table."""
    section = PAGE.split(f"## Flags that {heading}\n")[1].split("\n## ")[0]
    for purpose, cell in re.findall(r"(?m)^\| (.*) \| (`.*) \|$", section):
        commands = ["run", "serve"] if "Both" in purpose else ["run" if "run`" in purpose else "serve"]
        yield from ((command, text) for command in commands for text in re.findall("`(.*?)`", cell))


ACCEPTED = [*examples("carry over"), *examples("are accepted and ignored")]
REFUSED = list(examples("are refused"))


def spellings(help_text):
    """For each flag in a --help, the ways to write it."""
    lines = re.findall(r"(?m)^ {0,2}((?:-[\w-]+, +)*-[\w-]+)", help_text)
    return [set(re.split(", +", line)) for line in lines]


@functools.cache
def theirs(command):
    return [names for peer in PEERS[command] for names in spellings(llama_cpp(peer, "--help").stdout)]


def test_the_examples_are_llama_cpps():
    assert len(ACCEPTED) > 40 and len(REFUSED) > 40
    unknown = [text for to, text in ACCEPTED + REFUSED if text.split()[0] not in set().union(*theirs(to))]
    assert unknown == []


@pytest.mark.parametrize(("command", "text"), ACCEPTED)
def test_an_accepted_flag_lets_the_command_go_on(command, text):
    prompt = ["-p", "Hello"] if command == "run" and not text.startswith("-f ") else []
    port = ["--port", 0] if command == "serve" else []
    message = refusal(command, *text.split(), *prompt, *port, "-m", "absent.gguf")
    assert re.search(r"(absent.gguf|prompt.txt): No such file", message)


@pytest.mark.parametrize(("command", "text"), REFUSED)
def test_a_refused_flag_gets_advice(command, text):
    message = refusal(command, *text.split(), status=2)
    assert text.split()[0] in message and "nearest" not in message


@pytest.mark.parametrize("command", PEERS)
def test_the_page_has_every_flag_that_both_know(command):
    ours = set().union(*spellings(sluice(command, "--help").stdout))
    named = set(re.findall(r"`(-[\w-]+)", PAGE)) | {"--help", "--verbose"}
    assert [names for names in theirs(command) if names & ours and not names & named] == []
