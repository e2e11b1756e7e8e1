"""The installed kit, the example plugins, the guide, and plugins built for the first version of the ABI."""

import json
import os
import re
import shutil

import pytest
from harness import BUILD, ROOT, call
from tiny_models import tiny_file

CC = os.environ.get("CC", "cc")
FROZEN = ROOT / "tests/abi-1.0"
CURRENT = ROOT / "plugins/include"
RUN = ["run", "--raw", "-p", "hello", "-n", 8, "--temp", 0, "-t", 1]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("kit")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def examples(prefix):
    out = prefix.parent / "examples"
    flags = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    call("cmake", "-S", prefix / "share/sluice/example", "-B", out, f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    call("cmake", "--build", out)
    return out


def pkg_config(prefix, *args):
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    return call("pkg-config", *args, env={"PKG_CONFIG_LIBDIR": folder}).stdout.split()


def verdicts(program, plugin, *args):
    done = call(program, "check-backend", "--plugin", plugin, "--no-timings", "-t", 1, "-o", "json", *args)
    (device,) = json.loads(done.stdout)["devices"]
    return {row["op"] for row in device["results"] + device["extensions"] if row["verdict"] == "right"}


def assert_takes_over(program, plugin, device, op):
    """The device runs that op of a model, which says what it says on the CPU."""
    model = ["-m", tiny_file("qwen3moe")]
    placed = ["--plugin", plugin, "--device", f"{device},cpu", "-ot", f"attn_norm|attn_output={device}"]
    assert (
        call(program, *RUN, *model, *placed).stdout
        == call(program, *RUN, *model, "--device", "cpu").stdout
        != "\n"
    )
    bench = call(
        program, "bench", *model, *placed, "-p", 8, "-n", 0, "-r", 1, "-t", 1, "--profile", "-o", "json"
    )
    ran = {(row["op"], row["device"]) for row in json.loads(bench.stdout)[0]["profile"]["ops"]}
    assert {each for each, where in ran if where == device} == {op}


def test_the_installation_uses_nothing_of_the_build(prefix):
    report = json.loads(
        call(prefix / "bin/sluice", "devices", "--device", "cpu", "-t", 1, "-o", "json").stdout
    )
    assert report["plugins"] and all(plugin["path"].startswith(str(prefix)) for plugin in report["plugins"])
    for path in prefix.rglob("*"):
        if path.suffix in (".pc", ".cmake"):
            assert str(ROOT) not in path.read_text() and "first" not in path.read_text()
    assert not list(prefix.rglob("*internal*")) and not list(prefix.rglob("libtest*"))


def test_the_example_builds_against_the_package_and_takes_over_its_op(prefix, examples):
    assert verdicts(prefix / "bin/sluice", examples / "libsluice-example.so", "--quick") == {"linear"}
    assert_takes_over(prefix / "bin/sluice", examples / "libsluice-example.so", "example", "linear")


def test_the_guides_device_is_right_and_takes_over_its_op(prefix, examples):
    right = verdicts(prefix / "bin/sluice", examples / "libsluice-queued.so", "--quick")
    assert right == {"norm", "memory", "queues", "timestamps"}
    assert_takes_over(prefix / "bin/sluice", examples / "libsluice-queued.so", "queued", "norm")


def test_the_guide_quotes_its_device():
    source = "".join((ROOT / "plugins/example/queued.c").read_text().split())
    quotes = re.findall(r"```c\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)
    assert len(quotes) >= 4 and all("".join(quote.split()) in source for quote in quotes)


def test_a_plugin_built_with_pkg_config_is_found_in_its_folder(prefix):
    plugin = f"{pkg_config(prefix, '--variable=plugindir', 'sluice-plugin')[0]}/libsluice-example.so"
    flags = pkg_config(prefix, "--cflags", "--libs", "sluice-plugin")
    call(CC, "-shared", "-fPIC", *flags, prefix / "share/sluice/example/example.c", "-o", plugin)
    done = call(prefix / "bin/sluice", "check-backend", "--device", "example", "--quick", "--type", "F16")
    os.remove(plugin)
    assert re.search(r"linear +F16 +right", done.stdout)


def test_programs_link_through_both_packages(prefix, tmp_path):
    includes = "".join(f"#include <{path.name}>\n" for path in (prefix / "include").iterdir())
    (tmp_path / "main.c").write_text(includes + "int main(void) { return !*sluice_version(); }\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\nfind_package(sluice 0.1 REQUIRED)\n"
        "add_executable(user main.c)\ntarget_link_libraries(user sluice::sluice)\n"
    )
    sanitized = "SLUICE_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
    extra = "-fsanitize=address,undefined" if sanitized else "-O1"
    call(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "b",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_C_FLAGS={extra}",
    )
    call("cmake", "--build", tmp_path / "b")
    call(tmp_path / "b/user")
    call(
        CC,
        extra,
        tmp_path / "main.c",
        *pkg_config(prefix, "--cflags", "--libs", "sluice"),
        "-o",
        tmp_path / "a",
    )
    call(tmp_path / "a", env={"LD_LIBRARY_PATH": pkg_config(prefix, "--variable=libdir", "sluice")[0]})


@pytest.mark.parametrize(("name", "op"), [("example", "linear"), ("queued", "norm")])
def test_a_plugin_for_the_first_abi_still_runs(tmp_path, name, op):
    plugin = tmp_path / "plugin.so"
    call(
        CC,
        "-O1",
        "-shared",
        "-fPIC",
        "-I",
        FROZEN,
        ROOT / f"plugins/example/{name}.c",
        "-o",
        plugin,
        "-lm",
        "-pthread",
    )
    assert op in verdicts(BUILD / "sluice", plugin, "--quick")
    assert_takes_over(BUILD / "sluice", plugin, name, op)


def declarations(folder):
    text = "".join(path.read_text() for path in sorted(folder.glob("*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def facts(text):
    """C expressions for where each field lies, what each constant is, and the sizes that may not change."""
    structs = re.findall(r"typedef struct \{(.*?)\n\} (\w+);", text, re.S)
    structs += [(body, name) for name, body in re.findall(r"struct (\w+) \{(.*?)\n\};", text, re.S)]
    for body, name in structs:
        calls = re.findall(r"\(\*(\w+)\)", body)
        for field in calls + re.findall(r"(\w+)(?:\[\w+\])? *[,;]", re.sub(r"\(\*[^;]*;", "", body)):
            yield f"offsetof({name}, {field})"
            if name != "sluice_op":
                yield f"sizeof((({name} *)0)->{field})"
    yield from (f"sizeof(sluice_{name})" for name in ("op", "tensor", "span", "projection", "copy", "fault"))
    constants = re.findall(r"SLUICE_\w+", " ".join(re.findall(r"enum \{(.*?)\}", text, re.S)))
    yield from (name for name in constants if name not in ("SLUICE_ABI_MINOR", "SLUICE_OP_KINDS"))


def changes_since_the_first_abi(current, folder):
    frozen = declarations(FROZEN)
    lines = "".join(f'printf("%s %zu\\n", "{fact}", (size_t){fact});\n' for fact in facts(frozen))
    source = folder / "facts.c"
    source.write_text(f'#include "sluice_extensions.h"\n#include <stdio.h>\nint main(void) {{\n{lines}}}\n')
    values = []
    for headers in (FROZEN, current):
        call(CC, "-I", headers, source, "-o", folder / "facts")
        values.append(set(call(folder / "facts").stdout.splitlines()))
    assert len(values[0]) > 300
    today = " ".join(declarations(current).split())
    spelt = re.findall(r'\w[\w *]*\(\*\w+\)\([^;]*;|#define \w+ "\w+"', frozen)
    return sorted(values[0] - values[1]) + [text for text in spelt if " ".join(text.split()) not in today]


def test_the_abi_has_only_grown(tmp_path):
    assert changes_since_the_first_abi(CURRENT, tmp_path) == []


@pytest.mark.parametrize(
    ("old", "new", "fact"),
    [
        ("uint32_t window;", "uint64_t window;", "window"),
        ("SLUICE_OP_NORM,", "SLUICE_OP_NEW, SLUICE_OP_NORM,", "SLUICE_OP_NORM"),
        ("(*close)(void *device)", "(*close)(void *device, int how)", "close"),
    ],
)
def test_a_break_of_the_abi_is_noticed(tmp_path, old, new, fact):
    headers = shutil.copytree(CURRENT, tmp_path / "include")
    for path in headers.iterdir():
        path.write_text(path.read_text().replace(old, new))
    assert any(fact in change for change in changes_since_the_first_abi(headers, tmp_path))
