#!/usr/bin/env python3
"""Time sluice beside llama-bench programs on one model, in alternating runs, and print a Markdown table.

compare.py MODEL.gguf --peer 'ik=/path/to/llama-bench -ub 2048 -rtr 1' -- -p 2048 -n 32 -t 2
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

SLUICE = "sluice"
BUILT_SLUICE = str(Path(__file__).resolve().parents[2] / "build" / SLUICE)
Rates = dict[str, dict[str, list[float]]]  # test, then program, then every rate measured
Measure = Callable[[list[str]], list[tuple[str, float]]]  # a command's tests, with their tokens per second


def named_command(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    if not name or not command or name == SLUICE:
        raise argparse.ArgumentTypeError("write NAME=COMMAND, with a name other than sluice")
    return name, shlex.split(command)


def name_of_test(kind: str, tokens: int, depth: int) -> str:
    return f"{kind}{tokens}" + (f" at depth {depth}" if depth else "")


def bench_rows(output: str) -> list[tuple[str, dict[str, Any]]]:
    """The tests in a bench program's JSON, by name."""
    rows = []
    # Some programs print notes before their JSON.
    for row in json.loads(output[output.index("[\n") :]):
        kind, tokens = ("pp", row["n_prompt"]) if row["n_prompt"] else ("tg", row["n_gen"])
        rows.append((name_of_test(kind, tokens, row.get("n_depth", 0)), row))
    return rows


def output_of(command: list[str], with_notes: bool = False) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr * with_notes


def measure(command: list[str]) -> list[tuple[str, float]]:
    return [(test, row["avg_ts"]) for test, row in bench_rows(output_of([*command, "-o", "json"]))]


def alternate(commands: dict[str, list[str]], rounds: int, how: Measure = measure) -> Rates:
    rates: Rates = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for name, command in commands.items():
            for test, rate in how(command):
                print(f"{name} {test}: {rate:.2f}", file=sys.stderr)
                rates[test][name].append(rate)
    return rates


def markdown(lines: list[list[str]]) -> str:
    """A table whose first line is its heading, and whose first column alone is not figures."""
    rule = ["---"] + ["---:"] * (len(lines[0]) - 1)
    return "\n".join("| " + " | ".join(line) + " |" for line in [lines[0], rule, *lines[1:]])


def table(rates: Rates, names: list[str], more: dict[str, dict[str, str]] | None = None) -> str:
    """`more` has further columns, each with a cell for some tests. What was not measured is left empty."""
    columns = more or {}
    lines = [["Test", *names, "Ratio to the best peer", *columns]]
    for test, by_name in rates.items():
        medians = {name: statistics.median(runs) for name, runs in by_name.items()}
        cells = [
            f"{medians[n]:.1f} ({min(by_name[n]):.1f}-{max(by_name[n]):.1f})" if n in medians else ""
            for n in names
        ]
        ours = medians.pop(SLUICE, 0)
        ratio = f"{ours / max(medians.values()):.2f}" if ours and medians else ""
        lines.append([test, *cells, ratio, *(column.get(test, "") for column in columns.values())])
    return markdown(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="+", help="bench flags for every program, after --")
    parser.add_argument("--peer", type=named_command, action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--sluice", default=BUILT_SLUICE)
    parser.add_argument("--rounds", type=int, default=3, help="the table has their median and range")
    arguments = parser.parse_intermixed_args()

    programs = {SLUICE: [arguments.sluice, "bench"], **dict(arguments.peer)}
    commands = {
        name: [*command, "-m", arguments.model, *arguments.flags] for name, command in programs.items()
    }
    print(table(alternate(commands, arguments.rounds), list(programs)))


if __name__ == "__main__":
    main()
