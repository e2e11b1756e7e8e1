"""Machine files, the configs in conf/ that go with them, and the rates that are measured of a link."""

import json
import re

import pytest
from harness import BUILD, ROOT, refusal, sluice
from placement import hollow_model

GIB = 2**30
MACHINES = ROOT / "conf/machines"
EXAMPLE = (ROOT / "docs/machines.md").read_text().split("```ini\n")[1].split("```")[0]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return lambda preset="qwen3-30b-a3b": hollow_model(BUILD, preset, folder)


@pytest.fixture
def machine(tmp_path):
    def write(text):
        (tmp_path / "machine.ini").write_text(text, newline="")
        return tmp_path / "machine.ini"

    return write


def plan(model, machine, *flags):
    return json.loads(sluice("plan", "-m", model, "--machine", machine, "-o", "json", *flags).stdout)


@pytest.mark.parametrize(
    "name, preset, whole_on_gpu",
    [
        ("thor", "gpt-oss-120b", True),
        ("orin-64gb", "qwen3-coder-next", True),
        ("gpu-16gb", "qwen3-coder-next", False),
        ("two-gpus", "qwen3-coder-next", False),
        ("two-gpus", "qwen3-8b", True),
        ("egpu", "gpt-oss-120b", False),
        ("cpu-only", "qwen3-30b-a3b", False),
    ],
)
def test_each_config_plans_for_its_machine(shapes, name, preset, whole_on_gpu):
    report = plan(shapes(preset), MACHINES / f"{name}.ini", "--config", ROOT / f"conf/{name}.ini")
    devices = {device["name"]: device for device in report["devices"]}
    used = {
        name: sum(device[f"{part}_bytes"] for part in ["weights", "kv", "scratch", "expert_cache"])
        for name, device in devices.items()
    }
    assert all(used[name] <= device["budget_bytes"] for name, device in devices.items())
    assert sum(tensor["bytes"] for tensor in report["tensors"]) == report["model"]["bytes"]
    homes = {(tensor["role"], tensor["device"]) for tensor in report["tensors"] if tensor["layer"] >= 0}
    on_cpu = {role for role, device in homes if device == "cpu"}
    if name == "cpu-only":
        assert list(devices) == ["cpu"] and devices["cpu"]["budget_bytes"] == 58 * GIB
    elif whole_on_gpu:
        assert not on_cpu
        assert not devices["cuda0"]["unified"] or sum(used.values()) <= devices["cpu"]["budget_bytes"]
    else:
        assert on_cpu == {"experts"} and used["cuda0"] > 0.9 * devices["cuda0"]["budget_bytes"]
    assert all(used[name] or device["left_out"] for name, device in devices.items())


def test_a_file_as_people_type_it(shapes, machine):
    expected = plan(shapes(), machine(EXAMPLE))
    typed = "\ufeff" + EXAMPLE.replace("\n", "  # note\r\n  ").replace("[device cuda0]", "[Device CUDA0]")
    for clean, other in [
        ("2.4 TOP/s", "2400 gflops"),
        ("90 TOP/s", '"90TOPS"'),
        ("760 GB/s", "0.76 TB/s"),
        ("link = 24 GB/s", "Link: 24000mb/s"),
        ("round_trip = 20 us", "round-trip = 0.02 ms"),
        ("3 us", "3 µs"),
        ("15GiB", "15 GB"),
    ]:
        assert clean in typed
        typed = typed.replace(clean, other)
    report = plan(shapes(), machine(typed))
    assert report["devices"] == expected["devices"] and report["tensors"] == expected["tensors"]
    for speed in ["prefill_ts", "decode_ts"]:
        assert report["predicted"][speed] == pytest.approx(expected["predicted"][speed])


@pytest.mark.parametrize(
    "old, new, line, cause",
    [
        ("24 GB/s", "24", 12, "link: expected a positive number with its unit, such as 12 GB/s"),
        ("24 GB/s", "-1 GB/s", 12, "expected a positive number"),
        ("24 GB/s", "nan GB/s", 12, "expected a positive number"),
        ("24 GB/s", "6,8 GB/s", 12, "not '6,8 GB/s'"),
        ("24 GB/s", "40 Gb/s", 12, "counts bits"),
        ("link = 24 GB/s", "", 7, "[device cuda0] needs a line such as link = "),
        ("link", "lnik", 12, "the nearest is 'link'"),
        ("memory = 15GiB", "", 7, "needs a line such as memory = "),
        ("memory = 15GiB", "memory = 15GiB\nunified = on", 7, "shares the memory of [device cpu]"),
        ("memory = 15GiB", "kind = cpu", 8, "expected gpu or other"),
        ("memory = 58GiB", "link = 1 GB/s", 2, "does not apply to [device cpu]"),
        ("[device cuda0]", "[device CPU]", 7, "described twice"),
        ("[device cuda0]", "[model]", 7, "only sections such as [device cpu]"),
        ("[device cpu]", "", 2, "must come after a header"),
        ("[device cpu]", "[device host]", 1, "needs a section [device cpu]"),
    ],
)
def test_a_bad_file_names_its_line(shapes, machine, old, new, line, cause):
    path = machine(EXAMPLE.replace(old, new))
    message = refusal("plan", "-m", shapes(), "--machine", path)
    assert f"{path}:{line}: " in message and cause in message


def test_a_described_device_runs_nothing(shapes, machine):
    assert "only describes the device cuda0" in refusal(
        "bench", "-m", shapes(), "--machine", machine(EXAMPLE)
    )


def test_the_prediction_follows_the_described_rates(shapes, machine):
    slow = re.sub(r"= ([\d.]+) (TOP|GB)/s", lambda m: f"= {float(m[1]) / 2} {m[2]}/s", EXAMPLE)
    fast, halved = (
        plan(shapes(), machine(text), "--devices", "cpu")["predicted"] for text in [EXAMPLE, slow]
    )
    for speed in ["prefill_ts", "decode_ts"]:
        assert fast[speed] == pytest.approx(2 * halved[speed], rel=1e-5)  # reports have six digits


def test_a_link_is_not_measured_as_faster_than_it_is(tmp_path):
    flags = ["--plugin", BUILD / "tests/libtest-simulated.so", "--device", "sim0", "-t", 1, "-o", "json"]
    env = dict(XDG_CACHE_HOME=tmp_path, SIM_LINK=2e8, SIM_DECLINE="linear,attention")
    link = json.loads(sluice("devices", *flags, env=env).stdout)["devices"][0]["memory"]
    assert 0 < link["link_bytes_per_second"] <= 2e8
    assert link["round_trip_seconds"] >= 2 * 1024 / 2e8
