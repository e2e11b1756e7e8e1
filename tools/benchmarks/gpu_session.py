"""What the stages of gpu_report.py share: the programs, the clock, the models and the report."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CEILINGS = "sluice-ceilings"
REHEARSAL_DIVISOR = 512


class Failure(Exception):
    """One step went wrong; the stage goes on with the next."""


class NotHere(Exception):
    """The stage does not apply to this machine or these arguments."""


class OutOfTime(Exception):
    """The stage ends here."""


class Session:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.build: Path = arguments.build.resolve()
        self.deadline = time.monotonic() + arguments.seconds
        self.failures = 0
        self.plugins = [word for plugin in arguments.plugin for word in ("--plugin", plugin)]
        self.gpus: list[str] = []

    def write(self, text: str) -> None:
        """Each piece is saved at once, so that a run that is cut short leaves its results."""
        print(text + "\n", flush=True)
        with open(self.arguments.report, "a", encoding="utf-8") as report:
            report.write(text + "\n\n")

    def quote(self, text: str) -> None:
        self.write(f"```\n{text.strip()}\n```")

    def fail(self, text: str) -> None:
        self.failures += 1
        first, _, details = text.partition("\n")
        self.write(f"**FAILED**: {first}")
        if details.strip():
            self.quote(details)

    @contextmanager
    def step(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.fail(str(failure))

    def environment(self, program: Path) -> dict[str, str]:
        """In a pack, a peer's libraries lie beside it, and the shared ones in lib."""
        if not (self.build / "lib").is_dir():
            return dict(os.environ)
        own = [program.resolve().parent] if self.build in program.resolve().parents else []
        folders = [*own, self.build / "lib", *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, folders))}

    def run(self, command: list[Any], statuses: tuple[int, ...] = (0,)) -> str:
        """The command's output. It ends, with its children, when the stage's time is up."""
        words = [str(word) for word in command]
        print("+", shlex.join(words), file=sys.stderr, flush=True)
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                env=self.environment(Path(words[0])),
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"cannot start {words[0]}: {error.strerror}") from None
        with process:
            try:
                output, errors = process.communicate(timeout=max(self.deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                raise OutOfTime(shlex.join(words)) from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode not in statuses or (process.returncode and not output):
            details = output[:2000] + errors[-2000:]
            raise Failure(f"`{shlex.join(words)}` ended with status {process.returncode}\n{details}")
        return output

    def sluice(self, name: str, *flags: Any) -> list[str]:
        return [str(self.build / "sluice"), name, *self.plugins, *map(str, flags)]

    def json(self, name: str, *flags: Any, statuses: tuple[int, ...] = (0,)) -> Any:
        return json.loads(self.run(self.sluice(name, *flags, "-o", "json"), statuses))

    def find_gpus(self) -> None:
        """All that are named, or else the real ones. A GPU that two backends drive counts twice here."""
        if self.arguments.device:
            self.gpus = self.arguments.device.split(",")
            return
        report = self.json("devices")
        self.gpus = [d["name"] for d in report["devices"] if d["kind"] == "gpu"]
        self.gpus += [d["name"] for d in report["unused"] if "same hardware" in d["reason"]]
        if not self.gpus:
            raise Failure("no GPU was found\n" + self.run(self.sluice("devices")))

    def gpu(self, vulkan: bool = False) -> str:
        for name in self.gpus:
            if name.startswith("vulkan") == vulkan:
                return name
        raise NotHere(f"there is no {'Vulkan' if vulkan else 'CUDA'} device")

    def variants(self, gpu: str) -> list[str]:
        """Its sets of kernels, the default first."""
        (listed,) = (
            d["variants"] for d in self.json("devices", "--device", gpu)["devices"] if d["name"] == gpu
        )
        return [name for name in (listed or "").split(",") if name]

    def tokens(self, *counts: int) -> str:
        """A list for a flag; in a rehearsal the counts are small."""
        if self.arguments.rehearse:
            counts = tuple(min(count, 3 + count // REHEARSAL_DIVISOR) for count in counts)
        return ",".join(map(str, dict.fromkeys(counts)))

    def threads(self, wanted: int) -> int:
        return 1 if self.arguments.rehearse else min(wanted, len(os.sched_getaffinity(0)))

    @contextmanager
    def model(self, preset: str, *flags: Any) -> Iterator[Path]:
        """A model of random weights, in a folder of its own that is deleted afterwards."""
        with tempfile.TemporaryDirectory(prefix="sluice-", dir=self.arguments.work) as folder:
            path = Path(folder) / "model.gguf"
            headers_only = ["--headers-only"] if self.arguments.rehearse else []
            self.run([self.build / "sluice", "synth", preset, path, *flags, *headers_only])
            if self.arguments.rehearse:
                path.unlink()
                path.symlink_to(self.arguments.rehearse.resolve())
            yield path


def wholly_on(device: str) -> list[str]:
    """Flags that leave the planner no choice."""
    return ["--device", device, "-ot", f".*={device}"]
