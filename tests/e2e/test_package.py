"""The Debian packages: what they hold and need, and that it works once unpacked somewhere else."""

import gzip
import os
import re
import stat

import pytest
from harness import BUILD, ROOT, TRAINED, call

GPUS = [gpu for gpu in ("cuda", "vulkan") if (BUILD / f"libsluice-{gpu}.so").exists()]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    call("cpack", "-G", "DEB", "-B", folder, cwd=BUILD, umask=0o077)
    return {path.name.split("_")[0]: path for path in folder.glob("*.deb")}


@pytest.fixture(scope="module")
def prefix(packages, tmp_path_factory):
    """The main package alone, far from /usr."""
    folder = tmp_path_factory.mktemp("unpacked")
    call("dpkg-deb", "--extract", packages["sluice-llm"], folder)
    return (folder / "usr").rename(folder / "moved here")


def field(package, name):
    return call("dpkg-deb", "--field", package, name).stdout


def commands(prefix):
    return re.findall(r"^  (\S+)", call(prefix / "bin/sluice", "--help").stdout, re.M)


def helped_flags(prefix, command):
    lines = re.findall(r"^  ((?:-\S+, )*--\S+)", call(prefix / "bin/sluice", command, "--help").stdout, re.M)
    return {flag for line in lines for flag in line.split(", ")}


def test_a_cpu_user_gets_nothing_of_the_gpus(packages, prefix):
    assert set(packages) == {"sluice-llm", *(f"sluice-llm-{gpu}" for gpu in GPUS)}
    needed = field(packages["sluice-llm"], "Depends") + field(packages["sluice-llm"], "Recommends")
    assert "libopenblas" in needed and "libmicrohttpd" in needed
    assert not re.search("cuda|nvidia|vulkan|-dev", needed)
    (cpu,) = prefix.rglob("libsluice-*.so")
    for gpu in GPUS:
        package = packages[f"sluice-llm-{gpu}"]
        files = re.findall(r"^-.* \./usr/(.*)", call("dpkg-deb", "--contents", package).stdout, re.M)
        assert files == [f"{cpu.parent.relative_to(prefix)}/libsluice-{gpu}.so"]
        assert "sluice-llm (=" in field(package, "Depends")


def test_every_user_may_read_the_files_whatever_the_umask(prefix):
    assert [path for path in prefix.rglob("*") if not path.stat().st_mode & stat.S_IROTH] == []


def test_a_model_answers_with_nothing_of_the_checkout(prefix, tmp_path):
    flags = ["--config", prefix / "share/sluice/conf/cpu-only.ini", "--temp", 0, "-n", 12, "-t", 1]
    question = ["-p", "What is the capital of France?"]
    done = call(prefix / "bin/sluice", "run", *flags, *question, cwd=tmp_path, env={"LD_DEBUG": "files"})
    assert "Paris" in done.stdout
    loaded = re.findall(r"calling init: (.*libsluice.*)", done.stderr)
    assert len(loaded) == 2 and all(path.startswith(str(prefix)) for path in loaded)


def test_asking_for_a_gpu_says_that_its_backend_is_missing(prefix):
    done = call(prefix / "bin/sluice", "devices", "--device", "vulkan0", status=1)
    assert "no other backend is built or installed" in done.stderr


def test_the_example_builds_and_streams_a_reply(prefix, tmp_path):
    source = prefix / "share/doc/sluice/examples"
    assert len((source / "stream.c").read_text().splitlines()) <= 40
    flags = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    call("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    call("cmake", "--build", tmp_path)
    assert "Paris" in call(tmp_path / "stream", f"hf:{TRAINED}", cwd=tmp_path).stdout
    assert "absent.gguf" in call(tmp_path / "stream", "absent.gguf", status=1).stderr


def test_the_man_page_is_clean_and_has_every_flag(prefix):
    source = gzip.decompress((prefix / "share/man/man1/sluice.1.gz").read_bytes())
    page = re.sub(".\b", "", call("mandoc", "-Tascii", "-Wwarning", stdin=source).stdout)
    words = set(re.split(r"[\s,]+", page))
    for command in commands(prefix):
        assert f"sluice {command}" in page
        assert helped_flags(prefix, command) - words == set()


def completions(prefix, line):
    """What bash offers at the end of the line."""
    script = """
        source "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        "$(complete -p sluice | grep -oP '(?<=-F )\\S+')" "$1" "${@: -1}" "${@: -2:1}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    file = prefix / "share/bash-completion/completions/sluice"
    return call("bash", "-c", script, "bash", file, prefix / "bin/sluice", *line.split(" ")).stdout.split()


def test_bash_completes_commands_flags_and_choices(prefix):
    assert completions(prefix, "") == completions(prefix, "help ") == commands(prefix)
    for command in commands(prefix):
        offered = completions(prefix, f"{command} -")
        assert len(offered) == len(set(offered)) and set(offered) == helped_flags(prefix, command)
    assert completions(prefix, "pl") == ["plan"]
    assert completions(prefix, "run -m x --top-") == ["--top-k", "--top-p"]
    assert completions(prefix, "bench -o ") == ["md", "json", "csv"]
    assert completions(prefix, "run -fa a") == ["auto"]


@pytest.mark.parametrize("line", ["run -m ", "convert ", "nonsense -"])
def test_bash_is_left_to_offer_files(prefix, line):
    assert completions(prefix, line) == []


def test_systemd_accepts_the_unit(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/sluice.service").read_text()
    os.symlink(prefix / "bin/sluice", tmp_path / "sluice")
    (tmp_path / "sluice.service").write_text(unit.replace("ExecStart=", f"ExecStart={tmp_path}/"))
    done = call("systemd-analyze", "verify", "--man=no", tmp_path / "sluice.service")
    assert "sluice.service" not in done.stderr


def test_the_services_settings_read_and_stay_on_loopback(prefix, tmp_path):
    settings = (ROOT / "conf/server.ini").read_text()
    (tmp_path / "server.ini").write_text(re.sub(r"(?m)^path.*", "", settings))
    written = call(prefix / "bin/sluice", "plan", "--config", tmp_path / "server.ini", "-o", "ini").stdout
    assert "host = 127.0.0.1" in written and "api_key" not in written
