"""tools/benchmarks/matrix.py, rehearsed with a tiny model in the place of a large one."""

import json
import os
import sys
from statistics import median
from xml.etree import ElementTree

from harness import BUILD, ROOT, call
from tiny_models import tiny_file

LLAMA_BENCH = f"{os.environ['LLAMA_CPP_BIN']}/llama-bench"
# Prints what llama-sweep-bench does: rates that tell the depth.
SWEEP = """
import json, sys
context, step = (int(sys.argv[sys.argv.index(flag) + 1]) for flag in ("-c", "-ub"))
print("a note")
for depth in range(0, context, step):
    rates = {"speed_pp": 1e5 - depth, "speed_tg": 2e4 - depth}
    print(json.dumps({"n_kv_max": context, "pp": step, "tg": 32, "n_kv": depth, **rates}))
"""


def matrix(folder, rows, *flags, status=0):
    script = ROOT / "tools/benchmarks/matrix.py"
    common = (
        "--models",
        folder,
        "--out",
        folder,
        "--sluice",
        BUILD / "sluice",
        "--threads",
        1,
        "--rounds",
        1,
    )
    return call(sys.executable, script, *common, "--rows", rows, *flags, status=status)


def test_rows_add_up_to_a_table_and_a_chart(tmp_path):
    (tmp_path / "gemma-3-4b-Q4_0_QAT-6.gguf").symlink_to(tiny_file("llama"))
    (tmp_path / "sweep.py").write_text(SWEEP)
    matrix(tmp_path, "gemma.*depth", "--sweep", f"other={sys.executable} {tmp_path / 'sweep.py'}")
    matrix(tmp_path, "gemma.*layers$", "--peer", f"llama.cpp={LLAMA_BENCH}")

    short, deep = json.loads((tmp_path / "matrix.json").read_text()).values()
    assert list(short) == ["pp16", "pp64", "pp256", "pp2048", "tg32"]
    assert all(set(runs) == {"sluice", "llama.cpp"} for runs in short.values())
    assert all(set(runs) == {"sluice", "other"} for runs in deep.values()) and len(deep) == 6
    assert deep["tg32 at depth 16384"]["other"] == [2e4 - 16384]

    table = (tmp_path / "matrix.md").read_text()
    for runs, peer in (short["tg32"], "llama.cpp"), (deep["pp2048 at depth 16384"], "other"):
        assert f"({median(runs['sluice']) / median(runs[peer]):.2f}x)" in table
    texts = list(ElementTree.parse(tmp_path / "depth.svg").getroot().itertext())
    assert {"Prompt", "Generation", "other: gemma-3-4b Q4_0_QAT, 6 layers"} <= set(texts)


def test_an_unknown_row_lists_the_known_ones(tmp_path):
    assert "gpt-oss-20b MXFP4_MOE, all layers" in matrix(tmp_path, "nothing", status=2).stderr
