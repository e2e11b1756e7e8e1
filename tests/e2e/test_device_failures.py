"""A simulated device fails at each of its calls in turn."""

import json
import os
import subprocess

import numpy as np
import pytest
from checkpoints import save_model
from harness import BUILD, sluice
from logits import FLOAT_LIMIT, decode, feed, sluice_logits, truncate, worst_error
from simulation import ON_GPU_BUT_EXPERTS, environment, expert_bytes, reports, write_config

ROUND = [feed((0, range(12), 1)), *decode([12])]
# The second round shows whether a device that failed only once is still sound.
STEPS = [*ROUND, truncate(0, 0), *ROUND]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """So small that loading it takes few calls."""
    folder = tmp_path_factory.mktemp("model")
    save_model(folder, "qwen3_moe", hidden_size=32, moe_intermediate_size=32, num_experts=6)
    sluice("convert", folder, folder / "model.gguf", "--type", "F32", "-t", 1)
    return folder / "model.gguf"


@pytest.mark.parametrize("failure, stride", [("once", 1), ("lost", 5), ("later", 7)])
def test_a_failure_at_any_call_is_an_error(model, tmp_path, failure, stride):
    """A leak shows in the device's report or to the sanitizer, and a hang as a timeout."""
    text = f"{ON_GPU_BUT_EXPERTS}[device sim0]\nexpert_cache = {expert_bytes(model) // 3}B"
    command = [BUILD / "probe-logits", tmp_path / "logits", "model", model, "threads", "1", "context", "64"]
    command += ["config", write_config(tmp_path, text), "host-experts", "50%"]
    right = sluice_logits(model, ROUND)

    def run(call, steps):
        env = os.environ | environment(tmp_path, fail_at=call, failure=failure)
        (tmp_path / "report.jsonl").unlink(missing_ok=True)
        done = subprocess.run(
            command, input=json.dumps(steps), env=env, capture_output=True, text=True, timeout=600
        )
        return done, [json.loads(line)["error"] for line in done.stdout.splitlines()[1:]]

    def count_calls():
        run(0, ROUND)
        counts = reports(tmp_path)["sim0"]
        assert counts["replays"] and counts["transfer"]["late_bytes"]
        return counts["calls"]

    count_calls()  # the first use has the host's check of the device too
    for call in range(1, count_calls() + 1, stride):
        done, errors = run(call, STEPS)
        injected = reports(tmp_path)["sim0"]["injected"]
        if done.returncode:
            assert done.returncode == 1 and "injected failure" in done.stderr, (call, done.stderr)
            continue
        assert all("injected failure" in error for error in errors if error), (call, errors)
        if failure != "once":
            assert errors[-1], (call, errors)
            continue
        # Staging takes the place of an import.
        assert sum(map(bool, errors)) == (injected != "import"), (call, errors)
        if not any(errors[len(ROUND) :]):
            logits = np.fromfile(tmp_path / "logits", np.float32).reshape(-1, right.shape[1])
            assert worst_error(logits[-len(right) :], right) < FLOAT_LIMIT, call
