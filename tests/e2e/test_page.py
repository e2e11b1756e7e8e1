"""The page at /, in headless Chromium. Screenshots are left in the build's tests/screenshots."""

import functools
import http.server
import re
import threading

import pytest
from browser import ENTER, ESCAPE, FOREIGN, RELEASE, SHIFT, TAB, Browser
from harness import BUILD
from serving import CHAT, Server, asking, eventually, saying, tiny_model
from simulation import environment, write_config

MARKUP = '<img src=x onerror="window.ran=1"><b>&amp;</b> é世界'
ANSWER = (
    "Sort a copy, so that the list stays as it is:\n\n```python\nbest = sorted(scores)[-3:]\n```\n\nDone."
)
THOUGHT = "They want the three largest."
FLAKY = ["--plugin", BUILD / "tests/libtest-flaky.so", "-ngl", 99, "-c", 1 << 17, "-ub", 64]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def browser(chromium):
    chromium.emulate()
    yield chromium
    chromium.run("if (location.protocol === 'http:') sessionStorage.clear()")
    chromium.visit("about:blank")
    assert not [line for line in chromium.complaints() if "Uncaught" in line]


@pytest.fixture(scope="module")
def server():
    with Server("--alias", MARKUP) as running:
        yield running


def enter(browser, server):
    browser.visit(server.url)
    browser.wait_for("#load", "idle")


def steer(browser, fields):
    """Add fields to the page's next requests, such as a grammar that puts words into the model's mouth."""
    script = """
        const fields = arguments[0], plain = window.plainFetch = window.plainFetch || window.fetch;
        window.fetch = (path, options) => {
          if (!options.body) return plain(path, options);
          window.sent = JSON.parse(options.body);
          return plain(path, {...options, body: JSON.stringify({...window.sent, ...fields})});
        }"""
    browser.run(script, fields)


def paste(browser, text):
    browser.devtools("Input.insertText", text=text)


def await_end(browser, replies):
    eventually(lambda: len(browser.texts(".assistant")) == replies and browser.text("#send") == "Send")


def converse(browser, text, reply, replies=1):
    steer(browser, saying(reply))
    browser.click("#draft")
    paste(browser, text)
    browser.click("#send")
    await_end(browser, replies)


def test_a_chat_by_keyboard_with_its_reasoning_folded(browser, server):
    enter(browser, server)
    browser.photograph("empty")
    steer(browser, saying(f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}"))
    browser.press(f"The best three?{SHIFT}{ENTER}{RELEASE}In Python.{ENTER}")
    await_end(browser, 1)
    assert browser.text(".user") == "The best three?\nIn Python."
    assert browser.texts(".answer pre") == ["best = sorted(scores)[-3:]\n"]
    assert THOUGHT not in browser.text("body")
    browser.press(SHIFT + TAB)
    browser.press(ENTER)
    assert browser.text("details .text") == THOUGHT
    written = len(f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}") + 1
    assert re.match(
        rf"{written} tokens at [\d.,]+ tokens/s · prompt of 45 ", browser.text(".assistant .note")
    )

    browser.command("/refresh")
    browser.wait_for(".assistant", "Done")
    converse(browser, "Thanks", "Welcome.", 2)
    earlier = {"role": "assistant", "content": ANSWER, "reasoning_content": THOUGHT}
    assert browser.run("return window.sent.messages")[1:] == [earlier, {"role": "user", "content": "Thanks"}]
    assert int(browser.wait_for(".note", r"(\d+) from the cache")[1]) >= 45 + written - 1
    browser.click("#clear")
    assert not browser.texts("article") and not browser.complaints()


def test_text_stays_text_and_nothing_comes_from_elsewhere(browser, server):
    enter(browser, server)
    converse(browser, MARKUP, f"<think>\n{MARKUP}\n</think>\n\n{MARKUP}\n```\n{MARKUP}")
    browser.click(".assistant summary")
    assert browser.texts("#model, .text > *") == [MARKUP] * 5
    assert browser.run("return [window.ran, document.querySelectorAll('article img, article b')]") == [
        None,
        [],
    ]
    lines = "```not code``` here\n\n\n  a\n\nb\r\nc"
    converse(browser, "Again", lines, 2)
    assert browser.texts(".answer")[-1] == lines
    assert "no experts" in browser.text("#no-cache")
    loaded = browser.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(url.startswith(server.url + "/") for url in loaded) and not browser.complaints()
    # The same server by another name is elsewhere, and the policy stops the page from going there.
    script = """
        const url = arguments[0], breached = window.breached = [];
        addEventListener("securitypolicyviolation", (event) => breached.push(event.effectiveDirective));
        fetch(url, {}).catch(() => {});
        document.body.append(Object.assign(new Image(), {src: url}));
        document.head.append(Object.assign(document.createElement("link"), {rel: "stylesheet", href: url}));
        setTimeout(() => { try { document.body.innerHTML = "<b>"; } catch {} });"""
    browser.run(script, f"http://{FOREIGN}:{server.port}/health")
    expected = {"connect-src", "img-src", "style-src-elem", "require-trusted-types-for"}
    eventually(lambda: set(browser.run("return window.breached")) == expected)


def test_a_refused_message_is_given_back(browser, server):
    enter(browser, server)
    paste(browser, "word " * 500)
    browser.press(ENTER)
    browser.wait_for("#failure", "prompt is too long: 2519 tokens")
    assert browser.run("return document.getElementById('draft').value") == "word " * 500
    assert not browser.texts("article")


def test_progress_live_speed_stopping_and_failure(browser, tmp_path):
    gate = tmp_path / "gate"
    with Server(*FLAKY, env={"FLAKY_GATE": str(gate)}) as own:
        try:
            enter(browser, own)
            paste(browser, "A long report. " * 8000)
            browser.press(ENTER)
            eventually(lambda: own.metrics()["prompt_tokens_total"] > 2000)
            gate.touch()
            pattern = r"([\d,]+) of 120,019 tokens · ([\d.,]+) tokens/s · about (?:(\d+) min )?(\d+) s left"
            found = browser.wait_for(".assistant .note", pattern)
            read, speed, minutes, seconds = (float(text.replace(",", "")) for text in found.groups("0"))
            assert 60 * minutes + seconds >= 0.99 * (120019 - read) / speed
            assert 0 < browser.run("return document.querySelector('.assistant progress').position") < 1
            browser.wait_for("#load", "1 running")
            browser.wait_for("#prompt-speed", r"\d")
            browser.photograph("prefill")
            browser.press(ESCAPE)
            eventually(lambda: own.metrics()["disconnects_total"] == 1)
            assert browser.run("return document.getElementById('draft').value.length") == 120000
        finally:
            gate.unlink(missing_ok=True)

        browser.run("document.getElementById('draft').select()")
        steer(browser, {"grammar": 'root ::= ([a-z] [a-z] [a-z] " ")+', "ignore_eos": True})
        browser.press("Go on for ever." + ENTER)
        browser.wait_for(".assistant .note", "tokens/s · prompt")
        browser.wait_for("#reply-speed", r"[1-9]")
        assert browser.text("#send") == "Stop"
        browser.click("#send")
        browser.wait_for(".assistant .note", "stopped$")
        eventually(lambda: own.metrics()["disconnects_total"] == 2)
        assert re.match("[a-z]{3} ", browser.text(".assistant .answer"))

        gate.write_text("fail")
        browser.press("More." + ENTER)
        browser.wait_for("#failure", "the cable fell out")
    browser.wait_for("#offline", "does not answer")
    with Server("--port", own.port, "--alias", "successor"):
        browser.wait_for("#model", "successor")
        eventually(lambda: not browser.texts("#offline"))


@pytest.mark.parametrize("cached", [0, 20000])
def test_the_time_left_allows_for_attention(browser, server, cached):
    def seconds(position):  # a token at 8,000 costs twice what the first does
        return (position + position**2 / 16000) / 100

    enter(browser, server)
    total = cached + 10000
    for end in range(cached + 3000, total, 2000):
        reports = [
            dict(total=total, cache=cached, processed=read, time_ms=1000 * (seconds(read) - seconds(cached)))
            for read in range(cached + 40, end, 40)
        ]
        script = "return import('./page/message.js').then((module) => module.forecast(arguments[0]))"
        truth = seconds(total) - seconds(reports[-1]["processed"])
        assert browser.run(script, reports)["seconds"] == pytest.approx(truth, rel=0.02)


def test_nothing_is_shown_without_the_key(browser):
    key = "k-93fä7e"
    with Server("--api-key", key, "--alias", "private-name") as own:
        browser.visit(own.url)
        browser.wait_for("#unlock", "API key")
        browser.press("wrong" + ENTER)
        browser.wait_for("#wrong-key", "does not accept")
        browser.photograph("locked")
        assert not re.search("private-name|llama|cpu|2,?048", browser.command("/source", "GET"))
        paste(browser, f" {key} ")
        browser.press(ENTER)
        browser.wait_for("#model", "private-name")
        converse(browser, "my-own-words", "Hello.")
        visited = browser.run(
            "return [location.href, ...performance.getEntries().map((entry) => entry.name)]"
        )
        assert not any("93f" in text for text in [*visited, own.log, browser.command("/source", "GET")])
        assert browser.run("return [localStorage.length, document.cookie]") == [0, ""]
        browser.command("/refresh")
        browser.wait_for(".user", "my-own-words")
        browser.click("#lock")
        browser.wait_for("#unlock", "API key")
        left = browser.command("/source", "GET") + browser.run("return JSON.stringify(sessionStorage)")
        assert not re.search("private-name|my-own-words|93f", left)


def test_the_placement_and_the_expert_cache_of_simulated_gpus(browser, tmp_path):
    rules = """
        [device sim0]\nexpert_cache = 3MiB\nmemory = 64MiB\n[device sim1]\nmemory = 32MiB
        [layers all]\ndevice = sim0\nexperts = cpu\n[layers 0-1]\ndevice = sim1\nexperts = sim1
        [layers 2]\nexperts = sim0\n[layers 11]\nexperts 0-2 = sim1"""
    devices = ("sim0", "sim1")
    flags = ["--config", write_config(tmp_path, rules, devices), "--alias", "tiny-moe, on simulated GPUs"]
    flags += ["--spec-type", "none"]  # or rejected drafts would pick experts too
    with Server(*flags, model=tiny_model(layers=12, experts=16), env=environment(tmp_path, devices)) as own:
        enter(browser, own)
        rows = dict(zip(browser.texts("#map p > span"), browser.texts("#map p small"), strict=True))
        assert rows["Attention"] == "0–1 on sim1; 2–11 on sim0"
        assert rows["Experts"] == "0–1 on sim1; 2 on sim0; 3–10 on cpu → sim0; 11 on cpu → sim0 + 3 on sim1"
        plan = own.call("/plan")
        for device, card in zip(plan["devices"], browser.texts(".device"), strict=True):
            total = sum(device[f"{use}_bytes"] for use in ["weights", "kv", "scratch", "expert_cache"])
            assert card.startswith(device["name"]) and f"{total / 2**20:.1f} MiB of " in card
        assert "of 64.0 MiB" in browser.texts(".device")[0] and "Expert cache" in browser.texts(".device")[0]
        assert browser.text("#slots") == f"room for {plan['devices'][0]['expert_slots']} of {9 * 16 - 3}"

        converse(browser, "The best three, in Python?", f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}")
        eventually(lambda: not own.metrics()["requests_processing"])
        metrics = own.metrics()
        picks = [metrics[f"expert_picks_{kind}_total"] for kind in ["cached", "streamed", "cpu"]]
        # Each token picks two experts in each of eight layers, and at most two where some are pinned.
        tokens = metrics["prompt_tokens_total"] + metrics["tokens_predicted_total"] - 1
        assert 16 * tokens <= sum(picks) <= 18 * tokens and 0 < picks[0] < sum(picks)
        eventually(lambda: browser.text("#hit-rate") == f"{100 * picks[0] / sum(picks):.1f}%")
        grounds = set()
        for scheme in ["light", "dark"]:
            browser.emulate(scheme=scheme)
            grounds.add(browser.run("return getComputedStyle(document.body).backgroundColor"))
            browser.photograph(scheme)
        assert len(grounds) == 2
        browser.emulate(1920, 1000)
        browser.photograph("wide")

        browser.emulate(360, 740)
        for name, shown, hidden in [("phone-chat", "#draft", "#map"), ("phone-machine", "#map", "#draft")]:
            assert browser.texts(shown) and not browser.texts(hidden)
            edges = "[...document.querySelectorAll('body *')].map((e) => e.getBoundingClientRect().right)"
            assert max(browser.run(f"return {edges}")) <= 360
            browser.photograph(name)
            browser.click("#flip")
        assert not browser.complaints()


@pytest.fixture
def other_site(tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html><title>Elsewhere</title>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever).start()
        yield site.server_port
        site.shutdown()


def test_other_sites_can_neither_use_nor_read_the_server(browser, server, other_site):
    attempts = """
        const [url, route, request] = arguments, post = {method: "POST", body: JSON.stringify(request)};
        const loads = (tag, src) => new Promise((onload, onerror) =>
          document.body.append(Object.assign(document.createElement(tag), {onload, onerror, src})));
        const json = {"Content-Type": "application/json"};
        return Promise.allSettled([
          fetch(`${url}/props`),
          fetch(url + route, post).then((response) => response.json()),
          fetch(url + route, {...post, headers: json}).then((response) => response.json()),
          fetch(url + route, {...post, mode: "no-cors", referrerPolicy: "no-referrer"}),
          fetch(`${url}/metrics`, {mode: "no-cors"}),
          loads("img", `${url}/page/icon.svg`),
          loads("iframe", url),
        ]).then((results) => results.map((result) => result.status === "fulfilled"));"""
    before = server.metrics()["requests_total"]
    browser.visit(f"http://{FOREIGN}:{other_site}/")
    assert not any(browser.run(attempts, server.url, CHAT, asking(CHAT, "a"))[:-1])
    browser.command("/frame", id=0)
    assert not browser.texts("header")
    browser.command("/frame", id=None)
    # As after DNS rebinding: the other site's name leads to the server.
    browser.visit(f"http://{FOREIGN}:{server.port}/")
    assert "foreign_host" in browser.text("body")
    assert server.metrics()["requests_total"] == before
    # A program on loopback may call it.
    browser.visit(f"http://127.0.0.1:{other_site}/")
    assert all(browser.run(attempts, server.url, CHAT, asking(CHAT, "a"))[:3])
