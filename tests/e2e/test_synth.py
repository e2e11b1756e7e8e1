"""sluice synth: files that llama.cpp runs, with weights that route as a trained model's do."""

import filecmp
import signal
import subprocess
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from harness import BUILD, llama_cpp, refusal, sluice

MOE = "qwen3-30b-a3b"


@pytest.fixture
def out(tmp_path):
    """A path whose folder is emptied afterwards, as these files are large."""
    yield tmp_path / "out.gguf"
    for path in tmp_path.iterdir():
        path.unlink()


def chat(path):
    flags = "--jinja --single-turn --no-warmup --no-display-prompt --fit off --temp 0 -n 2 -c 256 -t 1"
    return llama_cpp("llama-completion", "-m", path, "-p", "é", *flags.split()).stdout.split()


@pytest.mark.parametrize("preset", sluice("synth", "--list").stdout.split())
def test_both_programs_plan_each_preset_from_its_headers(out, preset):
    sluice("synth", preset, out, "--headers-only")
    assert out.stat().st_blocks * 512 < 16 << 20 and out.stat().st_size > 2 << 30
    assert " layers, " in sluice("plan", "-m", out, "-c", 256).stdout
    assert "--headers-only" in refusal("run", "-m", out, "-p", "a", "-c", 256, "--no-mmap")
    llama_cpp("llama-fit-params", "-m", out, "-c", 256, "--fit-print", "on")


@pytest.mark.parametrize("preset", ["gemma-3-4b", "qwen3.5-35b-a3b"])
def test_llama_cpp_chats(out, preset):
    sluice("synth", preset, out, "--layers", 2, "--type", "Q4_0")
    words = chat(out)
    assert len("".join(words)) >= 4 and all(word.isalpha() for word in words)


def test_weights_have_no_mean_and_routing_is_skewed(out):
    sluice("synth", MOE, out, "--layers", 1)
    weights = {}
    for tensor in gguf.GGUFReader(out).tensors:
        rows = tensor.data.reshape(-1, tensor.data.shape[-1])[: 2048 if "embd" in tensor.name else 128]
        weights[tensor.name] = values = gguf.dequantize(rows, tensor.tensor_type)
        if len(tensor.shape) > 1:
            assert abs(values.mean()) < 0.01 * values.std(), tensor.name
    scores = (
        weights["token_embd.weight"]
        * weights["blk.0.ffn_norm.weight"]
        @ weights["blk.0.ffn_gate_inp.weight"].T
    )
    load = np.bincount(np.argsort(scores)[:, -8:].ravel(), minlength=128)
    assert 4 < load.max() / load.mean() < 6
    assert np.count_nonzero(load) >= 126


def test_the_seed_decides_the_weights(out):
    for name, seed in [("a", 7), ("b", 7), ("c", 8)]:
        sluice("synth", "llama-3.1-8b", out.with_name(name), "--layers", 1, "--type", "q4_0", "--seed", seed)
    assert filecmp.cmp(out.with_name("a"), out.with_name("b"), shallow=False)
    assert not filecmp.cmp(out.with_name("a"), out.with_name("c"), shallow=False)


def test_a_kill_leaves_only_the_older_file(out):
    out.write_bytes(b"GGUF, older")
    with subprocess.Popen([BUILD / "sluice", "synth", MOE, out, "--layers", "4"]) as process:
        counters = Path(f"/proc/{process.pid}/io")
        while process.poll() is None and int(counters.read_text().split("wchar:")[1].split()[0]) < 1 << 20:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert list(out.parent.iterdir()) == [out] and out.read_bytes() == b"GGUF, older"


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["qwen4"], 1, "choose one of qwen3-30b-a3b, "),
        ([MOE, "--layers", 49], 1, "has 48 layers"),
        (["gemma-3-4b", "--layers", 1], 1, "ask for 2 to 34"),
        ([MOE, "--layers", 0], 2, "--layers"),
        ([MOE, "--type", "TQ1_0"], 1, "TQ1_0"),
        ([], 2, "PRESET OUT.gguf"),
    ],
)
def test_refusals(out, arguments, status, cause):
    assert cause in refusal("synth", *arguments, out, status=status)
    assert not out.exists()
