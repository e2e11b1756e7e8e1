"""Fails the calls of a scenario in turn, in a process that has tests/faults preloaded.

A survey lists every allocation and I/O call that the scenario makes, with its stack. Each is then failed
once, and again together with all later calls of its kind. Of the calls that come from one place by the same
callers, a run tries only the first, unless SLUICE_EVERY_FAULT is set.
"""

import os
import re
import subprocess
import time
from bisect import bisect
from collections import Counter
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np
from harness import BUILD, PATIENCE

INJECTOR = BUILD.resolve() / "tests/libtest-faults.so"
IDLE, SURVEY, ONCE, FROM_THEN_ON = range(4)
MEMORY, FILE, SOCKET = range(3)
# As in injector.c.
CALL = np.dtype([("role", "u8"), ("number", "u8"), ("kind", "u8"), ("frames", "u8", 29)])
CONTROL = np.dtype(
    [(name, "u8") for name in "mode role number kind failures surveyed".split()]
    + [("counts", "u8", 16), ("held", "i8", 3), ("calls", CALL, 1 << 16)]
)
HELD = ["blocks", "mappings", "libraries", "descriptors", "threads"]
REPEATS, CALLERS = 4, 4
CAUSES = re.compile("memory|Input/output error|Resource temporarily unavailable|file too short")
failed_places = set()
MOST_FINDINGS = int(os.environ.get("SLUICE_MOST_FINDINGS", 5))


class Refused(Exception):
    """The scenario ended in a proper error, whose message is the argument if there is one."""


class Subject:
    """A process under test. A subclass has start(), stop(), and play(), which returns the outcome."""

    def __init__(self, folder):
        self.control = np.memmap(folder / "control", CONTROL, "w+", shape=())
        self.env = {
            "FAULT_CONTROL": str(folder / "control"),
            "LD_PRELOAD": str(INJECTOR),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "OPENBLAS_NUM_THREADS": "1",
            # Freed memory is overwritten, and an ended thread leaves nothing behind.
            "GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0:"
            "glibc.pthread.stack_cache_size=0",
            # We count leaks ourselves, and let pass the one block that glibc's dlopen loses.
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0:detect_leaks=0",
        }

    def prepare(self):
        """Called before each attempt."""

    def check_afterwards(self, call, expected):
        assert self.play() == expected, "the next attempt goes wrong"
        self.settle()

    def held(self):
        listed = [len(os.listdir(f"/proc/{self.process.pid}/{name}")) for name in ["fd", "task"]]
        return np.array([*self.control["held"], *listed])

    def settle(self):
        """Waits until every thread sleeps."""
        end, tasks = time.monotonic() + PATIENCE, f"/proc/{self.process.pid}/task"
        calm = 0
        while calm < 2:
            assert self.process.poll() is None, "it crashes"
            assert time.monotonic() < end, "it never comes to rest"
            try:
                states = [Path(tasks, task, "stat").read_bytes() for task in os.listdir(tasks)]
                calm = calm + 1 if all(b") S " in state for state in states) else 0
            except (FileNotFoundError, ProcessLookupError):
                calm = 0
            if not calm:
                time.sleep(0.0005)

    def attempt(self, mode, call=None):
        """The outcome, or None after a proper error."""
        self.prepare()
        self.control["counts"] = self.control["failures"] = self.control["surveyed"] = 0
        for name in ["role", "number", "kind"] if call else []:
            self.control[name] = call[name]
        self.control["mode"] = mode
        try:
            return self.play()
        except Refused as refusal:
            assert self.control["failures"], f"it fails by itself: {refusal}"
            assert not refusal.args or CAUSES.search(refusal.args[0]), f"it blames something else: {refusal}"
            return None
        finally:
            self.control["mode"] = IDLE

    def warm_up(self):
        """The first attempts start libraries and fill caches."""
        self.start()
        for _ in range(3):
            self.attempt(IDLE)
            self.settle()

    def survey(self):
        expected = self.attempt(SURVEY)
        self.settle()
        rows = [line.split() for line in Path(f"/proc/{self.process.pid}/maps").read_text().splitlines()]
        starts = {row[5]: int(row[0].partition("-")[0], 16) for row in reversed(rows) if len(row) > 5}
        self.files = sorted((start, path) for path, start in starts.items())
        return expected, np.array(self.control["calls"][: self.control["surveyed"]])

    def stack(self, call):
        """The file and the offset of each caller."""
        for frame in filter(None, call["frames"].tolist()):
            start, path = self.files[bisect(self.files, (frame,)) - 1]
            if path != str(INJECTOR):
                yield path, frame - start - 1

    def place(self, call):
        """The innermost of our callers, and where other libraries were on the way."""
        stack = list(self.stack(call))
        inner = frozenset(takewhile(lambda frame: not is_ours(frame), stack))
        return inner, *[frame for frame in stack if is_ours(frame)][:CALLERS]

    def describe(self, call):
        names = [name_of(frame) for frame in self.stack(call)]
        return " < ".join([name for name, _ in groupby(names)][:10])


def is_ours(frame):
    return frame[0].startswith(str(INJECTOR.parents[1]))


def name_of(frame):
    command = ["addr2line", "-fe", frame[0], hex(frame[1])]
    return subprocess.check_output(command, text=True).split()[0] if is_ours(frame) else Path(frame[0]).name


def difference(outcome, expected):
    start = max(len(os.path.commonprefix([outcome, expected])) - 40, 0)
    return f"{outcome[start:][:120]!r}, not {expected[start:][:120]!r}"


def try_fault(subject, mode, call, expected):
    before = subject.held()
    outcome = subject.attempt(mode, call)
    has_failed = bool(subject.control["failures"])
    assert outcome in (None, expected), f"the result is wrong: {difference(outcome, expected)}"
    subject.settle()
    subject.check_afterwards(call, expected)
    return (
        "missed" if not has_failed else "refused" if outcome is None else "absorbed",
        subject.held() - before,
    )


def check_fault(subject, mode, call, expected):
    """What the C library keeps after its first error is no leak: a leak grows every time."""
    verdict, growth = try_fault(subject, mode, call, expected)
    for _ in range(REPEATS):
        if (growth > 0).any():
            growth = np.minimum(growth, try_fault(subject, mode, call, expected)[1])
    assert not (growth > 0).any(), f"it leaks {dict(zip(HELD, growth.tolist(), strict=True))}"
    return verdict


def choose(calls, places):
    for call, place in zip(calls, places, strict=True):
        if place not in failed_places or os.environ.get("SLUICE_EVERY_FAULT"):
            yield call, place


def fail_in_turn(subject):
    """Returns the outcome without faults."""
    tally, findings = Counter(), {}
    subject.warm_up()
    try:
        expected, calls = subject.survey()
        places = [subject.place(call) for call in calls]
        for call, place in choose(calls, places):
            # A server that can never accept a connection cannot answer it either.
            for mode in [ONCE] if call["kind"] == SOCKET else [ONCE, FROM_THEN_ON]:
                try:
                    verdict = check_fault(subject, mode, call, expected)
                    tally[verdict] += 1
                    if verdict != "missed":
                        failed_places.add(place)
                except (AssertionError, OSError, ValueError, Refused) as finding:
                    findings[subject.describe(call)] = f"mode {mode}, call {call['number']}: {finding}"
                    subject.process.kill()
                    subject.process.wait()
                    subject.warm_up()
                    break
            if len(findings) >= MOST_FINDINGS:
                break
        subject.stop()
    finally:
        subject.process.kill()
    print(f"{len(calls)} calls; faults: {dict(tally)}")
    assert not findings, "\n\n".join(f"{stack}\n{finding}" for stack, finding in findings.items())
    # A call that depends on timing may not come again. Earlier scenarios have failed some of these places.
    assert len(set(places) & failed_places) > 5 * len(set(places) - failed_places)
    return expected
