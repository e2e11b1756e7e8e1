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
from pathlib import Path

SLUICE = "sluice"
Rates = dict[str, dict[str, list[float]]]  # test, then program, then every rate measured


def named_command(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    if not name or not command or name == SLUICE:
        raise argparse.ArgumentTypeError("write NAME=COMMAND, with a name other than sluice")
    return name, shlex.split(command)


def measure(command: list[str]) -> list[tuple[str, float]]:
    """Tokens per second for each test that one run of a bench program reports."""
    done = subprocess.run([*command, "-o", "json"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    rates = []
    # Some programs print notes before their JSON.
    for row in json.loads(done.stdout[done.stdout.index("[\n") :]):
        test = f"pp{row['n_prompt']}" if row["n_prompt"] else f"tg{row['n_gen']}"
        rates.append((test + (f" at depth {row['n_depth']}" if row.get("n_depth") else ""), row["avg_ts"]))
    return rates


def print_table(rates: Rates, names: list[str]) -> None:
    print("| Test | " + " | ".join(names) + " | Ratio to the best peer |")
    print("| --- |" + " ---: |" * (len(names) + 1))
    for test, by_name in rates.items():
        medians = {name: statistics.median(runs) for name, runs in by_name.items()}
        cells = [f"{medians[n]:.1f} ({min(by_name[n]):.1f}-{max(by_name[n]):.1f})" for n in names]
        ratio = medians[SLUICE] / max(rate for name, rate in medians.items() if name != SLUICE)
        print(f"| {test} | " + " | ".join(cells) + f" | {ratio:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("flags", nargs="+", help="bench flags for every program, after --")
    parser.add_argument("--peer", type=named_command, action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--sluice", default=str(Path(__file__).resolve().parents[2] / "build" / SLUICE))
    parser.add_argument("--rounds", type=int, default=3, help="the table has their median and range")
    arguments = parser.parse_intermixed_args()

    programs = {SLUICE: [arguments.sluice, "bench"], **dict(arguments.peer)}
    rates: Rates = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.rounds):
        for name, command in programs.items():
            for test, rate in measure([*command, "-m", arguments.model, *arguments.flags]):
                print(f"{name} {test}: {rate:.2f}", file=sys.stderr)
                rates[test][name].append(rate)
    print_table(rates, list(programs))


if __name__ == "__main__":
    main()
