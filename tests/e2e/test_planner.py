"""The planner's choices for described machines and real models' shapes, and the config that it writes."""

import json
import re
from pathlib import Path

import pytest
from harness import BUILD, refusal, sluice

MACHINES = Path(__file__).resolve().parents[2] / "conf/machines"
GIB = 1 << 30
PARTS = ["weights_bytes", "kv_bytes", "expert_cache_bytes", "scratch_bytes"]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    def make(preset):
        path = tmp_path_factory.getbasetemp() / f"{preset}.gguf"
        if not path.exists():
            sluice("synth", "--headers-only", preset, path)
        return path

    return make


@pytest.fixture
def twins(tmp_path):
    """The 16 GB machine with a second card of the same kind."""
    text = (MACHINES / "gpu-16gb.ini").read_text()
    path = tmp_path / "twins.ini"
    path.write_text(text + text[text.index("[device cuda0]") :].replace("cuda0", "cuda1"))
    return path


def flags_for(model, machine):
    return ["-m", model, "--machine", MACHINES / f"{machine}.ini" if isinstance(machine, str) else machine]


def plan(model, machine, *flags):
    report = json.loads(sluice("plan", *flags_for(model, machine), "-o", "json", *flags).stdout)
    report["devices"] = {device["name"]: device for device in report["devices"]}
    for device in report["devices"].values():
        device["total"] = sum(device[part] for part in PARTS)
        assert device["total"] <= device["budget_bytes"] or device["name"] == "cpu"
    return report


def layers_on(report, device, role):
    return {t["layer"] for t in report["tensors"] if t["device"] == device and t["role"] == role}


def test_a_model_that_fits_is_all_on_the_gpu_and_the_rest_is_context(shapes):
    report = plan(shapes("qwen3-coder-30b-a3b"), "two-gpus")
    assert {tensor["device"] for tensor in report["tensors"]} == {"cuda0"}
    first = report["devices"]["cuda0"]
    assert report["context"] >= 32768 and first["budget_bytes"] - first["total"] < GIB / 4
    assert report["devices"]["cuda1"]["left_out"] and not report["devices"]["cuda1"]["total"]


def test_experts_that_do_not_fit_are_streamed_and_cached(shapes):
    report = plan(shapes("qwen3-coder-next"), "gpu-16gb")
    gpu = report["devices"]["cuda0"]
    assert layers_on(report, "cuda0", "attention") == layers_on(report, "cpu", "experts") == set(range(48))
    assert {t["moves_to"] for t in report["tensors"] if t["role"] == "experts"} == {"cuda0"}
    assert report["chunk"] >= 10240 and gpu["expert_cache_bytes"] > 6 * GIB
    assert gpu["budget_bytes"] - gpu["total"] < GIB / 64


@pytest.mark.parametrize("setting", ["cuda0=off", "off"])
def test_without_a_cache_the_spare_memory_holds_whole_layers(shapes, setting):
    report = plan(shapes("qwen3-coder-next"), "gpu-16gb", "--expert-cache", setting)
    assert report["devices"]["cuda0"]["expert_slots"] == 2 * 512
    assert 6 <= len(layers_on(report, "cuda0", "experts")) < 48


def test_a_dense_model_that_does_not_fit_keeps_its_first_layers_on_the_cpu(shapes):
    report = plan(shapes("qwen3.5-27b"), "egpu")
    on_cpu = layers_on(report, "cpu", "ffn")
    assert on_cpu and on_cpu == set(range(len(on_cpu))) and layers_on(report, "cuda0", "ffn")
    assert layers_on(report, "cpu", "attention") == on_cpu


def test_the_rest_is_fitted_around_rules(shapes, tmp_path):
    rules = tmp_path / "rules.ini"
    rules.write_text(
        "[layers 0-1]\ndevice = cuda0\n[layers 2]\ndevice = cpu\n[layers 3]\nexperts 0-15, 40 = cuda1"
    )
    report = plan(shapes("qwen3-coder-next"), "two-gpus", "--config", rules)
    assert layers_on(report, "cuda0", "experts") == {0, 1} and layers_on(report, "cpu", "attention") == {2}
    pinned = {t["layer"]: t["pinned"] for t in report["tensors"] if t.get("pinned")}
    assert pinned == {3: {"cuda1": [*range(16), 40]}} and report["devices"]["cuda0"]["expert_slots"] > 4000


@pytest.mark.parametrize("flags", [[], ["-ngl", 99]])
def test_a_second_gpu_takes_what_the_first_cannot_hold(shapes, twins, flags):
    report = plan(shapes("qwen3-30b-a3b"), twins, *flags)
    assert {tensor["device"] for tensor in report["tensors"] if tensor["layer"] >= 0} == {"cuda0", "cuda1"}
    alone = plan(shapes("qwen3-30b-a3b"), twins, "--device", "cuda0,cpu")["predicted"]
    assert report["predicted"]["decode_ts"] > alone["decode_ts"]


def test_a_gpu_on_a_narrow_link_is_left_out_with_the_reason(shapes):
    text = sluice("plan", *flags_for(shapes("qwen3-coder-next"), "two-gpus")).stdout
    assert re.search(r"cuda1 is not used: a prompt of \d+ tokens would take \d+% longer", text)
    assert re.search(r"experts +cpu > cuda0", text)


def test_a_gpu_slower_than_the_cpu_is_used_only_if_named(shapes, tmp_path):
    slow = tmp_path / "slow.ini"
    slow.write_text((MACHINES / "egpu.ini").read_text().replace("430 GB/s", "5 GB/s"))
    assert "longer with it" in plan(shapes("qwen3-8b"), slow)["devices"]["cuda0"]["left_out"]
    assert layers_on(plan(shapes("qwen3-8b"), slow, "--device", "cuda0"), "cuda0", "attention")


def test_a_named_gpu_that_can_hold_nothing_says_so(shapes):
    report = plan(shapes("qwen3-8b"), "egpu", "--device", "cuda0", "--memory", "cuda0=100MiB")
    assert "too small" in report["devices"]["cuda0"]["left_out"]


def test_the_chunk_shrinks_to_suit_a_small_largest_buffer(shapes):
    flags = [
        "-m",
        shapes("qwen3-8b"),
        "--plugin",
        BUILD / "tests/libtest-simulated.so",
        "--output",
        "cpu",
        "-o",
        "json",
    ]
    report = json.loads(sluice("plan", *flags, env={"SIM_MEMORY": "16G", "SIM_LARGEST_BUFFER": "20M"}).stdout)
    assert report["chunk"] < 2048 and layers_on(report, "sim0", "ffn") == set(range(36))


def test_unified_memory_is_counted_once(shapes):
    devices = plan(shapes("gpt-oss-120b"), "orin-64gb")["devices"]
    assert devices["cuda0"]["unified"] and devices["cpu"]["weights_bytes"]
    held = devices["cuda0"]["total"] + devices["cpu"]["total"] - devices["cpu"]["weights_bytes"]
    assert 0.9 * devices["cpu"]["budget_bytes"] < held < devices["cpu"]["budget_bytes"]


def test_rules_that_cannot_fit_name_their_line_and_the_shortfall(shapes, tmp_path):
    rules = tmp_path / "rules.ini"
    rules.write_text("\n[layers all]\ndevice = cuda0\n")
    message = refusal("plan", *flags_for(shapes("qwen3-coder-next"), "gpu-16gb"), "--config", rules)
    assert f"{rules}:3: the plan does not fit on cuda0" in message and "bytes too many" in message


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(
    "preset, machine, flags",
    [
        ("qwen3-coder-next", "gpu-16gb", []),
        ("gpt-oss-120b", "two-gpus", ["--expert-cache", "cuda0=off", "-ot", r"blk\.[01]\.ffn_.*_exps=cuda1"]),
        ("gemma-3-4b", "thor", []),
        ("qwen3.5-27b", "egpu", []),
    ],
)
def test_the_written_config_gives_the_same_plan(shapes, tmp_path, preset, machine, flags, fixed):
    text = sluice("plan", *flags_for(shapes(preset), machine), *flags, "-o", "ini").stdout
    assert "\n;; [layers " in text
    path = tmp_path / "written.ini"
    path.write_text(text.replace("\n;; ", "\n") if fixed else text)
    assert plan(shapes(preset), machine, "--config", path) == plan(shapes(preset), machine, *flags)
