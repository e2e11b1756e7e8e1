"""A service in a process of its own, driven through probe-service."""

import json
import os
import subprocess
import threading
from dataclasses import dataclass, field

from harness import BUILD, PATIENCE

LAST = {"ended", "length", "failed", "closed", "refused"}


@dataclass
class Job:
    """A request and its events."""

    id: int
    prompt: list
    events: list = field(default_factory=list)

    @property
    def picks(self):
        return [event for event in self.events if event["kind"] in ("token", "ended")]

    @property
    def tokens(self):
        return [event["token"] for event in self.picks]

    @property
    def kind(self):
        return self.events[-1]["kind"] if self.events else None

    def __getitem__(self, key):
        return self.events[-1][key]


class Service:
    """Settings are named as long flags are, with _ for -. Leaving the `with` block stops it."""

    def __init__(self, path, cache, env=None, **settings):
        settings = {"model": path, "threads": 1, "context": 2048, **settings}
        words = [str(word) for name, value in settings.items() for word in (name.replace("_", "-"), value)]
        self.process = subprocess.Popen(
            [BUILD / "probe-service", *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "XDG_CACHE_HOME": str(cache), **(env or {})},
        )
        self.jobs, self.logs, self.calls, self.answers, self.is_over = [], [], [], [], False
        self.changed = threading.Condition()
        self.reader = threading.Thread(target=self.read)
        self.reader.start()
        self.until(lambda: self.answers)
        self.info = self.answers.pop()

    def read(self):
        for line in self.process.stdout:
            with self.changed:
                item = json.loads(line) if line.endswith("\n") else {}
                if "id" in item:
                    self.jobs[item["id"]].events.append(item)
                elif "call" in item:
                    self.calls.append(item)
                elif "log" in item:
                    self.logs.append(item["log"])
                else:
                    self.answers.append(item)
                self.changed.notify_all()
        with self.changed:
            self.is_over = True
            self.changed.notify_all()

    def until(self, condition):
        with self.changed:
            self.changed.wait_for(lambda: condition() or self.is_over, PATIENCE)
            assert condition(), self.logs[-20:]

    def send(self, **line):
        self.process.stdin.write(json.dumps(line) + "\n")
        self.process.stdin.flush()

    def submit(self, tokens, **fields):
        with self.changed:
            job = Job(len(self.jobs), list(tokens))
            self.jobs.append(job)
        self.send(id=job.id, tokens=job.prompt, **{"most": 4, "logprobs": 32, "ignore_end": True, **fields})
        return job

    def wait(self, *jobs):
        self.until(lambda: all(job.kind in LAST for job in jobs))

    def ask(self, tokens, **fields):
        job = self.submit(tokens, **fields)
        self.wait(job)
        return job

    def close(self, job):
        self.send(close=job.id)
        self.wait(job)

    def hold(self):
        """Let the engine make no further step or layer."""
        self.send(allow=0)

    def advance(self, count):
        """Let the engine, once it is held, make so many steps and layers, and wait until it is held again."""
        self.until(lambda: self.calls and self.calls[-1]["call"] == "held")
        before = len(self.calls)
        self.send(allow=count)
        self.until(lambda: len(self.calls) > before and self.calls[-1]["call"] == "held")

    def release(self):
        self.send(allow=-1)

    def sizes(self, call):
        return [item["sizes"] for item in self.calls if item["call"] == call]

    def look(self):
        self.send(look=True)
        self.until(lambda: self.answers)
        return self.answers.pop()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            self.kill()
        was_killed = self.process.returncode is not None
        self.process.stdin.close()
        self.reader.join()
        self.process.stdout.close()
        assert self.process.wait() == 0 or was_killed
