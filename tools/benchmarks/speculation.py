#!/usr/bin/env python3
"""Time replies with and without drafts, through two servers in turn, and print a Markdown table.

speculation.py MODEL.gguf -- -t 2               a trained model: edits of a given file, and free prose
speculation.py MODEL.gguf -- -md DRAFT.gguf     the same with a draft model
speculation.py --random MODEL.gguf              one from `sluice synth`: texts that mislead the drafts
"""

import argparse
import calendar
import colorsys
import inspect
import json
import random
import re
import statistics
import string
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import BUILT_SLUICE

Request = dict[str, Any]
NOTICE = """\
The library on Mill Street will be closed from Monday the 3rd until Friday the 14th of March while \
the roof is repaired. Books that are due in those two weeks may be returned to the box outside the \
town hall, and no fines will be charged. The reading group will meet in the school's music room at \
the usual time. Members who have reserved a title can collect it from the Mill Street post office, \
which is open every morning except Sunday. We are sorry for the trouble, and look forward to seeing \
you again in a warmer and drier library."""
# In a vocabulary of `sluice synth` each of these is a token, and part of no other.
SYMBOLS = string.ascii_uppercase + string.digits + "!#$%&()*+,-./:;=?@[]^_{}~"


def asking(text: str) -> Request:
    return {"messages": [{"role": "user", "content": text}]}


def editing(order: str, text: str) -> Request:
    return asking(f"```\n{text}\n```\n\n{order} Change nothing else, and reply with the whole text.")


def trained_tasks() -> dict[str, Request]:
    """The code is that of Python's own library."""
    return {
        "Rename in code": editing("Rename `maxc` to `largest`.", inspect.getsource(colorsys.rgb_to_hsv)),
        "Add type hints": editing("Add type hints to the function.", inspect.getsource(calendar.monthrange)),
        "Edit a notice": editing("Replace Mill Street with Station Road.", NOTICE),
        "Prose: story": asking("Write a long story about a ferry pilot on her last day at work."),
        "Prose: essay": asking("Explain at length why people in cities keep gardens."),
    }


def copying(count: int, changed: float) -> Request:
    """A grammar dictates a copy of the prompt in which a share of the tokens is changed."""
    chance = random.Random(count)
    given = chance.choices(SYMBOLS, k=count)
    copy = [chance.choice(SYMBOLS) if chance.random() < changed else symbol for symbol in given]
    return asking("".join(given)) | {"grammar": f'root ::= "{"".join(copy)}"'}


def random_tasks(count: int) -> dict[str, Request]:
    tasks = {
        "Nothing to copy": asking("Go on."),
        "Coin flips": asking("Go on.") | {"grammar": f"root ::= [HT]{{{count}}}"},
    }
    return tasks | {f"Copy, {share:.0%} changed": copying(count, share) for share in (0.4, 0.2, 0.1, 0.02)}


@dataclass
class Reply:
    rate: float
    text: str
    timings: dict[str, Any]


@dataclass
class Server:
    pid: int
    address: str

    def processor_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # as clock_getcpuclockid makes it

    def ask(self, request: Request, by_processor: bool = False) -> Reply:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        post = urllib.request.Request(
            f"{self.address}/v1/chat/completions",
            json.dumps(request).encode(),
            {"Content-Type": "application/json"},
        )
        start = self.processor_seconds()
        with opener.open(post) as response:
            answer = json.load(response)
        seconds, timings = self.processor_seconds() - start, answer["timings"]
        rate = timings["predicted_n"] / seconds if by_processor else timings["predicted_per_second"]
        return Reply(rate, answer["choices"][0]["message"]["content"], timings)


@contextmanager
def serving(command: list[str]) -> Iterator[Server]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            for line in process.stderr or ():
                log += line
                if address := re.search(r"http://127\.0\.0\.1:\d+", line):
                    break
            else:
                sys.exit(f"the server did not start:\n{log}")
            yield Server(process.pid, address[0])
        finally:
            process.terminate()


def measure(servers: tuple[Server, Server], request: Request, rounds: int, by_processor: bool) -> str:
    """The cells of one row. Each round has a seed of its own, and the other server goes first."""
    for server in servers:
        server.ask(request | {"max_tokens": 1})  # later requests find the prompt in the cache
    plain: list[Reply] = []
    drafting: list[Reply] = []
    for seed in range(rounds):
        turns = list(zip(servers, (plain, drafting), strict=True))
        for server, replies in turns[:: -1 if seed % 2 else 1]:
            replies.append(server.ask(request | {"seed": seed}, by_processor))
    pairs = list(zip(plain, drafting, strict=True))
    ratios = [after.rate / before.rate for before, after in pairs]
    tokens, drafted, accepted = (
        sum(reply.timings.get(key, 0) for reply in drafting)
        for key in ("predicted_n", "draft_n", "draft_n_accepted")
    )
    cells = [
        str(tokens),
        f"{accepted} of {drafted}",
        *(f"{statistics.median(reply.rate for reply in replies):.1f}" for replies in (plain, drafting)),
        f"{statistics.median(ratios):.2f}"
        + (f" ({min(ratios):.2f}-{max(ratios):.2f})" if rounds > 1 else ""),
        f"{sum(before.text == after.text for before, after in pairs)} of {rounds}",
    ]
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--sluice", default=BUILT_SLUICE)
    parser.add_argument("--random", action="store_true", help="the model has random weights")
    parser.add_argument("--tasks", default="", help="only those whose name matches this pattern")
    parser.add_argument("--tokens", type=int, default=200, help="the most in a reply")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; give the servers -t 1")
    ours = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:ours])
    command = [options.sluice, "serve", "-m", str(options.model), "--port", "0", "--no-store", "-c", "4096"]
    command += sys.argv[ours + 1 :]
    tasks = random_tasks(options.tokens) if options.random else trained_tasks()
    print("| Model | Task | Tokens | Accepted | Plain | Drafting | Ratio | Same text |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    with serving([*command, "--spec-type", "none"]) as plain, serving(command) as drafting:
        for server in (plain, drafting):  # so that no timed reply is the first to touch the weights
            server.ask(asking(SYMBOLS * 3) | {"max_tokens": 4})
        for name, request in tasks.items():
            if re.search(options.tasks, name):
                request["max_tokens"] = options.tokens
                cells = measure((plain, drafting), request, options.rounds, options.cpu_time)
                print(f"| {options.model.stem} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
