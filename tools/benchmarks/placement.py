#!/usr/bin/env python3
"""SIMULATED speeds of the real planner and executor on described machines, by a virtual clock.

For each prompt length the automatic plan is set against fixed policies on the same devices, and against the
machine without its last GPU. It needs a build with -DSLUICE_TESTS=ON; tests/simulated/README.md states the
clock's model.

placement.py gpu-16gb=qwen3-coder-next egpu=gpt-oss-120b --lengths 1,64,4096
"""

import argparse
import configparser
import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from compare import output_of

ROOT = Path(__file__).resolve().parents[2]
CASES = [
    "thor=gpt-oss-120b",
    "orin-64gb=qwen3-coder-next",
    "gpu-16gb=qwen3-coder-next",
    "two-gpus=qwen3-coder-next",
    "egpu=gpt-oss-120b",
    "cpu-only=qwen3-30b-a3b",
]
LENGTHS = "1,4,16,64,256,1024,4096,16384"
POLICIES = "cpu,10%,25%,50%,75%,stream"
# Not timed. The generation is long enough to fill the cache of experts under every policy; otherwise one that
# streams too much in this prompt would start with a better cache, and not have paid for it.
WARM_UP = ["p512", "g512"]
LEAST_TOKENS = 32  # shorter prompts are repeated, since a few misses in the cache decide their time
GENERATION = "g64"
Times = dict[str, float]  # seconds by test


@dataclass
class Row:
    test: str
    automatic: float
    fixed: dict[str, float]  # by policy
    one_device_fewer: float | None


def hollow_model(build: Path, preset: str, folder: Path) -> Path:
    """A sparse file of zeros with the model's shapes, without the key that makes the engine refuse it."""
    path = folder / f"{preset}.gguf"
    if not path.exists():
        output_of([str(build / "sluice"), "synth", "--headers-only", preset, str(path)])
        with path.open("r+b") as file:
            file.seek(file.read(1 << 20).index(b"sluice.headers_only"))
            file.write(b"_")
    return path


def gpus_of(machine: Path) -> list[str]:
    sections = configparser.ConfigParser()
    sections.read(machine)
    return [name.split()[1] for name in sections.sections() if name != "device cpu"]


def compare(build: Path, machine: Path, model: Path, lengths: list[int], policies: list[str]) -> list[Row]:
    tests = [f"p{length}" for length in lengths for _ in range(max(LEAST_TOKENS // length, 1))]
    tests.append(GENERATION)

    def times(*settings: str) -> tuple[Times, str]:
        """Also gives the devices that the plan uses."""
        command = [",".join(WARM_UP + tests), "model", str(model), "context", "32768", *settings]
        lines = output_of([str(build / "probe-clocked"), str(machine), *command]).splitlines()[len(WARM_UP) :]
        rows = [json.loads(line) for line in lines]
        means = {test: fmean(row["seconds"] for row in rows if row["test"] == test) for test in tests}
        return means, rows[0]["devices"]

    gpus = gpus_of(machine)
    automatic, used = times()
    fixed = {policy: times("host-experts", policy, "devices", used)[0] for policy in policies if gpus}
    fewer = times("devices", ",".join([*gpus[:-1], "cpu"]))[0] if gpus else {}
    return [
        Row(test, automatic[test], {policy: fixed[policy][test] for policy in fixed}, fewer.get(test))
        for test in automatic
    ]


def print_table(rows: list[Row]) -> None:
    names = ["Test", "auto", *rows[0].fixed, "Last GPU left out", "auto / best fixed"]
    print("| " + " | ".join(names) + " |\n| --- |" + " ---: |" * (len(names) - 1))
    for row in rows:
        times = [row.automatic, *row.fixed.values(), row.one_device_fewer]
        cells = [f"{int(row.test[1:]) / seconds:.0f}" if seconds else "" for seconds in times]
        share = f"{min(row.fixed.values()) / row.automatic:.2f}" if row.fixed else ""
        print("| " + " | ".join([row.test, *cells, share]) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="MACHINE=PRESET", help="of conf/machines")
    parser.add_argument("--lengths", default=LENGTHS, help="of the prompts")
    parser.add_argument("--policies", default=POLICIES, help="values of --host-experts")
    parser.add_argument("--staged", action="store_true", help="the GPUs cannot import host memory")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    if arguments.staged:
        os.environ["CLOCKED_NO_IMPORT"] = "1"
    lengths = [int(length) for length in arguments.lengths.split(",")]
    with tempfile.TemporaryDirectory() as folder:
        for name, _, preset in (case.partition("=") for case in arguments.cases):
            model = hollow_model(arguments.build, preset, Path(folder))
            machine = ROOT / f"conf/machines/{name}.ini"
            print(f"\n{name}, {preset}: SIMULATED tokens per second\n")
            print_table(compare(arguments.build, machine, model, lengths, arguments.policies.split(",")))


if __name__ == "__main__":
    main()
