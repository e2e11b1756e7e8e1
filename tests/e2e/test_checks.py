"""check-backend on devices with their own memory, and the check of a GPU on its first use."""

import json
import os
import shutil

import pytest
from harness import BUILD, refusal, sluice
from tiny_models import tiny_file

SIMULATED, CARELESS = (BUILD / "tests" / f"libtest-{name}.so" for name in ("simulated", "careless"))


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CARELESS_BASE", str(SIMULATED))


def check(plugin, *args, **options):
    done = sluice("check-backend", "--plugin", plugin, "-t", 1, "-o", "json", *args, **options)
    (device,) = json.loads(done.stdout)["devices"]
    return device["results"] + device["extensions"]


@pytest.mark.parametrize(
    ("env", "extensions"),
    [
        ({"SIM_DELAY": 100, "SIM_READS_IMPORTED": 1}, "memory queues timestamps sequences"),
        (
            {"SIM_MISSING": "replay,timestamps", "SIM_IMPORT": "refuses", "SIM_READS_IMPORTED": 1},
            "memory queues",
        ),
    ],
)
def test_a_sound_device_is_right_throughout(env, extensions):
    rows = check(SIMULATED, "--quick", env=env)
    assert all(row["right"] and not row["declined"] for row in rows)
    assert [row["op"] for row in rows if row["op"] not in ("embed", "linear", "experts")][
        9:
    ] == extensions.split()


@pytest.mark.parametrize(
    ("only", "limit"),
    [("--op experts --type F16", "3M"), ("--op attention", "400K"), ("--op memory", "400K")],
)
def test_operands_beyond_the_largest_buffer_come_in_pieces(only, limit):
    (row,) = check(SIMULATED, *only.split(), "--no-timings", env={"SIM_LARGEST_BUFFER": limit})
    assert row["verdict"] == "right" and row["right"] > row["declined"]


def test_a_device_with_queues_is_timed_until_its_work_is_done():
    (queued,) = check(SIMULATED, "--op", "norm")
    assert queued["prefill"]["tokens"] > queued["decode"]["tokens"] == 1
    assert 0 < queued["prefill"]["bytes_per_second"] < 1e12


@pytest.mark.parametrize(
    ("flaw", "op", "words"),
    [
        ("aligns-copies", "memory", "has the wrong bytes"),
        ("ignores-order", "queues", "passes between the queues"),
        ("counts-nanoseconds", "timestamps", "its clock moved by"),
        ("fuses-a-rope-away", "sequences", "of x is wrong after op 4, rope"),
        ("writes-an-input", "norm", "x: it changed this input"),
        ("scales-scores", "attention", ", not "),
    ],
)
def test_each_flaw_is_found(flaw, op, words):
    assert check(CARELESS, "--op", op, "--quick")[0]["verdict"] == "right"
    (row,) = check(CARELESS, "--op", op, "--quick", env={"CARELESS": flaw}, status=1)
    assert row["verdict"] == "wrong" and words in row["reason"]


def test_the_check_of_a_lost_device_ends_at_the_case_that_lost_it():
    env = {"SIM_FAIL_CALL": "run", "SIM_FAIL_AT": 3, "SIM_FAILURE": "lost"}
    rows = check(SIMULATED, "--quick", env=env, status=1)
    assert sum(row["wrong"] for row in rows) == 1 and {row["op"] for row in rows} == {
        "embed",
        "memory",
        "queues",
        "timestamps",
    }


def generate(plugin, kind="F32"):
    return [
        "run",
        "-m",
        tiny_file("qwen3moe", kind),
        "--plugin",
        plugin,
        "-ngl",
        "all",
        "-t",
        1,
        "--raw",
        "-p",
        "a",
        "-n",
        2,
    ]


@pytest.mark.parametrize(
    ("flaw", "what"),
    [("scales-scores", "attention"), ("aligns-copies", "memory"), ("fuses-a-rope-away", "sequences")],
)
def test_a_gpu_that_answers_wrongly_is_refused_each_time(flaw, what):
    for _ in range(2):
        message = refusal(*generate(CARELESS), env={"CARELESS": flaw})
        assert f"the device sim0 failed the check of {what}" in message and "--device cpu" in message
    assert sluice(*generate(CARELESS), "--device", "cpu", env={"CARELESS": flaw}).stdout.strip()


def test_a_gpu_is_checked_once_for_each_plugin_file_and_format(tmp_path):
    plugin = shutil.copy(SIMULATED, tmp_path)

    def is_checked(kind="F32", **env):
        return "checking sim0" in sluice(*generate(plugin, kind), env=env).stderr

    assert [is_checked(), is_checked(), is_checked("Q8_0"), is_checked("Q8_0")] == [True, False] * 2
    assert is_checked(SIM_DELAY=1), "the description has changed"
    os.utime(plugin, (1, 1))
    assert is_checked() and not is_checked()


def test_devices_shows_memory_and_advises_on_a_narrow_link():
    def report(**env):
        flags = ["devices", "--plugin", SIMULATED, "--device", "sim0", "-t", 1]
        return sluice(*flags, env={"SIM_LINK": "500M", "SIM_MEMORY": "2G", **env}).stdout

    assert (
        "2.00 GiB, of which 2.00 GiB is free\n" in (text := report())
        and "the link to sim0 carries only 0." in text
    )
    assert "shared with the CPU" in (text := report(SIM_UNIFIED=1)) and "the link to" not in text
