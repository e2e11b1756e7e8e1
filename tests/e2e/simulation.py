"""Engines on the simulated devices of tests/simulated, planned from described rates so that runs repeat."""

import json
import tempfile
from pathlib import Path

import gguf
from harness import BUILD
from logits import run_engine

PLUGINS = dict(
    sim="tests/libtest-simulated.so",
    cuda="tests/libtest-cuda.so",
    vulkan="libsluice-vulkan.so",
    cpu="libsluice-cpu.so",
)
# Tiny models gain nothing from a real GPU. Beside so slow a CPU they do.
CPU = "[device cpu]\nmemory = 8GiB\nproducts = 2 GOP/s\nattention = 1 GOP/s\nbandwidth = 0.5 GB/s\n"
GPU = "memory = 1GiB\nproducts = 200 GOP/s\nattention = 100 GOP/s\nbandwidth = 20 GB/s\n"
GPU += "round_trip = 5 us\nop_overhead = 1 us\n"
ON_GPU_BUT_EXPERTS = "[layers all]\ndevice = sim0\nexperts = cpu\n"


def write_config(folder, text="", devices=("sim0",), link=0.5):
    """A config with the plugins and their machine. `link` is the described rate, in GB/s."""
    gpus = "".join(f"[device {name}]\n{GPU}link = {link} GB/s\n" for name in devices)
    (folder / "machine.ini").write_text(CPU + gpus)
    paths = dict.fromkeys(PLUGINS[name.rstrip("01")] for name in [*devices, "cpu"])
    loads = "".join(f"load = {BUILD / path}\n" for path in paths)
    model = f"machine = machine.ini\ndevices = {','.join(devices)}"
    (folder / "config.ini").write_text(f"[plugins]\n{loads}[model]\n{model}\n{text}\n")
    return folder / "config.ini"


def environment(folder, devices=("sim0",), **variables):
    """`variables` are the SIM_ ones, in lower case."""
    variables |= dict(devices=sum(name.startswith("sim") for name in devices), report=folder / "report.jsonl")
    # With these the host checks a device only on its first use after a build.
    once = dict(XDG_CACHE_HOME=str(BUILD / "tests/cache"), SIM_DESCRIPTION="simulated")
    return once | {f"SIM_{name.upper()}": str(value) for name, value in variables.items()}


def reports(folder):
    """The last of each device, once it is known that the host broke no rule."""
    lines = [json.loads(line) for line in (folder / "report.jsonl").read_text().splitlines()]
    assert not [line["violation"] for line in lines if line["violation"]]
    return {line["device"]: line for line in lines}


def simulate(path, steps, text="", devices=("sim0",), link=0.5, sim=None, env=None, **settings):
    """As run_engine, where no step may fail. The result also has the devices' reports as `counts`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_config(folder, text, devices, link)
        env = environment(folder, devices, **(sim or {})) | (env or {})
        run = run_engine(path, steps, env, config=config, **settings)
        run.counts = reports(folder) if "sim0" in devices else {}
    assert not any(run.errors), run.errors
    return run


def expert_bytes(path):
    return sum(int(t.n_bytes) for t in gguf.GGUFReader(path).tensors if "_exps." in t.name)
