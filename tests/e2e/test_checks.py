"""check-backend on devices with their own memory, and the check of a GPU on its first use."""

import json

import pytest
from harness import BUILD, sluice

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
