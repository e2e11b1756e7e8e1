#!/usr/bin/env python3
"""The CUDA backend's launches, and the bytes that each touches, COUNTED ON THE EMULATED GPU.

It runs two layers of a preset through a prompt and then one more token. Only the first layer is typical,
since the last skips tokens whose logits are not wanted. A launch's bytes are its distinct 32-byte sectors
read and written: as if the caches served every repeat within a kernel, and nothing from one kernel to the
next. It needs a build with -DSLUICE_TESTS=ON, and the target test-cuda-traffic.

cuda_traffic.py qwen3-30b-a3b --prompt 512
"""

import argparse
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess, run

BUILD = Path(os.environ.get("SLUICE_BUILD", Path(__file__).resolve().parents[2] / "build"))
PLUGIN = BUILD / "tests/libtest-cuda-traffic.so"
THOR = {"SLUICE_EMULATED_SM": "110", "SLUICE_EMULATED_PROCESSORS": "20"}


@dataclass
class Launch:
    kernel: str
    read: int
    written: int


def call(*command: object) -> CompletedProcess[str]:
    done = run(list(map(str, command)), capture_output=True, text=True, env=os.environ | THOR)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done


def kernel_names() -> dict[int, str]:
    symbols = re.findall(r"^(\w+) t (?:void )?(\w+)", call("nm", "--demangle", PLUGIN).stdout, re.MULTILINE)
    return {int(address, 16): name for address, name in symbols}


def passes(log: str) -> list[list[Launch]]:
    """Copies come between passes, and never within one."""
    names = kernel_names()
    stretches: list[list[Launch]] = [[]]
    for address, read, written in re.findall(r"^(?:copy|launch (\w+) (\d+) (\d+))$", log, re.MULTILINE):
        if address and names[int(address, 16)] != "copy_words":
            stretches[-1].append(Launch(names[int(address, 16)], int(read), int(written)))
        else:
            stretches.append([])
    return [stretch for stretch in stretches if stretch]


def print_pass(title: str, launches: list[Launch]) -> None:
    print(f"\n| {title} | kB read | kB written |\n| --- | ---: | ---: |")
    for launch in launches:
        print(f"| {launch.kernel} | {launch.read / 1000:,.0f} | {launch.written / 1000:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("preset")
    parser.add_argument("--prompt", type=int, default=512, help="its tokens, which make one pass")
    parser.add_argument("--kernels", default="mma", help="as sluice's flag")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "layer.gguf"
        call(BUILD / "sluice", "synth", options.preset, model, "--layers", 2)
        device = ["--plugin", PLUGIN, "--device", "cuda0", "--kernels", f"cuda0={options.kernels}"]
        test = ["-p", 0, "-n", 1, "-d", options.prompt, "--chunk", options.prompt, "-r", 1, "--no-warmup"]
        *_, prefill, decode = passes(call(BUILD / "sluice", "bench", "-m", model, *device, *test).stderr)
    print_pass(f"A prompt of {options.prompt}", prefill)
    print_pass("The next token", decode)


if __name__ == "__main__":
    main()
