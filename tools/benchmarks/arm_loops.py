"""Count the instructions in the inner loops of the Arm kernels, and estimate their cycles with llvm-mca.

arm_loops.py build-arm/backends/cpu/CMakeFiles/sluice-cpu.dir/arm/i8mm.c.o q4_k --cpu neoverse-v3ae
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

# Multiplications in one instruction. A loop that has one of the first three is judged by that alone.
MULTIPLIES = {"smmla": 32, "bfmmla": 16, "sdot": 16, "fmla": 4}
ITERATIONS = 50


class Instruction(NamedTuple):
    address: int
    name: str
    operands: str

    def target(self) -> int | None:
        found = re.search(r"([0-9a-f]+) <", self.operands)
        return int(found[1], 16) if found and re.match(r"b\.|b$|[ct]bn?z", self.name) else None

    def is_vector(self) -> bool:
        return not re.match("ld|st", self.name) and bool(re.search(r"\b[vhsd]\d+\b", self.operands))


def functions(path: str) -> Iterator[tuple[str, list[Instruction]]]:
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", path]
    for part in subprocess.check_output(command, text=True).split("\n\n"):
        if head := re.match(r"[0-9a-f]+ <(.*)>:", part):
            lines = re.findall(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)$", part, re.MULTILINE)
            yield head[1], [Instruction(int(at, 16), name, rest) for at, name, rest in lines]


def inner_loops(code: list[Instruction]) -> Iterator[list[Instruction]]:
    """Runs of instructions whose only branch is the last, back to the first."""
    for last in code:
        start = last.target()
        if start is not None and start <= last.address:
            body = [each for each in code if start <= each.address <= last.address]
            if all(each.target() is None for each in body[:-1]):
                yield body


def cycles(body: list[Instruction], program: str, cpu: str) -> float:
    source = "".join(f"{each.name} {each.operands}\n" for each in body[:-1] if each.name != "adrp")
    command = [program, "-mtriple=aarch64", f"-mcpu={cpu}", "-mattr=+i8mm,+bf16", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input=source, text=True)
    return int(report.split("Total Cycles:")[1].split()[0]) / ITERATIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("object", help="a compiled level")
    parser.add_argument("functions", help="a regular expression for their names")
    parser.add_argument("--cpu", help="the model for llvm-mca; without it, no cycles are estimated")
    parser.add_argument("--mca", default="llvm-mca", help="the program")
    args = parser.parse_args()
    print(f"{'function':24} address multiplies   of all  of vector  stack  per cycle")
    for name, code in functions(args.object):
        for body in inner_loops(code) if re.search(args.functions, name) else []:
            names = [each.name for each in body]
            kind = next((kind for kind in MULTIPLIES if kind in names), None)
            if not kind:
                continue
            count, vector = names.count(kind), sum(each.is_vector() for each in body)
            stack = sum("[sp" in each.operands for each in body)
            rate = f"{count * MULTIPLIES[kind] / cycles(body, args.mca, args.cpu):.1f}" if args.cpu else ""
            shares = f"{count / len(body):8.0%} {count / vector:10.0%}"
            print(f"{name:24} {body[0].address:7x} {count:3} {kind:6} {shares} {stack:6} {rate:>10}")


if __name__ == "__main__":
    main()
