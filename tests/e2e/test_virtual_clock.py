"""The real planner and executor on described machines. All times are simulated, by the virtual clock."""

import placement
import pytest
from harness import BUILD, ROOT

LENGTHS = [1, 8, 64, 512, 2048, 16384]
POLICIES = ["cpu", "25%", "50%", "stream"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.mark.parametrize(
    "case, staged",
    [(case, False) for case in placement.CASES if "cpu-only" not in case]
    + [("gpu-16gb=qwen3-coder-next", True), ("two-gpus=gpt-oss-120b", True)],
)
def test_the_automatic_plan_is_near_the_best_and_gains_by_each_device(folder, monkeypatch, case, staged):
    name, preset = case.split("=")
    if staged:
        monkeypatch.setenv("CLOCKED_NO_IMPORT", "1")
    model = placement.hollow_model(BUILD, preset, folder)
    for row in placement.compare(BUILD, ROOT / f"conf/machines/{name}.ini", model, LENGTHS, POLICIES):
        assert row.automatic <= 1.1 * min(row.fixed.values()), row
        assert row.automatic <= row.one_device_fewer, row


def test_the_clock_agrees_with_arithmetic(folder):
    """By its model card, Qwen3-30B-A3B has 3.3 billion active weights, of which 0.3 are the embedding. That
    is about 5 bits each to read for one token, and two operations for each token of a prompt but for the
    output layer's 0.3 billion."""
    model = placement.hollow_model(BUILD, "qwen3-30b-a3b", folder)
    one, prompt, _ = placement.compare(BUILD, ROOT / "conf/machines/cpu-only.ini", model, [1, 2048], [])
    assert one.automatic == pytest.approx(3.0e9 * 5 / 8 / 68e9, rel=0.1)
    attention = 48 * 4 * 4096 * 2048**2 / 2 / 1.9e12
    assert prompt.automatic == pytest.approx(2 * 2.7e9 * 2048 / 4.6e12 + attention, rel=0.1)
