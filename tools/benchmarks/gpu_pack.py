"""Packs a build with gpu_report.py and the shared libraries that it needs, for a machine that has none."""

import re
import subprocess
import tarfile
from pathlib import Path

from gpu_session import CEILINGS

FOLDER = "sluice-gpu"
SCRIPTS = ["compare.py", "gpu_*.py"]
PEER_PROGRAMS = ["llama-bench", "llama-batched-bench"]
# These must be the machine's own: the C and C++ runtimes, which its drivers share, and NVIDIA's.
LEFT_OUT = re.compile(r"lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cuda|cublas|cublasLt|nccl)\.so")


def libraries(program: Path) -> list[Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    return [
        Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing) if not LEFT_OUT.match(name)
    ]


def pack(build: Path, peers: dict[str, Path], archive: Path) -> None:
    """Each peer's libraries get a folder of their own, since their names are the same."""
    ours = [build / "sluice", build / "libsluice.so.0", *build.glob("libsluice-*.so"), *build.glob(CEILINGS)]
    files = {path.name: path for path in ours}
    files |= {
        f"lib/{path.name}": path for program in ours for path in libraries(program) if path.name not in files
    }
    files |= {path.name: path for pattern in SCRIPTS for path in Path(__file__).parent.glob(pattern)}
    for name, folder in peers.items():
        programs = [path for pattern in [*PEER_PROGRAMS, "libggml-*.so"] for path in folder.glob(pattern)]
        for path in programs + [library for program in programs for library in libraries(program)]:
            if f"lib/{path.name}" not in files:
                files[f"{name}/{path.name}"] = path
    with tarfile.open(archive, "w:xz", preset=1, dereference=True) as packed:
        for name, path in sorted(files.items()):
            packed.add(path, f"{FOLDER}/{name}")
