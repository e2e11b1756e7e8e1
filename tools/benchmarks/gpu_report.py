#!/usr/bin/env python3
"""Check and time a build of sluice on this machine's GPUs, and write one report. It needs no network.

gpu_report.py build --stages machine,check,architectures --report report.md
"""

import argparse
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gpu_checks as checks
import gpu_speed as speed
from gpu_pack import pack
from gpu_session import NotHere, OutOfTime, Session

STAGES: dict[str, Callable[[Session], None]] = {
    "machine": speed.machine,
    "check": checks.check_backend,
    "architectures": checks.architectures,
    "formats": checks.formats,
    "text": checks.text,
    "sanitize-ops": checks.sanitize_ops,
    "sanitize-models": checks.sanitize_models,
    "ops": checks.timings,
    "kernels": speed.kernels,
    "qwen": partial(speed.resident, model=speed.QWEN, deep=False),
    "qwen-deep": partial(speed.resident, model=speed.QWEN, deep=True),
    "gpt-oss": partial(speed.resident, model=speed.GPT_OSS, deep=False),
    "gpt-oss-deep": partial(speed.resident, model=speed.GPT_OSS, deep=True),
    "offload-qwen": partial(speed.offload, model=speed.QWEN_Q8),
    "offload-next": partial(speed.offload, model=speed.NEXT),
    "vulkan": speed.vulkan,
    "cpu": speed.cpu,
}
PEERS = {
    "llama-cuda": "llama.cpp built for CUDA",
    "llama-vulkan": "llama.cpp built for Vulkan",
    "ik": "ik_llama.cpp built for this CPU",
}


def stage_names(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(STAGES):
        raise argparse.ArgumentTypeError("the stages are " + ",".join(STAGES))
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("build", type=Path, help="the folder with the sluice executable")
    add("--stages", type=stage_names, default=list(STAGES), metavar="A,B", help="of " + ", ".join(STAGES))
    add("--report", type=Path, default=Path("gpu-report.md"), help="a Markdown file to add to")
    add(
        "--work", type=Path, default=Path(), metavar="FOLDER", help="where to make the models; 45 GiB at most"
    )
    add("--seconds", type=float, default=450, help="the time limit of each stage")
    add("--rounds", type=int, default=2, help="how often the programs take turns")
    add("--device", metavar="A,B", help="the GPUs; all if absent")
    add("--plugin", action="append", default=[], metavar="FILE", help="load one more backend")
    add("--trained", metavar="MODEL", help="a trained model, for the stage text")
    add("--sanitizer", default="compute-sanitizer", metavar="PROGRAM")
    for name, what in PEERS.items():
        add(f"--{name}", type=Path, metavar="FOLDER", help=f"the programs of {what}")
    add(
        "--rehearse",
        type=Path,
        metavar="MODEL",
        help="try the script: this tiny model for all, and few tokens",
    )
    add(
        "--pack",
        type=Path,
        metavar="FILE.tar.xz",
        help="only pack the build and the peers for another machine",
    )
    arguments = parser.parse_args()
    if not (arguments.build / "sluice").is_file():
        parser.error(f"{arguments.build} holds no sluice executable; give the build folder")
    for folder in (arguments.work, (arguments.pack or arguments.report).parent):
        if not folder.is_dir():
            parser.error(f"there is no folder {folder}")
    for name, folder in peer_folders(arguments).items():
        if not (folder / "llama-bench").is_file():
            parser.error(f"--{name}: {folder} holds no llama-bench")
    return arguments


def peer_folders(arguments: argparse.Namespace) -> dict[str, Path]:
    given = {name: getattr(arguments, name.replace("-", "_")) for name in PEERS}
    return {name: folder for name, folder in given.items() if folder}


def run_stage(session: Session, name: str) -> None:
    start, earlier = time.monotonic(), session.failures
    session.deadline = start + session.arguments.seconds
    session.write(
        f"## {name}" + (" (a rehearsal: the figures mean nothing)" if session.arguments.rehearse else "")
    )
    try:
        with session.step():
            if not session.gpus and name != "cpu":
                session.find_gpus()
            STAGES[name](session)
    except NotHere as reason:
        session.write(f"Not run: {reason}.")
    except OutOfTime as late:
        session.fail(f"the stage's time ran out in `{late}`; --seconds gives it more")
    session.write(
        f"Stage {name} took {time.monotonic() - start:.0f} s and had {session.failures - earlier} failures."
    )


def main() -> int:
    arguments = parse_arguments()
    if arguments.pack:
        pack(arguments.build, peer_folders(arguments), arguments.pack)
        print(f"{arguments.pack}: {arguments.pack.stat().st_size / 2**20:.1f} MiB")
        return 0
    # So that a model is deleted even then.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session = Session(arguments)
    try:
        for name in arguments.stages:
            run_stage(session, name)
    except KeyboardInterrupt:
        session.fail("interrupted")
    return int(session.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
