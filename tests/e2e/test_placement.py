"""Which device runs what, shown with the example plugin, and how the weights are held in memory."""

import json

import gguf
import numpy as np
import pytest
from harness import BUILD, plan, refusal, sluice
from logits import FLOAT_LIMIT, decode, feed, run_engine, sluice_logits, transformers_logits, worst_error
from tiny_models import random_tokens, tiny_file, tiny_model

EXAMPLE = BUILD / "tests/libtest-example.so"
FLAKY = BUILD / "tests/libtest-flaky.so"
TOKENS = random_tokens(40)
STEPS = [feed((0, TOKENS[:36])), *decode(TOKENS[36:])]
LINEAR = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate_inp"]


@pytest.fixture(scope="module")
def model():
    return tiny_file("qwen3moe")


@pytest.fixture
def ini(tmp_path):
    """Writes rules, which start on line 3, after the lines that load the example."""

    def write(rules):
        path = tmp_path / "rules.ini"
        path.write_text(f"[plugins]\nload = {EXAMPLE}\n{rules}\n")
        return path

    return write


def tensors_on(device, report):
    return {tensor["name"] for tensor in report["tensors"] if tensor["device"] == device}


def linear_weights(*layers, names=LINEAR):
    return {f"blk.{layer}.{name}.weight" for layer in layers for name in names}


def test_a_plugin_takes_over_its_op(model):
    run, alone = run_engine(model, STEPS, plugin=EXAMPLE, threads=2), sluice_logits(model, STEPS)
    assert run.devices.startswith("example, cpu")
    assert 0 < worst_error(run.logits, alone) < FLOAT_LIMIT
    assert worst_error(run.logits, transformers_logits(tiny_model("qwen3moe"), STEPS)) < FLOAT_LIMIT


def test_a_run_with_the_plugin_gives_the_same_text(model):
    flags = ["run", "-m", model, "--raw", "-p", "hello", "-n", 12, "--temp", 0, "-t", 1]
    assert sluice(*flags, "--plugin", EXAMPLE).stdout == sluice(*flags).stdout != "\n"


def test_the_profile_shows_who_ran_each_op(model):
    flags = ["-p", 8, "-n", 0, "-r", 1, "-t", 1, "--profile", "-o", "json", "--plugin", EXAMPLE]
    (test,) = json.loads(sluice("bench", "-m", model, *flags).stdout)
    ran = {(row["op"], row["device"]) for row in test["profile"]["ops"]}
    assert {("linear", "example"), ("experts", "cpu")} <= ran and ("linear", "cpu") not in ran


def test_the_plan_lists_each_tensor_once_and_the_declined_ops(model):
    report = plan(model, "--plugin", EXAMPLE)
    sizes = {tensor.name: tensor.n_bytes for tensor in gguf.GGUFReader(model).tensors}
    assert sorted((t["name"], t["bytes"]) for t in report["tensors"]) == sorted(sizes.items())
    for device in report["devices"]:
        assert device["weights_bytes"] == sum(sizes[name] for name in tensors_on(device["name"], report))
    # Keys and values of 3 layers, 2 heads of 64 half-precision numbers each, for 1024 tokens.
    assert [device["kv_bytes"] for device in report["devices"]] == [0, 2 * 3 * 2 * 64 * 2 * 1024]
    counts = dict(embed=3, norm=7, rope=6, kv_store=3, attention=3, route=3, experts=3)
    assert {note["op"]: note["count"] for note in report["declined"]} == counts
    text = sluice("plan", "-m", model, "--plugin", EXAMPLE, "-t", 1).stdout
    assert "example declines experts (3 in a pass): only linear is implemented" in text


@pytest.mark.parametrize(
    "rules, on_example",
    [
        ("", linear_weights(0, 1, 2) | {"output.weight"}),
        ("[layers 0-1]\ndevice = cpu", linear_weights(2) | {"output.weight"}),
        (
            "[layers all]\ndevice = cpu\n[layers 1]\ndevice = example\n[model]\noutput = cpu",
            linear_weights(1),
        ),
        ("[layers all]\nattention = cpu\n[model]\noutput = cpu", linear_weights(0, 1, 2, names=LINEAR[4:])),
        ("[tensors]\ncpu = *\nexample = blk.2.attn_output.*", {"blk.2.attn_output.weight"}),
        ("[tensors]\ncpu = *\n[layers all]\nexperts = example", set()),
    ],
)
def test_rules_place_tensors_and_keep_the_logits(model, ini, rules, on_example):
    assert tensors_on("example", plan(model, "--config", ini(rules))) == on_example
    run = run_engine(model, STEPS, config=ini(rules))
    assert ("example" in run.devices) == bool(on_example)
    difference = worst_error(run.logits, sluice_logits(model, STEPS))
    assert difference < FLOAT_LIMIT and (difference > 0) == bool(on_example)


def test_naming_only_the_cpu_leaves_a_plugin_out(model):
    run = run_engine(model, STEPS, plugin=EXAMPLE, device="cpu")
    assert "example" not in run.devices and np.array_equal(run.logits, sluice_logits(model, STEPS))


def test_gpu_layers_count_from_the_output(model):
    """The flaky device calls itself a GPU, and takes norms."""
    expected = {"output_norm.weight"} | linear_weights(2, names=["attn_norm", "ffn_norm"])
    assert tensors_on("flaky", plan(model, "--plugin", FLAKY, "-ngl", 2)) == expected
    assert np.array_equal(sluice_logits(model, STEPS, n_gpu_layers=99), sluice_logits(model, STEPS))


@pytest.mark.parametrize(
    "rules, line, cause",
    [
        ("[layers all]\ndevice = cuda7", 4, "no device 'cuda7' in use; the devices are: example cpu"),
        ("[device cuda7]\nmemory = 1GiB", 3, "no device 'cuda7'"),
        ("[layers 0]\ndevice = cpu\n[layers 3-9]\ndevice = cpu", 6, "matches no tensor"),
        ("[layers all]\nshared_experts = cpu", 4, "matches no tensor"),
        ("[tensors]\n\ncpu = blk.*.ffn_donw_exps.*", 5, "matches no tensor"),
        ("[layers 0]\nexperts 2-6 = cpu", 4, "numbered 0 to 5"),
        ("[tensors]\ncpu = blk.0.attn_q.*\nexample = blk.0.attn_k.*", 5, "one op reads both"),
        ("[device cpu]\nthreads = 1\nmemory = 8MiB", 3, "does not fit"),
    ],
)
def test_refused_rules(model, ini, rules, line, cause):
    path = ini(rules)
    for command in [["plan"], ["run", "--raw", "-p", "hello"]]:
        message = refusal(*command, "-m", model, "--config", path)
        assert f"{path}:{line}: " in message and cause in message


def test_a_memory_limit_is_exact(model):
    (cpu,) = plan(model, "-c", 512)["devices"]
    needed = cpu["weights_bytes"] + cpu["kv_bytes"] + cpu["scratch_bytes"]
    flags = ["run", "-m", model, "--raw", "-p", "hello", "-n", 1, "-c", 512, "-t", 1, "--memory"]
    sluice(*flags, f"{needed}B")
    assert ", 1000 bytes too many" in refusal(*flags, f"{needed - 1000}B")


@pytest.mark.parametrize("settings", [["no_mmap"], ["mlock"], ["no_mmap", "mlock"]], ids="+".join)
def test_copied_or_locked_weights_give_the_same_logits(settings):
    path = tiny_file("llama-tied", "Q8_0")  # more than one piece of a copy, and within a usual 'ulimit -l'
    assert 2 << 20 < path.stat().st_size < 4 << 20
    held = sluice_logits(path, STEPS, **dict.fromkeys(settings, "on"))
    assert np.array_equal(held, sluice_logits(path, STEPS))


def test_cpu_moe_is_accepted_for_a_dense_model():
    assert tensors_on("cpu", plan(tiny_file("qwen3"), "-cmoe"))


def test_an_open_range_of_experts_ends_at_the_last(model, tmp_path):
    path = tmp_path / "rules.ini"
    path.write_text("[layers all]\nexperts 1- = cpu\n")
    assert "blk.0.ffn_down_exps.weight" in tensors_on("cpu", plan(model, "--config", path))
