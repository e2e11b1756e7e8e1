"""Install conda-forge packages into a folder, without conda: conda_install.py PREFIX SPEC..."""

import asyncio
import sys
import tempfile
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def create(prefix: Path, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    # Beside the prefix, so that files are linked into it rather than copied, and are stored once.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as packages:
        await install(records, prefix, cache_dir=Path(packages), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), sys.argv[2:]))
