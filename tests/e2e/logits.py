"""Logits from sluice, transformers and llama.cpp, and how far apart they are."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import torch
from harness import llama_cpp, probe

torch.set_num_threads(1)

# The worst row's error with float weights. The KV cache rounds keys and values to within 2^-11, and sharp
# attention magnifies that: up to 0.0017 in llama.cpp on the tiny models.
FLOAT_LIMIT = 0.003


def feed(*inputs):
    """One call. An input is (sequence, tokens, outputs); without `outputs`, all tokens get logits."""
    return {
        "eval": [[sequence, list(tokens), *(rest or [len(tokens)])] for sequence, tokens, *rest in inputs]
    }


def decode(tokens, sequence=0):
    return [feed((sequence, [token])) for token in tokens]


def truncate(sequence, length):
    return {"truncate": [sequence, length]}


def snapshot(sequence):
    return {"snapshot": sequence}


def run_engine(path, steps, env=None, **settings):
    """Take the steps on a new engine. Settings are named as long flags are, with _ for -."""
    settings = {"model": path, "threads": 1, **settings}
    words = [word for name, value in settings.items() for word in (name.replace("_", "-"), value)]
    with tempfile.NamedTemporaryFile() as out:
        done = probe("logits", out.name, *words, stdin=json.dumps(steps), env=env)
        engine, *results = map(json.loads, done.stdout.splitlines())
        return SimpleNamespace(
            logits=np.fromfile(out.name, np.float32).reshape(-1, engine["width"]),
            devices=engine["devices"],
            lengths=[result["lengths"] for result in results],
            errors=[result["error"] for result in results],
        )


def sluice_logits(path, steps, **settings):
    run = run_engine(path, steps, **settings)
    assert not any(run.errors), run.errors
    return run.logits


def transformers_logits(model, steps):
    """What the steps should give, with each sequence's whole text computed afresh, without a cache."""
    held, wanted, computed, rows = {}, [], [], []
    for step in steps:
        if "truncate" in step:
            sequence, length = step["truncate"]
            held[sequence] = held.get(sequence, [])[:length]
        for sequence, tokens, outputs in step.get("eval", []):
            held[sequence] = held.get(sequence, []) + tokens
            wanted += [(held[sequence], outputs)] if outputs else []
    # From the end, since a longer text's logits include those of its beginnings.
    for text, outputs in reversed(wanted):
        logits = next((logits for longer, logits in computed if longer[: len(text)] == text), None)
        if logits is None:
            with torch.no_grad():
                logits = model(torch.tensor([text]), use_cache=False).logits[0].numpy()
            computed.append((text, logits))
        rows.append(logits[len(text) - outputs : len(text)])
    return np.concatenate(rows[::-1])


def llama_cpp_logits(path, text, chunk=512, *more_flags):
    """The text's tokens, and the logits after each. A chunk of 1 is decoding. From 32 on, a build with BLAS
    multiplies in floats, without rounding the activations."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "results.gguf"
        flags = f"-c 1024 -ub {chunk} -t 1 -dev none -fa off --fit off --no-escape".split() + list(more_flags)
        # With graph reuse on, this program's one-token steps of a mixture of experts are far from its own
        # results for any other chunk size.
        env = {"LLAMA_GRAPH_REUSE_DISABLE": 1, "OMP_NUM_THREADS": 1}
        llama_cpp("llama-results", "-m", path, "-p", text, "-o", out, *flags, env=env)
        saved = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(out).tensors}
    tokens = saved["tokens"].ravel().tolist()
    return tokens, saved["logits"].reshape(len(tokens), -1)


def row_errors(logits, reference):
    """Each row's RMS error, as a share of the spread of that row's reference."""
    assert logits.shape == reference.shape
    return np.sqrt(np.mean((logits - reference) ** 2, axis=1)) / reference.std(axis=1)


def worst_error(logits, reference):
    return row_errors(logits, reference).max()


def mean_error(logits, reference):
    return row_errors(logits, reference).mean()


def divergence(logits, reference):
    """The mean KL divergence from the reference's distributions."""
    ours, exact = (torch.from_numpy(rows).double().log_softmax(1) for rows in (logits, reference))
    return (exact.exp() * (exact - ours)).sum(1).mean().item()
