"""A Hugging Face hub on loopback, with faults on request."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "owner/repo"


class Request(NamedTuple):
    path: str
    range: str | None
    authorization: str | None


def entry(path, data):
    """A file as the tree lists it: weights are in LFS, the rest in git."""
    listed = {"type": "file", "path": path, "size": len(data)}
    if path.lower().endswith((".gguf", ".safetensors")):
        return {
            **listed,
            "oid": "0" * 40,
            "lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)},
        }
    return {**listed, "oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.commit = "a" * 40
        self.tree = None  # replaces the true listing
        self.page_size = 1000
        self.link_host = self.url
        self.api_status = 200
        self.redirect = None  # another hub, which serves the files
        self.honours_range = True
        self.faults = []  # one for each coming request of a file: a function of the handler and the body
        self.requests = []
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def stop(self):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""

    def downloads(self):
        return [request for request in self.requests if "/resolve/" in request.path]

    def downloaded(self):
        return [request.path.split("/", 5)[5] for request in self.downloads()]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        path = unquote(address.path)
        hub.requests.append(Request(path, self.headers["Range"], self.headers["Authorization"]))
        if path.startswith(f"/{REPO}/resolve/"):
            self.send_file(path.split("/", 5)[5])
        elif hub.api_status != 200:
            self.answer(hub.api_status)
        elif path == f"/api/models/{REPO}/revision/main":
            self.answer(200, json.dumps({"id": REPO, "sha": hub.commit}).encode())
        elif path == f"/api/models/{REPO}/tree/{hub.commit}":
            self.send_page(path, parse_qs(address.query))
        else:
            self.answer(404)

    do_HEAD = do_GET

    def send_page(self, path, query):
        hub = self.server
        tree = hub.tree or [entry(*file) for file in hub.files.items()]
        if "recursive" not in query:
            tree = [file for file in tree if "/" not in file["path"]]
        start = int(query.get("cursor", [0])[0])
        end = start + hub.page_size
        link = f'<{hub.link_host}{path}?recursive=true&cursor={end}>; rel="next"' if end < len(tree) else None
        self.answer(200, json.dumps(tree[start:end]).encode(), Link=link)

    def send_file(self, name):
        hub = self.server
        if hub.redirect:
            return self.answer(302, b"Found elsewhere", Location=hub.redirect.url + self.path)
        data = hub.files[name]
        listed = entry(name, data)
        self.status = 200
        self.extra = {"ETag": f'"{listed.get("lfs", listed)["oid"]}"', "X_Repo_Commit": hub.commit}
        if self.headers["Range"] and hub.honours_range:
            start = int(self.headers["Range"].removeprefix("bytes=").split("-")[0])
            self.status = 206
            self.extra["Content_Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            data = data[start:]
        (hub.faults.pop(0) if hub.faults else Handler.send_body)(self, data)

    def send_body(self, body, **headers):
        self.answer(self.status, body, **self.extra, **headers)


def cut(after, announced=True):
    """Hang up early. With no length announced, HTTP itself does not show the loss."""
    return lambda handler, body: handler.send_body(
        body[:after], Content_Length=len(body) if announced else None
    )


def stall(after):
    """Fall silent until the hub's `release` is set."""

    def fault(handler, body):
        cut(after)(handler, body)
        handler.server.release.wait()
        handler.wfile.write(body[after:])

    return fault


def status(code, **headers):
    return lambda handler, body: handler.answer(code, b"an error page", **headers)


def altered(change):
    return lambda handler, body: handler.send_body(change(body))
