#!/usr/bin/env python3
"""Time what users wait for besides prompts and decoding, and print the table of docs/waits.md.

Each row is timed small, at a usual size and at ten times that. Only the models to load are less far apart.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from waits_clients import Library, Post, Settings, cpu_seconds, run, serving
from waits_inputs import Json, Shape, agent_chat, record, text_of, write_checkpoint

CLI, LIBRARY, HTTP = "command line", "library", "HTTP"
Row = tuple[str, str, float]  # what, through which interface, and the seconds at one size
LARGE_VOCABULARY = Shape(vocabulary=250_000)
PROMPT = random.Random(0).choices(range(500), k=16_000)


@dataclass
class Bench:
    build: Path
    work: Path
    threads: int
    rounds: int
    clock: Callable[[], float]
    templates: list[Path]

    def once(self, work: Callable[[], object]) -> float:
        start = self.clock()
        work()
        return self.clock() - start

    def time(self, work: Callable[[], object]) -> float:
        """The median of the rounds. Whatever takes over a second is run once."""
        times = [self.once(work)]
        while len(times) < self.rounds and times[0] < 1:
            times.append(self.once(work))
        return statistics.median(times)

    def run(self, *words: object, **settings: object) -> None:
        run(self.build, list(words), settings)

    def settings(self, model: Path, context: int = 32768) -> Settings:
        return {"path": model, "threads": self.threads, "devices": "cpu", "context": context}

    def converted(self, name: str, shape: Shape) -> Path:
        path = self.work / f"{name}.gguf"
        if not path.exists():
            write_checkpoint(self.work / name, shape)
            self.run("convert", self.work / name, path, type="Q8_0", threads=self.threads)
            shutil.rmtree(self.work / name)
        return path

    def synthetic(self, preset: str, layers: int, *flags: str) -> Path:
        path = self.work / f"{preset}-{layers}{''.join(flags)}.gguf"
        if not path.exists():
            self.run("synth", preset, path, *flags, layers=layers)
        return path

    def talker(self) -> Settings:
        """A model that costs next to nothing but for its vocabulary."""
        return self.settings(self.converted("talker", LARGE_VOCABULARY))


def complete(post: Post, prompt: list[int], count: int, schema: Json | None = None) -> tuple[int, int]:
    """As Library.generate."""
    body = {"prompt": prompt, "n_predict": count, "ignore_eos": True, "json_schema": schema}
    answer = json.loads(post("/completion", json.dumps(body).encode()))
    return answer["timings"]["cache_n"], answer["tokens_predicted"]


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_through(path: Path) -> None:
    piece = bytearray(4 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(piece):
            pass


def load(b: Bench, layers: int) -> Iterator[Row]:
    """From nothing to the eighth token of a reply to a short prompt."""
    model = b.synthetic("qwen3-30b-a3b", layers)
    settings, prompt = b.settings(model, 4096), PROMPT[:16]
    unstored = settings | {"no-store": "on"}

    def in_library() -> None:
        with Library(b.build, unstored) as library:
            library.generate(prompt, 8)

    def all_weights() -> None:
        with Library(b.build, settings) as library:
            library.load()

    def in_server() -> None:
        with serving(b.build, unstored) as post:
            complete(post, prompt, 8)

    def cold(work: Callable[[], None]) -> float:
        evict(model)
        return b.once(work)

    ways: dict[str, Callable[[], None]] = {
        CLI: partial(b.run, "run", "--raw", "-n", 8, "-p", text_of(40), **settings),
        LIBRARY: in_library,
        HTTP: in_server,
    }
    read_through(model)
    yield "Load, in the page cache", CLI, b.time(ways[CLI])
    ways = {
        "plain read of the file": partial(read_through, model),
        "library, all weights and no reply": all_weights,
        **ways,
    }
    rounds = [[cold(work) for work in ways.values()] for _ in range(b.rounds)]
    for way, times in zip(ways, zip(*rounds, strict=True), strict=True):
        yield "Load, cold", way, statistics.median(times)
    model.unlink()


def convert(b: Bench, layers: int) -> Iterator[Row]:
    folder, output = b.work / "checkpoint", b.work / "converted.gguf"
    write_checkpoint(folder, Shape(layers, width=512, hidden=1280, heads=4, head_size=128))

    def in_library(kind: str) -> None:
        with Library(b.build, {"path": f"{folder}:{kind}", "threads": b.threads}) as library:
            library.own("model_open", "model_close", library.config)
        shutil.rmtree(b.work / "cache/sluice/converted")

    for kind in ("Q8_0", "Q4_K_M"):
        command = partial(b.run, "convert", folder, output, type=kind, threads=b.threads)
        yield f"Convert to {kind}", CLI, b.time(command)
        yield f"Convert to {kind}", LIBRARY, b.time(partial(in_library, kind))
    shutil.rmtree(folder)
    output.unlink()


def plan(b: Bench, layers: int) -> Iterator[Row]:
    model = b.synthetic("qwen3.5-397b-a17b", layers, "--headers-only")
    machines = Path(__file__).resolve().parents[2] / "conf/machines"

    def in_library(settings: Settings) -> None:
        with Library(b.build, settings) as library:
            library.plan()

    for machine in ("cpu-only", "two-gpus"):
        settings: Settings = {"path": model, "machine": machines / f"{machine}.ini"}
        yield f"Plan for {machine}.ini", CLI, b.time(partial(b.run, "plan", **settings))
        yield f"Plan for {machine}.ini", LIBRARY, b.time(partial(in_library, settings))


def tokenize(b: Bench, kilobytes: int) -> Iterator[Row]:
    settings, text, path = b.talker(), text_of(1000 * kilobytes), b.work / "text"
    path.write_text(text)
    yield (
        "Tokenize",
        CLI,
        b.time(partial(b.run, "tokenize", "-m", settings["path"], "-f", path, "--ids", "--no-escape")),
    )
    with Library(b.build, settings) as library:
        library.tokenize(b"")
        yield "Tokenize", LIBRARY, b.time(partial(library.tokenize, text.encode()))
    with serving(b.build, settings) as post:
        yield "Tokenize", HTTP, b.time(partial(post, "/tokenize", json.dumps({"content": text}).encode()))


def turn(b: Bench, name: str, more: Settings, chats: tuple[Json, Json], must_call: bool) -> Iterator[Row]:
    """From messages to tokens, and to a grammar if a call is required."""
    variables = json.dumps(chats[0]).encode()
    body = json.dumps(chats[1] | {"tool_choice": {"type": "any" if must_call else "auto"}}).encode()
    with Library(b.build, b.talker() | more) as library:
        library.turn(variables, must_call)
        yield name, LIBRARY, b.time(partial(library.turn, variables, must_call))
    with serving(b.build, b.talker() | more) as post:
        yield name, HTTP, b.time(partial(post, "/v1/messages/count_tokens", body))


def template(b: Bench, messages: int) -> Iterator[Row]:
    chats = agent_chat(messages, tools=20)
    yield from turn(b, "Template and tokenize", {}, chats, False)
    for path in b.templates:
        yield from turn(b, f"The same, {path.stem}", {"chat-template-file": path}, chats, False)


def tools(b: Bench, count: int) -> Iterator[Row]:
    yield from turn(b, "Template, tokenize and make a grammar", {}, agent_chat(0, count), True)


def reply(b: Bench, name: str, sampling: Settings, count: int, schema: Json | None = None) -> Iterator[Row]:
    def write(generate: Callable[[list[int], int, Json | None], tuple[int, int]]) -> None:
        if generate(PROMPT[:8], count, schema)[1] != count:
            sys.exit(f"{name}: the reply ended early")

    settings = b.talker() | {"seed": 1} | sampling
    if not schema:  # `run` takes no grammar
        yield name, CLI, b.time(partial(b.run, "run", "--raw", "-n", count, "-p", "a", **settings))
    with Library(b.build, settings | {"no-store": "on"}) as library:
        library.generate(PROMPT[:8], 1)
        yield name, LIBRARY, b.time(partial(write, library.generate))
    with serving(b.build, settings | {"no-store": "on"}) as post:
        yield name, HTTP, b.time(partial(write, partial(complete, post)))


NO_TOP_K: Settings = {"top-k": 0, "min-p": 0, "temp": 1}


def sample(b: Bench, count: int) -> Iterator[Row]:
    yield from reply(b, "Sample, greedy", {"temp": 0}, count)
    yield from reply(b, "Sample, defaults", {}, count)
    yield from reply(b, "Sample, penalties on all", {"presence-penalty": 1, "repeat-last-n": -1}, count)
    yield from reply(b, "Sample, top-p alone", NO_TOP_K, count)


def grammar(b: Bench, count: int) -> Iterator[Row]:
    records = {"type": "array", "items": record(0), "minItems": count}
    string = {"type": "string", "minLength": 100 * count, "maxLength": 524_288}
    yield from reply(b, "Records, defaults", {}, count, records)
    yield from reply(b, "A bounded string, defaults", {}, count, string)
    yield from reply(b, "A bounded string, top-p alone", NO_TOP_K, count, string)


def restore(b: Bench, tokens: int) -> Iterator[Row]:
    """From the request to the first token, in a new service that has the prompt only in its store."""
    settings = b.settings(b.converted("rememberer", Shape(heads=8, head_size=128)))

    def resumed(generate: Callable[[list[int], int], tuple[int, int]]) -> float:
        start = b.clock()
        if generate(PROMPT[:tokens], 1)[0] < tokens - 64:
            sys.exit("the conversation was not restored")
        return b.clock() - start

    def in_library() -> float:
        with Library(b.build, settings) as library:
            library.generate([1], 1)
            return resumed(library.generate)

    def in_server() -> float:
        with serving(b.build, settings) as post:
            complete(post, [1], 1)
            return resumed(partial(complete, post))

    with Library(b.build, settings) as first:
        first.generate(PROMPT[:tokens], 1)
    for way, measure in {LIBRARY: in_library, HTTP: in_server}.items():
        yield "Restore", way, statistics.median(measure() for _ in range(b.rounds))


ITEMS: dict[Callable[[Bench, int], Iterator[Row]], tuple[str, list[int]]] = {
    load: ("layers", [1, 2, 8]),
    convert: ("layers", [1, 10, 100]),
    plan: ("layers", [4, 6, 60]),
    tokenize: ("kB", [1, 400, 4000]),
    template: ("messages", [2, 200, 2000]),
    tools: ("tools", [1, 30, 300]),
    sample: ("tokens", [10, 100, 1000]),
    grammar: ("tokens", [10, 100, 1000]),
    restore: ("tokens", [160, 1600, 16_000]),
}


def print_item(b: Bench, item: Callable[[Bench, int], Iterator[Row]]) -> None:
    unit, sizes = ITEMS[item]
    print(f"| **{item.__name__}** | {unit}: | " + " | ".join(f"**{size:,}**" for size in sizes) + " |")
    for rows in zip(*[list(item(b, size)) for size in sizes], strict=True):
        cells = [f"{1000 * seconds:,.{0 if seconds >= 0.01 else 1}f}" for _, _, seconds in rows]
        print("| " + " | ".join([*rows[0][:2], *cells]) + " |", flush=True)


def main() -> None:
    names = {item.__name__: item for item in ITEMS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=list(names))
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    parser.add_argument("--work", type=Path, help="keep the models in this folder, on the disk to be timed")
    parser.add_argument("--template", type=Path, action="append", default=[], help="time this template too")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is not idle")
    parser.add_argument(
        "--layers", type=int, nargs=3, default=ITEMS[load][1], help="of the models to load; 48 is all"
    )
    given = parser.parse_args()
    ITEMS[load][1][:] = given.layers

    with tempfile.TemporaryDirectory(prefix="sluice-waits-", dir=".") as scratch:
        work = (given.work or Path(scratch)).resolve()
        work.mkdir(exist_ok=True)
        os.environ["XDG_CACHE_HOME"] = str(work / "cache")
        clock = cpu_seconds if given.cpu else time.perf_counter
        b = Bench(given.build.resolve(), work, given.threads, given.rounds, clock, given.template)
        print("| Milliseconds for | Through | Small | Usual | Large |\n| --- | --- | ---: | ---: | ---: |")
        for name in given.only:
            print_item(b, names[name])


if __name__ == "__main__":
    main()
