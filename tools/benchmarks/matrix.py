#!/usr/bin/env python3
"""Time sluice beside its peers on every model, length and depth that has a target, in alternating runs.

matrix.py --models FOLDER --out FOLDER --peer 'ik=/path/to/llama-bench -ub 2048 -rtr 1' \\
    --sweep 'ik=/path/to/llama-sweep-bench -rtr'

Writes matrix.json, matrix.md and depth.svg. A later run replaces the rows that it times and keeps the others.
"""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from compare import BUILT_SLUICE, SLUICE, Rates, alternate, measure, name_of_test, named_command, output_of
from matrix_report import write_chart, write_table

PROMPT, GENERATED, DEPTH_STEP = 2048, 32, 8192
# Generation is brief and so noisy: each program runs it several times.
GENERATION = ["-n", ",".join([str(GENERATED)] * 3)]


@dataclass(frozen=True)
class Row:
    preset: str
    mix: str
    layers: int  # 0 for all
    prompts: str = ""
    depth: int = 0  # the deepest of a sweep, which takes the place of the prompts
    cache: str = "f16"

    @property
    def name(self) -> str:
        words = [f"{self.preset} {self.mix}", f"{self.layers or 'all'} layers"]
        words += [f"{self.cache} KV"] * (self.cache != "f16") + ["by depth"] * (self.depth > 0)
        return ", ".join(words + ["long"] * (self.prompts == LONG))


TURNS, LONG = f"16,64,256,{PROMPT}", "10240"
HEADLINES = [("qwen3-30b-a3b", "Q4_K_M"), ("gpt-oss-20b", "MXFP4_MOE")]
# A Gemma needs six layers to have one without a window.
CUT_DOWN = [
    *((*model, 4) for model in HEADLINES),
    ("qwen3-30b-a3b", "Q8_0", 4),
    ("glm-4.5-air", "Q4_K_M", 4),
    ("qwen3-coder-next", "MXFP4_MOE", 4),
    ("qwen3-coder-next", "UD-IQ3_XXS", 4),
    ("qwen3.5-35b-a3b", "UD-Q4_K_XL", 4),
    ("qwen2.5-coder-7b", "Q8_0", 4),
    ("gemma-3-4b", "Q4_0_QAT", 6),
]
CACHES = ("f16", "q8_0")
ROWS = [
    *(Row(*model, 0, str(PROMPT)) for model in HEADLINES),
    *(Row(*model, TURNS) for model in CUT_DOWN),
    *(Row(*HEADLINES[0], 4, LONG, cache=cache) for cache in CACHES),
    *(Row(*HEADLINES[0], 2, depth=32768, cache=cache) for cache in CACHES),
    *(Row(*model, depth=16384) for model in CUT_DOWN[1:]),
]


def provide_model(row: Row, folder: Path, sluice: str) -> Path:
    path = folder / f"{row.preset}-{row.mix}-{row.layers or 'all'}.gguf"
    if not path.exists():
        layers = ["--layers", str(row.layers)] if row.layers else []
        subprocess.run([sluice, "synth", row.preset, str(path), "--type", row.mix, *layers], check=True)
    return path


def measure_sweep(command: list[str]) -> list[tuple[str, float]]:
    lines = output_of([*command, "--output-format", "jsonl"], with_notes=True).splitlines()
    steps = [json.loads(line) for line in lines if line.startswith('{"n_kv_max"')]
    return [
        (name_of_test(kind, step[kind], step["n_kv"]), step[f"speed_{kind}"])
        for step in steps
        if step["n_kv"] % DEPTH_STEP == 0
        for kind in ("pp", "tg")
    ]


def time_row(row: Row, model: Path, arguments: argparse.Namespace) -> Rates:
    common = ["-m", str(model), "-t", str(arguments.threads), "-ctk", row.cache, "-ctv", row.cache]
    tests = ["-p", row.prompts, *(["-n", "0"] if row.prompts == LONG else GENERATION)]
    if row.depth:
        depths = ",".join(map(str, range(0, row.depth + 1, DEPTH_STEP)))
        tests = ["-p", str(PROMPT), "-n", str(GENERATED), "-d", depths]
    programs = {SLUICE: [arguments.sluice, "bench"], **dict(arguments.peer)}
    commands = {name: [*command, *common, *tests, "-r", "1"] for name, command in programs.items()}
    sweep = ["-c", str(row.depth + PROMPT), "-ub", str(PROMPT), "-n", str(GENERATED)]
    sweeps = {name: [*command, *common, *sweep] for name, command in arguments.sweep if row.depth}

    def how(command: list[str]) -> list[tuple[str, float]]:
        # Another program's copy of the weights may have pushed the file out of the page cache.
        with model.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass
        return measure_sweep(command) if command in sweeps.values() else measure(command)

    return alternate(commands | sweeps, arguments.rounds, how)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=Path, required=True, help="where the models are kept, or else made")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    for flag, what in ("--peer", "a llama-bench"), ("--sweep", "a llama-sweep-bench, for a peer without -d"):
        parser.add_argument(
            flag, type=named_command, action="append", default=[], metavar="NAME=COMMAND", help=what
        )
    parser.add_argument("--rows", type=re.compile, default="", help="time only rows whose names match this")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="the table has their medians")
    parser.add_argument("--sluice", default=BUILT_SLUICE)
    arguments = parser.parse_args()

    rows = [row for row in ROWS if arguments.rows.search(row.name)]
    if not rows:
        parser.error("--rows matches none of:\n" + "\n".join(row.name for row in ROWS))
    for folder in (arguments.models, arguments.out):
        folder.mkdir(parents=True, exist_ok=True)
    record = arguments.out / "matrix.json"
    results: dict[str, Rates] = json.loads(record.read_text()) if record.exists() else {}
    for row in rows:
        print(row.name, file=sys.stderr)
        results[row.name] = time_row(row, provide_model(row, arguments.models, arguments.sluice), arguments)
        results = {each.name: results[each.name] for each in ROWS if each.name in results}
        record.write_text(json.dumps(results, indent=1))
        write_table(results, arguments.out / "matrix.md")
        write_chart(results, arguments.out / "depth.svg")


if __name__ == "__main__":
    main()
