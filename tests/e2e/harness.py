"""Where the built programs are, and how the tests call them."""

import json
import os
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SLUICE_BUILD", ROOT / "build"))
TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE = float(os.environ.get("SLUICE_PATIENCE", 600))  # seconds, for anything that must happen


def call(program, *args, stdin=b"", env=None, status=0, **options):
    """Run a program, check its exit status and return the result with its output as text."""
    done = subprocess.run(
        [str(program), *map(str, args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        timeout=900,
        **options,
    )
    done.stdout = done.stdout.decode(errors="surrogateescape")
    done.stderr = done.stderr.decode(errors="replace")
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr}"
    return done


def sluice(*args, **options):
    return call(BUILD / "sluice", *args, **options)


def plan(model, *flags, **options):
    return json.loads(sluice("plan", "-m", model, "-t", 1, "-o", "json", *flags, **options).stdout)


def probe(name, *args, **options):
    return call(BUILD / f"probe-{name}", *args, **options)


def llama_cpp(program, *args, **options):
    """Run one of llama.cpp's programs, from the folder that LLAMA_CPP_BIN names."""
    return call(Path(os.environ["LLAMA_CPP_BIN"]) / program, *args, **options)


def refusal(*args, status=1, **options):
    """Run a sluice command that must fail with one message, and return that message."""
    done = sluice(*args, status=status, **options)
    errors = [line for line in done.stderr.splitlines() if line.startswith("sluice: error: ")]
    assert len(errors) == 1, done.stderr
    return errors[0]


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return result


@cache
def workspace():
    """A folder that is kept until the process ends."""
    return tempfile.TemporaryDirectory(prefix="sluice-")


def trained_folder():
    """The folder of the small trained chat model, downloaded by Hugging Face's own client."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(TRAINED, allow_patterns=["*.json", "model.safetensors"]))
