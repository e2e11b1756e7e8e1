"""bench --profile on a device with queues: the tables of links and waiting, and the Chrome trace."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
from harness import BUILD, refusal, sluice
from tiny_models import tiny_file

STREAMING = ["--plugin", BUILD / "tests/libtest-simulated.so", "-cmoe", "--expert-cache", "sim0=off"]
TEST = ["-p", 64, "-n", 0, "-r", 1, "-t", 1]


@pytest.fixture(scope="module")
def model():
    return tiny_file("qwen3moe")


def test_the_tables_and_the_trace_account_for_the_same_work(model, tmp_path):
    path = tmp_path / "trace.json"
    flags = [*STREAMING, "--host-experts", "50%", "--trace", path, "-o", "json"]
    (result,) = json.loads(sluice("bench", "-m", model, *TEST, *flags).stdout)
    profile, events = result["profile"], json.loads(path.read_text())
    devices = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    spans = [event for event in events if event["ph"] == "X"]
    lines = {
        (line.get("op") or line["activity"], line["device"]): line
        for line in profile["ops"] + profile["links"]
    }
    assert {("experts", "cpu"), *((name, "sim0") for name in ["experts", "upload", "fetch", "wait"])} <= set(
        lines
    )
    for (name, device), line in lines.items():
        own = [span["dur"] for span in spans if (span["name"], devices[span["pid"]]) == (name, device)]
        assert len(own) == line["calls"] and sum(own) == pytest.approx(
            line["seconds"] * 1e6, rel=1e-5, abs=len(own)
        )
    for track in {(span["pid"], span["tid"]) for span in spans}:
        times = sorted((span["ts"], span["dur"]) for span in spans if (span["pid"], span["tid"]) == track)
        assert all(begin + length <= after + 1 for (begin, length), (after, _) in pairwise(times))
    # Two layers route every token, and the last only the one that needs logits.
    picks, used = profile["picks"], profile["experts"]["mean_tokens"] * profile["experts"]["count"] / 64
    assert (
        sum(picks.values()) == (2 * 64 + 1) * used and picks["cpu"] and picks["streamed"] + picks["resident"]
    )


def test_the_trace_goes_to_a_temporary_file_by_default(model, tmp_path):
    done = sluice("bench", "-m", model, *TEST, *STREAMING, "--profile", env={"TMPDIR": str(tmp_path)})
    path = Path(re.search(r"the trace is in (\S+);", done.stderr)[1])
    assert path.parent == tmp_path and any(
        event["name"] == "attention" for event in json.loads(path.read_text())
    )
    assert "| wait " in done.stdout and "Picks of experts held in RAM" in done.stdout


def test_a_trace_that_cannot_be_written_is_an_error(model, tmp_path):
    assert "cannot write the trace" in refusal(
        "bench", "-m", model, *TEST, "--trace", tmp_path / "no/trace.json"
    )
    assert "No such file" in refusal(
        "bench", "-m", model, *TEST, "--profile", env={"TMPDIR": tmp_path / "no"}
    )
