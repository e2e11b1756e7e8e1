"""The aarch64 build under qemu. CTest does not list this suite, which needs the build of .ci/arm.sh."""

import json
import os
from pathlib import Path

import logits
import numpy as np
import pytest
from harness import call, sluice
from logits import FLOAT_LIMIT, decode, feed, mean_error, run_engine, transformers_logits, worst_error
from tiny_models import converted, random_tokens, tiny_file, tiny_model, with_weights_of

ARM_BUILD = Path(os.environ["SLUICE_ARM_BUILD"])
# The least that qemu offers for each level, so that an instruction of a higher one is a crash.
CPUS = {"portable": "cortex-a72", "dotprod": "cortex-a76", "i8mm": "max,sve=off,pauth=off"}
LEVELS = ["dotprod", "i8mm"]
TOKENS = random_tokens(76)
STEPS = [feed((0, TOKENS[:69])), feed((0, TOKENS[69:72])), *decode(TOKENS[72:])]


def emulate(cpu, program, *args, page=4096, **options):
    qemu = ["-L", os.environ["SLUICE_ARM_ROOT"], "-cpu", cpu, "-p", page]
    return call("qemu-aarch64", *qemu, ARM_BUILD / program, *args, **options)


def emulated_logits(level, path, **settings):
    """With pages of 64 KiB, as some Arm kernels have."""

    def probe(name, *args, **options):
        return emulate(CPUS[level], f"probe-{name}", *args, page=64 << 10, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logits, "probe", probe)
        run = run_engine(path, STEPS, **settings)
    assert run.devices == f"cpu ({level})" and not any(run.errors)
    return run.logits


def checked_levels(level, *flags):
    words = ["check-backend", "--device", "cpu", "--no-timings", "-t", 1, "-o", "json", *flags]
    devices = json.loads(emulate(CPUS[level], "sluice", *words).stdout)["devices"]
    for device in devices:
        assert {(result["verdict"], result["declined"]) for result in device["results"]} == {("right", 0)}
    return [device["variant"] for device in devices]


@pytest.mark.parametrize(
    "cpu, variants",
    [
        ("cortex-a72", "portable"),
        ("a64fx", "portable"),  # Armv8.2 without sdot
        ("cortex-a76", "dotprod,portable"),
        ("max", "i8mm,dotprod,portable"),
    ],
)
def test_the_levels_follow_the_processor(cpu, variants):
    done = emulate(cpu, "sluice", "devices", "--device", "cpu", "-t", 1, "-o", "json")
    assert [device["variants"] for device in json.loads(done.stdout)["devices"]] == [variants]


def test_a_level_that_the_processor_lacks_is_refused():
    done = emulate(CPUS["dotprod"], "sluice", "check-backend", "--device", "cpu", "--isa", "i8mm", status=1)
    assert "i8mm" in done.stderr and "dotprod" in done.stderr


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("flags", [["--quick"], ["--op", "attention"]], ids=["quick", "attention"])
def test_check_backend(level, flags):
    assert checked_levels(level, "--isa", level, *flags) == [level]


def test_every_product_at_every_level():
    """The levels share one run, since the reference takes most of the time."""
    assert checked_levels("i8mm", "--op", "linear") == ["i8mm", "dotprod", "portable"]


@pytest.mark.parametrize("level, name, kind", [("dotprod", "qwen3next", "F32"), ("i8mm", "qwen3moe", "BF16")])
def test_float_models(level, name, kind):
    exact = transformers_logits(tiny_model(name) if kind == "F32" else with_weights_of(name, kind), STEPS)
    assert worst_error(emulated_logits(level, tiny_file(name, kind)), exact) < FLOAT_LIMIT


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("kind, cache", [("Q4_K_M", "f16"), ("Q4_0", "q8_0")])
def test_quantised_models(level, kind, cache):
    """Rounding activations to 8 bits makes the error, so the native build's is the measure."""
    path, settings = tiny_file("qwen3moe", kind), dict(cache_type_k=cache, cache_type_v=cache)
    exact = transformers_logits(with_weights_of("qwen3moe", kind), STEPS)
    usual = mean_error(logits.sluice_logits(path, STEPS, **settings), exact)
    ours = emulated_logits(level, path, threads=2, **settings)
    assert mean_error(ours, exact) < 1.1 * usual < 0.06
    assert worst_error(ours, exact) < 2.5 * usual


def test_convert_writes_the_same_file(tmp_path):
    native, path = converted("qwen3moe", "Q4_K_M"), tmp_path / "arm.gguf"
    emulate(
        CPUS["portable"], "sluice", "convert", native.parent / "qwen3moe", path, "--type", "Q4_K_M", "-t", 1
    )
    assert np.array_equal(np.fromfile(path, np.uint8), np.fromfile(native, np.uint8))


def test_text_beyond_ascii_gives_the_same_tokens():
    """A plain char is unsigned on Arm."""
    words = ["tokenize", "-m", converted("qwen3moe", "Q4_K_M"), "-p", "Ça naïve\t東京 🙂\x7f\u00a0ÿ"]
    assert emulate(CPUS["portable"], "sluice", *words).stdout == sluice(*words).stdout != ""
