"""Flags and INI files, seen through `sluice plan -o ini`, which needs no model."""

import re
import subprocess

import pytest
from harness import BUILD, ROOT, probe, refusal, sluice

CLEAN = """\
[model]
context = 32768
kv = f16

[device cpu]
threads = 8

[device cuda0]
memory = 22GiB
expert_cache = auto
weights = copy

[chat]
chat_template_kwargs = {"note": "a ; b # c"}

[server]
host = ::1
port = 8081

[layers all]
device = cuda0

[layers 6-47]
experts = cpu
experts 0-15, 40 = cuda0

[tensors]
cpu = blk.4?.ffn_down_exps.*
"""


def written(*flags, **options):
    """The settings that a command line amounts to, without the opening comment."""
    return sluice("plan", *flags, "-o", "ini", **options).stdout.split("\n\n", 1)[1]


@pytest.fixture
def ini(tmp_path):
    def save(text):
        path = tmp_path / "my.ini"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


def each_line(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, flags=re.MULTILINE)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text,
        lambda text: text.rstrip(),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" = ", "="),
        lambda text: text.replace(" = ", ": "),
        lambda text: text.replace(" = ", "\u00a0=\u00a0"),
        lambda text: text.replace("expert_cache", "expert-cache").replace("0-15, 40", "0 - 15,40"),
        each_line(r"^", " \t "),
        each_line(r"^[^=\n]+", lambda name: name[0].upper()),
        each_line(r"^\[(.*)\]", r"[ \1 ]"),
        each_line(r"$", "  # it's a comment"),
        each_line(r"$", "; " + "long " * 100),
        each_line(r" = ", " " * 300 + "=" + " " * 300),
        each_line(r" = (.*)", r" = '\1' ; quoted"),
        each_line(r" = ([^{\n]*)$", r' = "\1"'),
    ],
)
def test_a_file_as_people_type_it(ini, retype):
    assert written("--config", ini(retype(CLEAN))) == CLEAN


def test_long_headers_keys_and_values(ini):
    numbers = ", ".join(map(str, range(0, 400, 2)))
    text = f"[server]\nalias = {'x' * 5000}\n\n[layers {numbers}]\nexperts {numbers} = cpu\n"
    assert written("--config", ini(text)) == text


def test_paths(ini, tmp_path):
    path = ini("[plugins]\nload = a#1.so\nload = ~/b.so\nload = '/c ;d.so'\n")
    (tmp_path / "sub").mkdir()
    assert written("--config", "../my.ini", "--plugin=e.so", cwd=tmp_path / "sub", env={"HOME": "/h"}) == (
        f'[plugins]\nload = {tmp_path}/sub/../a#1.so\nload = /h/b.so\nload = "/c ;d.so"\n'
        f"load = {tmp_path}/sub/e.so\n"
    )
    assert f"{tmp_path}/a b.gguf" in refusal("plan", "--config", ini("[model]\npath = a b.gguf\n"))
    assert "cannot open" in refusal("plan", "--config", path.with_name("absent.ini"))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("[modle]\n", 1, "nearest is [model]"),
        ("[layer 3]\n", 1, "nearest is [layers"),
        ("\r\n\r\n[model]\r\ncontxet = 3\r\n", 4, "nearest is 'context'"),
        ("[model]\nthreads = 3", 2, "belongs in [device cpu]"),
        ("context = 3", 1, "belongs in [model]"),
        ("[device cuda0]\nthreads = 3", 2, "belongs in [device cpu]"),
        ("[device cpu]\nmemroy = 3G", 2, "nearest is 'memory'"),
        ("[device]", 1, "needs a name"),
        ("[model]\nn_gpu_layers = 3", 2, "only a flag"),
        ("[model]\ncontext", 2, "expected KEY = VALUE"),
        ("[model]\n= 3\ncontext = 1", 2, "expected KEY = VALUE"),
        ("[model\n", 1, "expected [section]"),
        ("[model]\ncontext =", 2, "empty"),
        ("[model]\ncontext = 32,768", 2, "whole number"),
        ('[model]\npath = "a.gguf', 2, "must end with"),
        ("[model]\nkv = q4_0", 2, "not supported"),
        ("[device cpu]\nmemory = 22", 2, "with its unit"),
        ("[device cpu]\nexpert_cache = 2G", 2, "only a GPU"),
        ("[device a]\nweights = maped", 2, "nearest is mapped"),
        ("[prefill]\nhost_experts = straem", 2, "nearest is stream"),
        ("[prefill]\nhost_experts = 120 %", 2, "between 0% and 100%"),
        ("[sampling]\ntemp = 0,7", 2, "like 0.5"),
        ("[server]\nport = 70000", 2, "to 65535"),
        ("[layers 9-3]", 1, "rising ranges"),
        ("[layers last]", 1, "last 20"),
        ("[layers all]\nexpert = cpu", 2, "nearest is 'experts'"),
        ("[layers all]\nexperts 1-x = cpu", 2, "rising ranges"),
        ("[layers all]\ndevice = cpu, cuda0", 2, "one device"),
        ("[tensors]\ncpu = /(/", 2, "not a regular expression"),
        ("[tensors]\ncpu =", 2, "expected a glob"),
        ("[model]\n".encode("utf-16"), 1, "save it as UTF-8"),
    ],
)
def test_a_bad_file_names_its_line(ini, text, line, cause):
    path = ini(text)
    message = refusal("plan", "--config", path, "-o", "ini")
    assert message.startswith(f"sluice: error: {path}:{line}: ")
    assert cause in message


def test_flags_override_the_file_in_any_order(ini):
    path = ini("[model]\ncontext = 100\nparallel = 2\n")
    expected = "[model]\ncontext = 7\nparallel = 2\n"
    assert written("-c", 7, "--config", path) == written("--config", path, "--ctx_size=7") == expected


def test_a_llama_cpp_command_line_becomes_a_config(ini):
    line = (
        "-c 8192 -n 64 -t 4 -tb 8 -b 2048 -ub 512 -np 2 -ngl 99 -ot exps=CPU -cmoe -ncmoe 3 -ts 3,1 -mg 0 "
        "-ctk f16 -ctv f16 -fa on -fa --mlock --no-mmap --host 0.0.0.0 --port 1234 --api-key a#b --alias m "
        "--temp 0.6 --top-k 20 --top-p 0.9 --min-p 0 --repeat-penalty 1.1 --presence-penalty 1.5 --seed -1 "
        "--chat-template-file /t.jinja --chat-template-kwargs {} --jinja --cont-batching --isa avx2"
    )
    text = written(*line.split())
    for part in (
        "chunk = 512",
        "threads_batch = 8",
        "no_mmap = on",
        "[layers last 98, 75%-100%]\ndevice = gpu1",
    ):
        assert part in text
    assert written("--config", ini(text)) == text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "command is missing"),
        ("rnu", "nearest is 'run'"),
        ("-m x", "before the flags"),
        ("run --promt x", "nearest is --prompt"),
        ("run --ctx-szie 3", "nearest is --ctx-size"),
        ("run -ngll 3", "nearest is -ngl"),
        ("run -temp 3", "nearest is --temp"),
        ("run --port 3", "means nothing to `sluice run`"),
        ("run hello", "unexpected argument 'hello'; a model goes after -m"),
        ("run -m", "-m needs a value"),
        ("run --raw=1", "takes no value"),
        ("run -c many", "-c: expected a whole number"),
        ("run --top-p nan", "expected a number"),
        ("run -ctk q4_0", "-ctk: 'q4_0' is not supported"),
        ("run -fa off", "always flash attention"),
        ("run --spec-type draft-mtp", "use none, ngram-simple"),
        ("bench -md draft.gguf", "means nothing to `sluice bench`"),
        ("run --numa distribute", "no NUMA"),
        ("run -ot exps", "REGEX=DEVICE"),
        ("run -ts 3,x", "such as 3,1"),
        ("run --chat-template-kwargs [1]", "JSON object"),
        ("run -p a -f b", "keep one"),
        ("run -p a --raw -sys b", "keep one"),
        ("bench -p 1,,2", "between commas"),
        ("bench -p 0 -n 0", "nothing to measure"),
        ("bench -o xml", "md|json|csv"),
        ("perplexity", "-f FILE"),
        ("perplexity -f a --kl-divergence", "needs --kl-divergence-base"),
    ],
)
def test_wrong_usage(line, cause):
    assert cause in refusal(*line.split(), status=2)


def test_a_failed_write_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([BUILD / "sluice", "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "sluice: error: cannot write to standard output: No space left on device\n"


def test_help_lists_only_what_a_command_takes():
    run, bench = sluice("run", "--help").stdout, sluice("help", "bench").stdout
    assert "--top-k" in run and "--top-k" not in bench
    assert bench.count("--threads N") == 1


def test_the_reference_page_equals_the_table():
    page = (ROOT / "docs/options.md").read_text()
    rows = page.split("## Settings\n")[1].split("| --- |\n")[1].split("\n\n")[0]
    assert rows + "\n" == probe("options").stdout, "paste the output of probe-options into docs/options.md"


def test_the_reference_page_has_each_commands_flags_and_no_others():
    page = (ROOT / "docs/options.md").read_text()
    commands = re.findall(r"(?m)^  (\S+)", sluice("--help").stdout.split("Commands:\n")[1].split("\n\n")[0])
    assert "run" in commands
    for command in commands:
        assert f"## {command}\n" in page
        section = page.split(f"## {command}\n")[1].split("\n## ")[0]
        listed = set(re.findall(r"`(--[\w-]+)", " ".join(re.findall(r"(?m)^\| (.*?) \|", section))))
        help_text = sluice(command, "--help").stdout
        own = re.findall(r"(?m)^  (?:\S+, )*(--[\w-]+)", help_text.split("  --config")[0])
        assert set(own) <= listed <= set(re.findall(r"--[\w-]+", help_text)), command


def test_the_reference_pages_example_reads(ini):
    example = (ROOT / "docs/options.md").read_text().split("```ini\n")[1].split("```")[0]
    assert "experts 0-15, 40 = cuda0" in written("--config", ini(re.sub(r"(?m)^path.*", "", example)))
