"""The stages of gpu_report.py that measure speed."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from compare import SLUICE, Rates, alternate, bench_rows, table
from gpu_session import CEILINGS, Failure, Session

DEPTH, LONG_PROMPT, GENERATED = 32768, 10240, 128


@dataclass
class Model:
    preset: str
    type: str
    experts_used: float  # the share of them that one token reads


QWEN = Model("qwen3-30b-a3b", "Q4_K_M", 8 / 128)
QWEN_Q8 = Model("qwen3-30b-a3b", "Q8_0", 8 / 128)
GPT_OSS = Model("gpt-oss-20b", "MXFP4_MOE", 4 / 32)
NEXT = Model("qwen3-coder-next", "MXFP4_MOE", 10 / 512)


def ceilings(session: Session) -> dict[str, float]:
    """Of the first CUDA device; empty without one."""
    found: dict[str, float] = {}
    if any(name.startswith("cuda") for name in session.gpus) and (session.build / CEILINGS).exists():
        with session.step():
            found = json.loads(session.run([session.build / CEILINGS]))
    return found


def machine(session: Session) -> None:
    session.write(session.run([session.build / "sluice", "--version"]).strip())
    session.quote(session.run(session.sluice("devices", "--device", ",".join(session.gpus))))
    for command in (
        ["uname", "-srm"],
        ["nvidia-smi", "--query-gpu=name,driver_version,power.limit", "--format=csv"],
    ):
        try:
            session.quote(session.run(command))
        except Failure:
            session.write(f"There is no working {command[0]}.")
    limits = ceilings(session)
    if not limits:
        session.write("The ceilings were not measured: they need a CUDA device and a build with CUDA.")
        return
    products = (
        f"{limits['operations'] / 1e12:.1f} TFLOP/s"
        if limits["operations"]
        else "not available (is libcublas on LD_LIBRARY_PATH?)"
    )
    reading, link = limits["bytes"] / 1e9, limits["link"] / 1e9
    session.write(f"Ceilings: cuBLAS BF16 {products}; reading {reading:.0f} GB/s; link {link:.1f} GB/s.")


def peers(folder: Path | None, program: str, *flag_sets: str) -> dict[str, list[str]]:
    return {f"peer {flags}": [str(folder / program), *flags.split()] for flags in flag_sets} if folder else {}


@dataclass
class Race:
    """One model, timed by sluice with its `flags` and by the peers with theirs."""

    session: Session
    model: Model
    path: Path
    flags: list[str]
    peers: dict[str, list[str]]
    limits: dict[str, float]
    versions: set[str] = field(default_factory=set)

    def measure(self, command: list[str]) -> list[tuple[str, float]]:
        with self.session.step():
            rows = bench_rows(self.session.run([*command, "-o", "json"]))
            self.versions |= {f"{Path(command[0]).name} {row.get('build_commit')}" for _, row in rows}
            return [(test, row["avg_ts"]) for test, row in rows]
        return []

    def bytes_per_token(self, depth: int) -> float:
        plan = self.session.json("plan", "-m", self.path, *self.flags, "-c", depth + GENERATED)
        shares = {"experts": self.model.experts_used, "embedding": 0}
        weights = sum(tensor["bytes"] * shares.get(tensor["role"], 1) for tensor in plan["tensors"])
        return float(weights + sum(device["kv_bytes"] for device in plan["devices"]))

    def shares(self, tests: list[str], rates: Rates) -> dict[str, str]:
        """Of cuBLAS's rate for a prompt, and of the bandwidth for generation."""
        cells = {}
        profile = self.session.sluice(
            "bench", "-m", self.path, *self.flags, *tests, "-r", 1, "--profile", "-o", "json"
        )
        for test, row in bench_rows(self.session.run(profile)):
            rate = statistics.median(rates[test].get(SLUICE, [0]))
            if row["n_prompt"]:
                work = sum(op["operations"] for op in row["profile"]["ops"]) / row["n_prompt"]
                figure, limit = f"{rate * work / 1e12:.2f} TOP/s", self.limits.get("operations")
            else:
                work = self.bytes_per_token(row["n_depth"])
                figure, limit = f"{rate * work / 1e9:.1f} GB/s", self.limits.get("bytes")
            cells[test] = figure + (f", {rate * work / limit:.0%}" if limit else "")
        return cells

    def predictions(self, context: int) -> dict[str, str]:
        predicted = self.session.json("plan", "-m", self.path, *self.flags, "-c", context)["predicted"]
        cells = {f"pp{prompt['tokens']}": f"{prompt['ts']:.1f}" for prompt in predicted["prompts"]}
        return cells | {f"tg{GENERATED}": f"{predicted['decode_ts']:.1f}"}

    def run(self, prompts: list[int], generates: bool, depth: int = 0) -> None:
        session = self.session
        tests = ["-p", session.tokens(*prompts), "-n", session.tokens(GENERATED * generates)]
        tests += ["-d", session.tokens(depth)] if depth else []
        programs = {SLUICE: session.sluice("bench", *self.flags), **self.peers}
        commands = {
            name: [*words, "-m", str(self.path), *tests, "-r", "2"] for name, words in programs.items()
        }
        rates = alternate(commands, session.arguments.rounds, self.measure)
        more: dict[str, dict[str, str]] = {}
        try:
            more["Work, and share of the ceiling"] = self.shares(tests, rates)
            more["Predicted"] = self.predictions(int(session.tokens(max(prompts) + GENERATED)))
        finally:
            session.write(table(rates, list(programs), more))
            session.write("Versions: " + ", ".join(sorted(self.versions)))


def measure_together(session: Session, command: list[str]) -> list[tuple[str, float]]:
    with session.step():
        output = session.run(command)
        lines = [
            json.loads(line) for line in output.splitlines() if line.startswith("{") and line.endswith("}")
        ]
        rows = json.loads(output) if output.startswith("[") else lines
        return [(f"tg{row['tg']}, {row['pl']} together", row["speed_tg"]) for row in rows]
    return []


def together(session: Session, path: Path, flags: list[str]) -> None:
    tests = ["-m", str(path), "-npp", session.tokens(512), "-ntg", session.tokens(GENERATED), "-npl", "1,3"]
    others = peers(session.arguments.llama_cuda, "llama-batched-bench", "-ngl 999 -fa on")
    commands = {SLUICE: session.sluice("bench", "--batched", *flags, *tests, "-o", "json")}
    commands |= {
        name: [*words, *tests, "-c", "4096", "--output-format", "jsonl"] for name, words in others.items()
    }
    rates = alternate(commands, session.arguments.rounds, lambda command: measure_together(session, command))
    session.write(table(rates, list(commands)))


def resident(session: Session, model: Model, deep: bool) -> None:
    gpu = session.gpu()
    chunks = [2048] if deep else [2048, 4096]
    others = peers(
        session.arguments.llama_cuda, "llama-bench", *(f"-ngl 999 -fa 1 -b {n} -ub {n}" for n in chunks)
    )
    with session.model(model.preset, "--type", model.type) as path:
        race = Race(session, model, path, ["--device", gpu], others, ceilings(session))
        if deep:
            race.run([2048], generates=True, depth=DEPTH)
        else:
            race.run([2048, LONG_PROMPT], generates=True)
            together(session, path, race.flags)


def kernels(session: Session) -> None:
    """Shows whether each GPU's default kernels are its fastest."""
    tests = ["-p", session.tokens(128, 2048), "-n", session.tokens(GENERATED), "-r", "2"]
    with session.model(QWEN.preset, "--type", QWEN.type, "--layers", 8) as path:
        for gpu in session.gpus:
            for variant in session.variants(gpu) or ["auto"]:
                with session.step():
                    bench = session.sluice(
                        "bench", "-m", path, "--device", gpu, "--kernels", f"{gpu}={variant}"
                    )
                    session.write(f"{gpu} with {variant}:\n\n" + session.run(bench + tests))


def offload(session: Session, model: Model) -> None:
    gpu = session.gpu()
    threads = f"-t {session.threads(8)}"
    flags = ["--device", f"{gpu},cpu", "--memory", f"{gpu}=16GiB", *threads.split()]
    others = peers(
        session.arguments.llama_cuda,
        "llama-bench",
        f"-ngl 999 -fa 1 -ot exps=CPU -mmp 0 -b 4096 -ub 4096 {threads}",
    )
    limits = ceilings(session)
    with session.model(model.preset, "--type", model.type) as path:
        Race(session, model, path, flags, others, limits).run([128, 1024, LONG_PROMPT], generates=True)
        tensors = session.json("plan", "-m", path, *flags, "-c", session.tokens(LONG_PROMPT))["tensors"]
        on_host = sum(t["bytes"] for t in tensors if t["role"] == "experts" and t["device"] == "cpu")
        if on_host and limits:
            bound = LONG_PROMPT * limits["link"] / on_host
            session.write(
                f"If every expert in RAM crosses the link once, pp{LONG_PROMPT} is at most {bound:.0f}."
            )
        uncached = session.sluice(
            "bench",
            "-m",
            path,
            *flags,
            "--expert-cache",
            f"{gpu}=off",
            "-p",
            0,
            "-n",
            session.tokens(GENERATED),
            "-r",
            2,
        )
        session.write("Without the expert cache:\n\n" + session.run(uncached))


def vulkan(session: Session) -> None:
    gpu = session.gpu(vulkan=True)
    others = peers(
        session.arguments.llama_vulkan, "llama-bench", "-ngl 999 -fa 1 -ub 512", "-ngl 999 -fa 1 -ub 2048"
    )
    with session.model(QWEN.preset, "--type", QWEN.type) as path:
        Race(session, QWEN, path, ["--device", gpu], others, ceilings(session)).run([2048], generates=True)


def cpu(session: Session) -> None:
    threads = f"-t {session.threads(16)}"
    others = peers(session.arguments.ik, "llama-bench", f"-ub 2048 -rtr 1 -muge 1 {threads}")
    with session.model(QWEN.preset, "--type", QWEN.type) as path:
        Race(session, QWEN, path, ["--device", "cpu", *threads.split()], others, {}).run(
            [2048], generates=False
        )
