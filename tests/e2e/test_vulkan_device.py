"""The Vulkan backend as a device: how it is found, its extensions, and how it fails."""

import json

import pytest
from gpu_steps import STEPS
from harness import refusal, sluice
from lavapipe import check, lavapipe
from logits import run_engine
from tiny_models import tiny_file

COMBINE = "check-backend --device vulkan0 --kernels vulkan0=plain --op combine --quick -t 1".split()


def last_counts(report):
    return json.loads(report.read_text().splitlines()[-1])


def test_without_a_driver_the_cpu_still_runs():
    done = sluice("devices", "-t", 1, env={"VK_DRIVER_FILES": "/dev/null"})
    assert "no Vulkan driver is installed" in done.stdout and done.stdout.startswith("cpu")


@pytest.mark.parametrize(
    "dropped, finding", [("vkFreeMemory", "vkDestroyDevice"), ("vkCmdPipelineBarrier2", "SYNC-HAZARD")]
)
def test_the_validation_layer_would_speak(dropped, finding):
    with lavapipe(drop=dropped) as env:
        output = sluice(*COMBINE, "--op", "memory", env=env).stdout
    assert "Validation" in output and finding in output


def test_a_software_device_is_used_only_if_named():
    with lavapipe() as env:
        assert "Used only if named: vulkan0 (llvmpipe" in sluice("devices", "-t", 1, env=env).stdout


@pytest.mark.parametrize("layer", [{}, dict(discrete=1, largest=1 << 18)])
@pytest.mark.parametrize("part", ["memory", "queues", "timestamps"])
def test_extensions(part, layer):
    check("plain", "--op", part, declines=bool(layer), **layer)


def test_recorded_sequences():
    check("plain", "--op", "sequences", "--quick")


@pytest.mark.parametrize("op", ["embed", "linear", "experts"])
def test_tensors_in_parts(op):
    check("plain", "--op", op, "--type", "Q2_K", declines=True, largest=96 << 10)


@pytest.mark.parametrize("call", [1, 2, 10, 19, 20])
def test_a_failed_allocation_has_a_cause_and_leaks_nothing(call, tmp_path):
    with lavapipe(fail=f"vkAllocateMemory {call}", report=tmp_path / "counts", discrete=1) as env:
        done = sluice(*COMBINE, env=env, status=1)
    assert "the device is out of memory" in done.stdout + done.stderr and "Validation" not in done.stdout
    counts = last_counts(tmp_path / "counts")
    assert counts["allocations"] == counts["frees"] == call - 1


@pytest.mark.parametrize(
    "failure, cause",
    [
        ("vkCreateDevice 1", "cannot open the device: the driver could not start"),
        ("vkCreateSemaphore 1", "cannot make a semaphore: the host is out of memory"),
        ("vkQueueSubmit2 1", "cannot submit work: the device was lost"),
    ],
)
def test_a_device_that_cannot_open(failure, cause):
    with lavapipe(fail=failure) as env:
        assert cause in refusal(*COMBINE, env=env)


def run_model(steps, report, **layer):
    with lavapipe(report=report, **layer) as env:
        settings = dict(devices="vulkan0", kernels="vulkan0=plain", parallel=2, context=256, chunk=128)
        return run_engine(tiny_file("qwen3moe"), steps, env, **settings).errors, last_counts(report)


@pytest.fixture(scope="module")
def start_up(tmp_path_factory):
    """The counts of a run without steps, once the first has left its checks and timings in the cache."""
    report = tmp_path_factory.mktemp("vulkan") / "counts"
    run_model([], report)
    return run_model([], report)[1]


def test_start_up_makes_all_memory_and_pipelines(start_up, tmp_path):
    errors, counts = run_model(STEPS, tmp_path / "counts")
    assert not any(errors) and counts["submits"] > start_up["submits"]
    assert counts["frees"] == counts["allocations"] == start_up["allocations"]
    assert counts["pipelines"] == start_up["pipelines"] > 0


def test_pipelines_are_recalled(start_up):
    assert start_up["recalled"] > 0


@pytest.mark.parametrize("function, count", [("vkQueueSubmit2", "submits"), ("vkWaitSemaphores", "waits")])
def test_a_lost_device_fails_every_later_step(start_up, function, count, tmp_path):
    errors, counts = run_model(STEPS, tmp_path / "counts", fail=f"{function} {start_up[count] + 1}")
    assert "the device was lost" in next(filter(None, errors)) and errors[-1]
    assert counts["frees"] == counts["allocations"]
