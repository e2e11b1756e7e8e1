"""The CPU backend's AVX-512 level, in emulation."""

import json

from harness import BUILD, sluice


def test_the_emulated_level_is_right():
    plugin = BUILD / "tests/libtest-avx512.so"
    done = sluice("check-backend", "--plugin", plugin, "--no-timings", "-t", 2, "-o", "json")
    (device,) = json.loads(done.stdout)["devices"]
    assert device["variant"] == "avx512-emulated"
    assert {(result["verdict"], result["declined"]) for result in device["results"]} == {("right", 0)}
