"""Headless Chromium, driven through the W3C WebDriver protocol. It can reach nothing but loopback."""

import base64
import http.client
import json
import os
import re
import subprocess
from pathlib import Path

from harness import BUILD
from serving import PATIENCE, eventually

ENTER, ESCAPE, TAB, SHIFT, RELEASE = "\ue007", "\ue00c", "\ue004", "\ue008", "\ue000"
FOREIGN = "elsewhere.test"  # another site's name, which leads to loopback too
SCREENSHOTS = BUILD / "tests/screenshots"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {FOREIGN} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (os.geteuid() == 0),  # Chromium has none for root
]


class Browser:
    def __init__(self, folder):
        self.log_path, self.session = Path(folder) / "driver.log", ""
        with self.log_path.open("w") as log:
            env = {**os.environ, "HOME": str(folder)}
            self.driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=log, stderr=log, env=env)

    def __enter__(self):
        try:
            self.port = int(eventually(self.find_port)[1])
            wanted = {"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": {"browser": "ALL"}}
            wanted["timeouts"] = {"script": int(1000 * PATIENCE)}
            self.session = "/" + self.command("", capabilities={"alwaysMatch": wanted})["sessionId"]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            if self.session:
                self.command("", "DELETE")
        finally:
            self.driver.terminate()
            self.driver.wait()

    def find_port(self):
        assert self.driver.poll() is None, self.log_path.read_text()
        return re.search(r"started successfully on port (\d+)", self.log_path.read_text())

    def command(self, path, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            data = json.dumps(body) if method == "POST" else None
            connection.request(method, f"/session{self.session}{path}", data)
            response = connection.getresponse()
            value = json.load(response)["value"]
            assert response.status == 200, value["message"]
            return value
        finally:
            connection.close()

    def devtools(self, name, **parameters):
        return self.command("/goog/cdp/execute", cmd=name, params=parameters)

    def emulate(self, width=1280, height=900, scheme="light"):
        is_phone = width < 600
        size = dict(width=width, height=height, deviceScaleFactor=1 + is_phone, mobile=is_phone)
        self.devtools("Emulation.setDeviceMetricsOverride", **size)
        self.devtools("Emulation.setTouchEmulationEnabled", enabled=is_phone)
        self.devtools(
            "Emulation.setEmulatedMedia", features=[dict(name="prefers-color-scheme", value=scheme)]
        )

    def visit(self, url):
        self.command("/url", url=url)

    def run(self, script, *arguments):
        """The value of a function's body; a promise is awaited."""
        return self.command("/execute/sync", script=script, args=arguments)

    def texts(self, selector):
        """Of the matching elements that can be seen."""
        found = "[...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
        return self.run(f"return {found}.map((e) => e.innerText)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_for(self, selector, pattern):
        return eventually(lambda: re.search(pattern, self.text(selector)))

    def element(self, selector):
        (name,) = self.command("/element", using="css selector", value=selector).values()
        return f"/element/{name}"

    def click(self, selector):
        self.command(self.element(selector) + "/click")

    def press(self, keys):
        """Type into whatever has the focus."""
        self.command(self.element(":focus") + "/value", text=keys)

    def complaints(self):
        """The console's new errors: exceptions, failed requests and breaches of the policy."""
        return [
            line["message"] for line in self.command("/se/log", type="browser") if line["level"] == "SEVERE"
        ]

    def photograph(self, name):
        SCREENSHOTS.mkdir(parents=True, exist_ok=True)
        (SCREENSHOTS / f"{name}.png").write_bytes(base64.b64decode(self.command("/screenshot", "GET")))
