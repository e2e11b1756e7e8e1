"""Typing into a chat."""

import os
import pty
import re
import select
import subprocess
import termios
import time

from harness import BUILD


class Terminal:
    """`sluice run` on a pseudo-terminal of its own."""

    def __init__(self, *flags):
        self.keyboard, screen = pty.openpty()
        command = ["setsid", "--ctty", "--wait", BUILD / "sluice", "run", *map(str, flags)]
        env = {**os.environ, "TERM": "dumb", "LC_ALL": "C"}
        self.process = subprocess.Popen(command, stdin=screen, stdout=screen, stderr=screen, env=env)
        os.close(screen)

    def __enter__(self):
        self.type("", until="> $")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)

    def type(self, keys, until=r"t/s[^\n]*\n> $"):
        os.write(self.keyboard, keys.encode())
        shown = b""
        while not re.search(until, shown.decode(errors="replace")):
            assert select.select([self.keyboard], [], [], 120)[0], shown
            shown += os.read(self.keyboard, 4096)
        # libedit prints its prompt just before it takes over the keys, and a Ctrl-D in between would be lost.
        while shown.endswith((b"> ", b"\n. ")) and termios.tcgetattr(self.keyboard)[3] & termios.ICANON:
            assert self.process.poll() is None
            time.sleep(0.01)
        return shown.decode(errors="replace")
