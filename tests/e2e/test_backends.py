"""Loading plugins, `sluice devices` and `sluice check-backend`."""

import json
import math
import os
import re
import shutil

import pytest
from harness import BUILD, call, refusal, sluice

EXAMPLE, MISFIT, ROUNDING, NO_ENTRY = (
    BUILD / "tests" / f"libtest-{name}.so" for name in ("example", "misfit", "rounding", "no_entry")
)
EXTENSIONS = ("memory", "queues", "replay", "timestamps", "rounding")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def check(*args, **options):
    return json.loads(sluice("check-backend", "-o", "json", *args, **options).stdout)


def devices(*args, **options):
    return json.loads(sluice("devices", "-o", "json", *args, **options).stdout)


def test_every_cpu_variant_is_right():
    report = check("--device", "cpu", "--no-timings", "-t", 3)
    assert report["devices"][-1]["variant"] == "portable"
    for variant in report["devices"]:
        assert len({result["op"] for result in variant["results"]}) == 12
        assert all(result["verdict"] == "right" for result in variant["results"])


def test_the_example_is_right_for_every_type():
    (device,) = check("--plugin", EXAMPLE, "--op", "linear", "--no-timings")["devices"]
    assert device["device"] == "example" and len(device["results"]) >= 12
    assert all(r["right"] > 50 and r["declined"] == r["wrong"] == 0 for r in device["results"])


def test_timings_are_given_for_what_is_right():
    embed, linear, _ = check("--plugin", EXAMPLE, "--type", "q8_0")["devices"][0]["results"]
    assert (embed["verdict"], embed["reason"]) == ("declined", "only linear is implemented")
    assert "prefill" not in embed
    assert linear["prefill"]["tokens"] > linear["decode"]["tokens"] == 1
    work = linear["prefill"]["operations_per_second"] * linear["prefill"]["seconds"]
    assert work == pytest.approx(2 * 2048 * 4096 * linear["prefill"]["tokens"], rel=1e-4)


@pytest.mark.parametrize(
    ("op", "type_name", "flaws"),
    [
        (
            "linear",
            "Q4_K",
            {
                "truncates": ", not ",
                "saturates": ", not ",
                "off_by_a_little": ", not ",
                "divides_by_zero": "nan, not",
                "trusts_scratch": "nan, not",
                "writes_padding": "wrote outside the rows",
                "overruns_scratch": "wrote outside the scratch",
                "takes_any_feature": "feature bit",
                "fails": "failed to run linear: the device fell off the bus",
            },
        ),
        (
            "experts",
            "Q8_0",
            {
                "drops_a_unit": ", not ",
                "fills_holes": ", not ",
                "forgets_late_tokens": ", not ",
                "leaves_gate_unclamped": ", not ",
                "leaves_up_unclamped": ", not ",
                "adds_whole_bias": ", not ",
            },
        ),
        (
            "attention",
            None,
            {
                "misses_a_deep_key": ", not ",
                "rounds_to_8_bits": ", not ",
                "reads_stale_slots": "nan, not",
                "skips_maximum": "nan, not",
                "widens_window": ", not ",
                "scales_sinks": ", not ",
            },
        ),
        (
            "route",
            None,
            {
                "ties_high": "ids[",
                "repeats_on_nan": "repeated",
                "weighs_with_bias": "weights[",
                "forgets_floor": "weights[",
            },
        ),
    ],
)
def test_allowed_rounding_passes_and_each_flaw_fails(op, type_name, flaws):
    only = ["--op", op, *(["--type", type_name] if type_name else [])]
    report = check(
        "--plugin", ROUNDING, "--device", ",".join(["sound", *flaws]), "--no-timings", *only, status=1
    )
    results = {device["device"]: device["results"][0] for device in report["devices"]}
    assert results["sound"]["verdict"] == "right"
    for name, words in flaws.items():
        assert results[name]["verdict"] == "wrong", name
        assert words in results[name]["reason"] and "F32[" in results[name]["case"]


def test_the_text_report_shows_the_smallest_failing_case():
    def sizes(text):
        shapes = re.findall(r"logits F32\[(\d+),(\d+)\], ids I32\[(\d+)", text)
        return [math.prod(map(int, shape)) for shape in shapes]

    only = ["--device", "ties_high", "--op", "route"]
    done = sluice("check-backend", "--plugin", ROUNDING, "--verbose", *only, status=1)
    assert "WRONG" in done.stdout and len(sizes(done.stderr)) > 10
    assert sizes(done.stdout) == [min(sizes(done.stderr))]


def test_a_read_out_of_bounds_names_its_case():
    message = refusal("check-backend", "--plugin", ROUNDING, "--device", "reads_past", "--op", "linear")
    assert "reads_past crashed in linear (x F32[" in message and "out of bounds" in message


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("no-table", "returned no table"),
        ("other-major", "built for plugin ABI"),
        ("short", "fewer than the"),
        ("no-run", "lacks one of"),
        ("no-driver", "the driver is not installed"),
        ("no-device", "found no device"),
        ("twins", "misfit is already taken"),
        ("example", f"example is already taken by {EXAMPLE.resolve()}"),
        ("comma", 'name "a,b"'),
        ("busy", "cannot open the device misfit: the device is busy"),
        *((f"short-{table}", f"its {table} table has 8 bytes, fewer than the") for table in EXTENSIONS),
        *((f"empty-{table}", f"its {table} table lacks") for table in EXTENSIONS),
        *((f"only-{table}", f"it has a {table} table, but not the") for table in EXTENSIONS[1:4]),
    ],
)
def test_a_named_plugin_must_load(mode, words):
    assert words in refusal("devices", "--plugin", EXAMPLE, "--plugin", MISFIT, env={"MISFIT": mode})


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--plugin", NO_ENTRY], "does not export sluice_plugin_entry"),
        (["--plugin", __file__], "invalid ELF header"),
        (["--plugin", "libm.so.6"], "No such file"),
        (["--plugin", EXAMPLE, "--device", "cpu,gpu7"], "no device named gpu7; the devices are example, "),
        (["--isa", "mmx"], "portable"),
        (["--op", "linaer"], " linear* "),
    ],
)
def test_bad_names_are_refused(args, words):
    assert words in refusal("check-backend", *args)


def test_variants_and_threads_reach_the_plugin():
    def opened(*args):
        done = sluice(
            "check-backend", "--plugin", MISFIT, "--op", "norm", "-o", "json", *args, env={"MISFIT": "cpu"}
        )
        return [device["variant"] for device in json.loads(done.stdout)["devices"]], done.stderr

    assert opened()[0] == ["fast", "slow"]
    variants, log = opened("--isa", "SLOW", "-t", 2, "-tb", 5)
    assert variants == ["slow"] and "opening slow with 5 threads" in log and "fast" not in log


def test_kernels_choose_the_variant_of_any_device(tmp_path):
    def variants(*args):
        return [d["variant"] for d in check("--plugin", MISFIT, "--op", "norm", "--quick", *args)["devices"]]

    (tmp_path / "a.ini").write_text("[device misfit]\nkernels = Slow\n")
    assert variants("--kernels", "misfit=slow") == variants("--config", tmp_path / "a.ini") == ["slow"]
    assert variants("--kernels", "misfit=auto") == ["fast", "slow"]
    assert variants("--device", "cpu", "--kernels", "portable") == ["portable"]
    assert "can be: fast,slow" in refusal("devices", "--plugin", MISFIT, "--kernels", "misfit=quick")
    assert "no device named gpu7" in refusal("devices", "--kernels", "gpu7=fast")


def test_twins_and_software_devices_are_used_only_if_named():
    def names(*args):
        report = devices("--plugin", MISFIT, "-t", 1, *args, env={"MISFIT": "one-gpu-twice"})
        used = [d["name"] for d in report["devices"] if "misfit" in d["name"]]
        return used, {d["name"]: d["reason"] for d in report["unused"] if "misfit" in d["name"]}

    assert names() == (
        ["misfit0"],
        {"misfit1": "it is the same hardware as misfit0", "misfit2": "it is not worth using unasked"},
    )
    assert names("--device", "misfit1") == (["misfit1"], {})
    assert names("--device", "misfit0,misfit1,misfit2") == (["misfit0", "misfit1", "misfit2"], {})
    assert names("--kernels", "misfit2=slow")[0] == ["misfit0", "misfit2"]
    text = sluice("devices", "--plugin", MISFIT, "-t", 1, env={"MISFIT": "shy"}).stdout
    assert "Used only if named: misfit" in text
    assert "add --device misfit" in refusal("check-backend", "--plugin", MISFIT, env={"MISFIT": "shy"})


def test_a_table_may_end_before_its_extensions():
    env = {"MISFIT": "empty-memory", "MISFIT_WITHOUT_EXTENSIONS": 1}
    assert check("--plugin", MISFIT, "--op", "norm", "--quick", env=env)["devices"][0]["device"] == "misfit"


def test_quick_reaches_every_op_and_type():
    results = check("--device", "cpu", "--isa", "portable", "--quick", "-t", 1)["devices"][0]["results"]
    types = set(refusal("check-backend", "--op", "none").split("the types are ")[1].split())
    assert len({r["op"] for r in results}) == 12 and all(2 <= r["right"] <= 18 for r in results)
    for op in ("linear", "experts"):
        assert {r["format"] for r in results if r["op"] == op} == types


def test_plugins_are_found_beside_the_programs_and_nowhere_else(tmp_path):
    for folder in ("bin", "lib/sluice", "here"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(BUILD / "sluice", tmp_path / "bin")
    shutil.copy(BUILD / "libsluice.so.0", tmp_path / "lib")
    shutil.copy(EXAMPLE, tmp_path / "here/libsluice-example.so")
    shutil.copy(EXAMPLE, tmp_path / "lib/libother.so")
    shutil.copy(MISFIT, tmp_path / "bin/libsluice-misfit.so")
    (tmp_path / "lib/libsluice-empty.so").touch()

    def run(**options):
        env = {"LD_LIBRARY_PATH": "../lib", "MISFIT": "busy"}
        return call("../bin/sluice", "devices", "-o", "json", cwd=tmp_path / "here", env=env, **options)

    assert "there is no CPU backend" in run(status=1).stderr
    shutil.copy(BUILD / "libsluice-cpu.so", tmp_path / "lib/sluice")
    report = json.loads(run().stdout)
    assert [device["name"] for device in report["devices"]] == ["cpu"]
    assert {os.path.relpath(plugin["path"], tmp_path): plugin["skipped"] for plugin in report["plugins"]} == {
        "lib/libsluice-empty.so": "file too short",
        "lib/sluice/libsluice-cpu.so": None,
        "bin/libsluice-misfit.so": "cannot open the device misfit: the device is busy",
    }


def test_devices_lists_named_plugins_first_and_failures_too():
    report = devices("--plugin", MISFIT, "--plugin", ROUNDING, "--plugin", MISFIT, "--device", "misfit,fails")
    misfit, fails, cpu = report["devices"]
    assert (misfit["description"], misfit["operations_per_second"], misfit["error"]) == (
        "not UTF-8: ?",
        0,
        None,
    )
    assert "fell off the bus" in fails["error"]
    assert min(cpu[key] for key in cpu if key.endswith("_per_second")) > 0
    assert report["threads"] >= 1 and report["memory_available"] > 0
    assert "GOP/s" in sluice("devices", "--device", "cpu").stdout


def test_rates_are_cached_until_something_changes(tmp_path, cache):
    plugin = shutil.copy(BUILD / "libsluice-cpu.so", tmp_path)

    def rates(threads=1):
        cpu = devices("--plugin", plugin, "--device", "cpu", "-t", threads)["devices"][-1]
        return [cpu[key] for key in cpu if key.endswith("_per_second")]

    first = rates()
    assert rates() == first
    (entry,) = (cache / "sluice/memo").iterdir()
    entry.write_bytes(entry.read_bytes()[::-1])
    repaired = rates()
    assert repaired[1:] != first[1:] and rates() == repaired
    os.utime(plugin, (1, 1))
    rebuilt = rates()
    assert rebuilt != repaired and rates(2) != rebuilt and rates() == rebuilt
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert min(rates()) > 0
