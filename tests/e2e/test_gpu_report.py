"""tools/benchmarks/gpu_report.py, rehearsed on the simulated device with a tiny model."""

import os
import re
import sys
import tarfile

import pytest
from harness import BUILD, ROOT, call
from tiny_models import tiny_file

SCRIPT = ROOT / "tools/benchmarks/gpu_report.py"
SIMULATED, CARELESS = (BUILD / "tests" / f"libtest-{name}.so" for name in ("simulated", "careless"))
PEERS = os.environ["LLAMA_CPP_BIN"]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def rehearse(tmp_path, cache):
    """Runs stages with the standard library alone, and returns the report."""

    def run(stages, *flags, plugin=SIMULATED, env=None, script=SCRIPT, build=BUILD, status=0):
        (tmp_path / "work").mkdir(exist_ok=True)
        flags = [
            "--stages",
            stages,
            "--work",
            "work",
            "--plugin",
            plugin,
            "--device",
            "sim0",
            "--rounds",
            1,
            *flags,
        ]
        env = {"XDG_CACHE_HOME": cache, "CARELESS_BASE": SIMULATED, **(env or {})}
        model = tiny_file("qwen3moe", "Q8_0")
        call(
            sys.executable,
            "-BS",
            script,
            build,
            "--rehearse",
            model,
            *flags,
            cwd=tmp_path,
            env=env,
            status=status,
        )
        assert not list((tmp_path / "work").iterdir())
        return (tmp_path / "gpu-report.md").read_text()

    return run


def stand_in(path, body):
    path.write_text("#!/bin/sh\n" + body)
    path.chmod(0o755)
    return path


def test_the_checks_pass_on_a_sound_device(rehearse):
    rehearse("machine,check,text,vulkan")
    report = rehearse("architectures,formats")
    assert report.count("had 0 failures") == 6 and re.search(
        r"sim0 : \d{3} right, 0 declined, 0 wrong", report
    )
    assert "Not run: there is no Vulkan device" in report and "Not run: it needs --trained" in report
    assert report.count("on sim0: prompt ") > 30 and "IQ2_S on sim0" in report


def test_a_wrong_device_fails_them(rehearse):
    # Sound at first, so that the check on first use has been passed.
    rehearse("qwen-deep", plugin=CARELESS)
    report = rehearse("check,architectures", plugin=CARELESS, env={"CARELESS": "scales-scores"}, status=1)
    assert "**FAILED**: attention" in report and "**FAILED**: qwen3-8b on sim0" in report


def test_parity_reaches_the_replayed_steps(rehearse):
    rehearse("qwen-deep", plugin=CARELESS)
    report = rehearse("architectures", plugin=CARELESS, env={"CARELESS": "fuses-a-rope-away"}, status=1)
    assert re.search(r"FAILED\*\*: qwen3-8b on sim0: prompt -?0.0000", report)


def test_nonsense_fails_the_text(rehearse):
    assert "sim0 did not say Paris" in rehearse("text", "--trained", tiny_file("qwen3moe"), status=1)


def test_the_sanitizer_runs_the_sweep_and_its_findings_count(rehearse, tmp_path):
    body = 'case "$*" in *"--kv q8_0"*) echo Invalid read; exit "$4";; esac\nshift 4\nexec "$@"\n'
    report = rehearse("sanitize-models", "--sanitizer", stand_in(tmp_path / "sanitizer", body), status=1)
    assert (report.count("memcheck is clean"), report.count("FAILED"), report.count("Invalid read")) == (
        18,
        3,
        3,
    )
    assert "cannot start ./absent" in rehearse("sanitize-ops", "--sanitizer", "./absent", status=1)


def test_a_stage_ends_when_its_time_is_up(rehearse, tmp_path):
    stuck = stand_in(tmp_path / "sanitizer", "sleep 800 &\nwait\n")
    assert "time ran out in" in rehearse("sanitize-models", "--sanitizer", stuck, "--seconds", 2, status=1)


def test_the_benchmarks_run_beside_llama_cpp(rehearse):
    report = rehearse("kernels,qwen,gpt-oss-deep,offload-next", "--llama-cuda", PEERS)
    rate = r" \d+\.\d \(\S+\) \|"
    assert re.search(rf"\| pp23 \|({rate}){{3}} \d+\.\d\d \| [\d.]+ TOP/s", report)
    assert re.search(rf"\| tg3 at depth 67 \|({rate}){{2}} \d+\.\d\d \| [\d.]+ GB/s", report)
    assert re.search(rf"\| tg3, 3 together \|({rate}){{2}} \d", report)
    assert "sim0 with auto:" in report
    assert "-ot exps=CPU" in report and "Without the expert cache" in report


def test_a_pack_runs_on_its_own_libraries(rehearse, tmp_path):
    archive = tmp_path / "pack.tar.xz"
    call(sys.executable, "-BS", SCRIPT, BUILD, "--pack", archive)
    assert archive.stat().st_size < 48 << 20
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    folder = tmp_path / "sluice-gpu"
    report = rehearse(
        "cpu",
        script=folder / "gpu_report.py",
        build=folder,
        env={"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "loaded"},
    )
    assert "| pp7 |" in report
    logs = [log.read_text() for log in tmp_path.glob("loaded.*")]
    loaded = {
        path for log in logs if "libsluice-cpu" in log for path in re.findall(r"calling init: (\S+)", log)
    }
    assert any(path.startswith(f"{folder}/lib/libopenblas") for path in loaded)
    assert not [
        path for path in loaded if re.search("lib(jansson|curl|edit)", path) and str(folder) not in path
    ]
