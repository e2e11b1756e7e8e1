"""Using sluice under caps on memory and CPU time. Each call gives the error's message, or "" for none."""

import json
import os
import resource
import struct
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import run

from harness import BUILD
from serving import COMPLETION, Server, tiny_model

# A sanitizer reserves terabytes, so there it holds the cap on memory itself.
SANITIZED = "SLUICE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
CPU_SECONDS = 100 if SANITIZED else 10
U32, F32, STRING, ARRAY = 4, 6, 8, 9


def encoded(value):
    """A GGUF value's type and bytes. A tuple is an array of that many copies of its second item."""
    if isinstance(value, str):
        return STRING, struct.pack("<Q", len(value)) + value.encode()
    if isinstance(value, tuple):
        kind, data = encoded(value[1])
        return ARRAY, struct.pack("<IQ", kind, value[0]) + data * value[0]
    return (F32, struct.pack("<f", value)) if isinstance(value, float) else (U32, struct.pack("<I", value))


def gguf_header(keys, key_count=None, tensor_count=0):
    parts = [b"GGUF", struct.pack("<IQQ", 3, tensor_count, key_count or len(keys))]
    for key, value in keys.items():
        kind, data = encoded(value)
        parts += [encoded(key)[1], struct.pack("<I", kind), data]
    return b"".join(parts)


@dataclass
class Capped:
    folder: Path
    mebibytes: int = 256

    def cap(self, pid=0):
        resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        if not SANITIZED:
            resource.prlimit(pid, resource.RLIMIT_DATA, (self.mebibytes << 20,) * 2)

    @property
    def env(self):
        options = os.environ.get("ASAN_OPTIONS", "") + f":hard_rss_limit_mb={2 * self.mebibytes + 512}"
        # OpenBLAS would reserve 128 MiB for each core of the machine.
        return {
            "ASAN_OPTIONS": options,
            "OPENBLAS_NUM_THREADS": "1",
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }

    def file(self, name, content=b"", size=None):
        """`size` pads it with a hole."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if size:
            os.truncate(path, size)
        return path

    def command(self, *words, env=None):
        plain = {
            k: v
            for k, v in os.environ.items()
            if not k.upper().startswith("HF_") and "proxy" not in k.lower()
        }
        done = run(
            [BUILD / "sluice", *map(str, words)],
            capture_output=True,
            errors="replace",
            env=plain | self.env | (env or {}),
            preexec_fn=self.cap,
        )
        errors = [line for line in done.stderr.splitlines() if line.startswith("sluice: error: ")]
        assert done.returncode in (0, 1, 2) and len(errors) == bool(done.returncode), done
        assert "out of memory" not in done.stderr
        return "".join(errors)

    def model(self, keys, **counts):
        return self.command("plan", "-m", self.file("model.gguf", gguf_header(keys, **counts)))

    def vocabulary(self, **keys):
        keys = {"model": "gpt2", "pre": "gpt-2", "tokens": (1, "a"), "merges": (0, "a a")} | keys
        path = self.file("vocabulary.gguf", gguf_header({f"tokenizer.ggml.{k}": v for k, v in keys.items()}))
        return self.command("tokenize", "-m", path, "-p", "a")

    def settings(self, *flags):
        return self.command("plan", "-o", "ini", *flags)

    def template(self, source):
        flags = ["-m", tiny_model(), "-t", 1, "-c", 256, "-n", 1, "-p", "a"]
        return self.command("run", *flags, "--chat-template-file", self.file("template.jinja", "a" + source))

    @contextmanager
    def server(self, *flags, env=None, model=None):
        with Server(*flags, env=self.env | (env or {}), model=model) as server:
            self.cap(server.process.pid)
            yield server

    def post(self, route, body, status=400):
        with self.server() as server:
            response = server.send(route, body).getresponse()
            answer = json.load(response)
        assert response.status in (200, status), answer
        return answer["error"]["message"] if "error" in answer else ""

    def completion(self, **fields):
        return self.post(COMPLETION, {"prompt": "a", "n_predict": 1} | fields)
