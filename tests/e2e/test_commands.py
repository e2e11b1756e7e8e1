"""run, bench and plan, end to end."""

import csv
import json
import re
import statistics

import pytest
from checkpoints import save_model
from harness import ROOT, llama_cpp, refusal, sluice, trained_folder
from terminal import Terminal

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "Q8_0.gguf"
    sluice("convert", trained_folder(), path, "--type", "Q8_0")
    return path


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experts")
    save_model(folder, "qwen3_moe")
    sluice("convert", folder, folder / "experts.gguf")
    return folder / "experts.gguf"


def run(model, *flags, **options):
    return sluice("run", "-m", model, "--temp", 0, *flags, **options)


def prompt_tokens(done):
    return int(re.search(r"prompt: (\d+) tokens", done.stderr)[1])


def test_every_source_of_a_prompt_gives_the_same_answer(model, tmp_path):
    text = f"Answer briefly.\n{QUESTION}"
    saved = tmp_path / "prompt.txt"
    saved.write_bytes(("\ufeff" + text + "\n").replace("\n", "\r\n").encode())
    answers = [run(model, "-p", text), run(model, "-f", saved), run(model, stdin=text + "\n")]
    assert "Paris" in answers[0].stdout and "<|" not in answers[0].stdout
    assert len({(done.stdout, prompt_tokens(done)) for done in answers}) == 1


def test_raw_text_continues_as_in_llama_cpp(model):
    flags = (
        "-m",
        model,
        "-p",
        "1, 2, 3, 4,",
        "-n",
        9,
        "--temp",
        0,
        "-no-cnv",
        "--no-display-prompt",
        "-c",
        64,
    )
    assert sluice("run", *flags).stdout.rstrip() == llama_cpp("llama-completion", *flags).stdout.rstrip()


def test_a_system_message_replaces_the_templates_own(model):
    short, longer = (prompt_tokens(run(model, "-p", "Hi", "-n", 0, "-sys", text)) for text in ("a", "a b c"))
    assert longer == short + 2 < prompt_tokens(run(model, "-p", "Hi", "-n", 0))


def test_only_whole_characters_are_printed(model):
    replies = [run(model, "--raw", "-p", "🦜🦜\n" * 4 + "🦜", "-n", count).stdout for count in (1, 7)]
    assert replies[0] == "\ufffd\n"
    assert replies[1] == "🦜\n🦜\n"


def test_a_full_context_ends_the_reply_with_a_warning(model):
    done = run(model, "--raw", "-p", "1, 2, 3, 4,", "-c", 32)
    assert "context of 32 tokens is full" in done.stderr
    assert f"reply: {33 - prompt_tokens(done)} tokens" in done.stderr


def test_bad_prompts(model):
    def refused(text, *flags):
        return refusal("run", "-m", model, "-c", 32, *flags, stdin=text)

    assert "has 100 tokens, but the context holds 32" in refused("1" * 100, "--raw")
    assert re.search(r"at least \d+ tokens, but the context holds 32", refused("word " * 2_000_000))
    assert "empty" in refused("\n")
    assert "UTF-8" in refused(b"caf\xe9")
    assert "UTF-16" in refused("Hi".encode("utf-16"))
    assert "cannot open absent" in refused("", "-f", "absent")


@pytest.fixture
def chat(model):
    with Terminal("-m", model, "--temp", 0, "-c", 1024) as terminal:
        yield terminal


def test_a_chat_remembers_reuses_and_can_be_interrupted(chat):
    first = chat.type(QUESTION + "\n")
    assert "Paris" in first and "reused" not in first
    cached = sum(map(int, re.search(r"prompt: (\d+) .* reply: (\d+)", first).groups()))
    second = chat.type("And of Italy?\n")
    assert "Rome" in second and f"{cached} reused" in second

    assert "but the context holds 1024" in chat.type("1" * 1100 + "\n", until=r"raise -c\r\n> $")
    chat.type("Write a very long story about a café.\n", until=r"café\.\r\n(\S+ ){3}")
    assert int(re.search(r"reply: (\d+)", chat.type("\x03"))[1]) < 100

    chat.type("/clear\n", until="> $")
    chat.type("Answer briefly.\\\n", until=r"\. $")
    assert int(re.search(r"(\d+) reused", chat.type(QUESTION + "\n"))[1]) < cached
    chat.type("\x04", until="\n")
    assert chat.process.wait(30) == 0


def test_bench_has_llama_benchs_tests_and_keys(experts):
    flags = ("-m", experts, "-p", "8,16", "-n", 2, "-d", "0,5", "-t", "1,2", "-r", 3, "-o", "json")
    ours, theirs = (
        json.loads(sluice("bench", *flags).stdout),
        json.loads(llama_cpp("llama-bench", *flags).stdout),
    )
    same = ("n_prompt", "n_gen", "n_depth", "n_threads", "model_n_params", "model_size", "type_k")
    assert [[row[key] for key in same] for row in ours] == [[row[key] for key in same] for row in theirs]
    for row in ours:
        assert {key: type(value) for key, value in row.items()} == {key: type(theirs[0][key]) for key in row}
        rates = [1e9 * (row["n_prompt"] + row["n_gen"]) / taken for taken in row["samples_ns"]]
        assert len(rates) == 3 and row["samples_ts"] == pytest.approx(rates, rel=1e-4)
        assert row["avg_ts"] == pytest.approx(statistics.mean(rates), rel=1e-4)
        assert row["stddev_ts"] == pytest.approx(statistics.stdev(row["samples_ts"]), rel=1e-4)


def test_bench_table_and_csv(experts):
    flags = ("bench", "-m", experts, "-p", 32, "-n", 2, "-d", 4, "-r", 1, "-ub", "8,16")
    rows = [[cell.strip() for cell in line.split("|")] for line in sluice(*flags).stdout.splitlines()]
    assert [row[6:8] for row in rows[2:4]] == [["8", "pp32 @ d4"], ["8", "tg2 @ d4"]]
    table = csv.DictReader(sluice(*flags, "-o", "csv").stdout.splitlines())
    assert [(row["n_ubatch"], row["n_gen"]) for row in table] == [
        ("8", "0"),
        ("8", "2"),
        ("16", "0"),
        ("16", "2"),
    ]


def test_the_profile_covers_only_the_timed_runs(experts):
    def calls(*flags):
        done = sluice("bench", "-m", experts, "-p", 16, "-n", 0, "--profile", "-o", "json", *flags)
        return {op["op"]: op["calls"] for op in json.loads(done.stdout)[0]["profile"]["ops"]}

    assert calls("-r", 2, "-d", 9) == {op: 2 * count for op, count in calls("-r", 1, "--no-warmup").items()}
    text = sluice("bench", "-m", experts, "-p", 16, "-n", 0, "-r", 1, "--profile").stdout
    seconds = 16 / float(re.search(r"([\d.]+) ±", text)[1])
    shares = [(float(own), float(share)) for own, share in re.findall(r"([\d.]+) \| +([\d.]+)% \|", text)]
    assert shares and sum(share for _, share in shares) < 101
    for own, share in shares:
        assert share / 100 * seconds == pytest.approx(own, abs=6e-5 + 0.001 * seconds)
    assert "Tokens per expert" in text


def test_the_plan_merges_equal_layers(model):
    text = sluice("plan", "--config", ROOT / "conf/cpu-only.ini", "-m", model).stdout
    assert re.search(r"^0-29 +\w+ +cpu", text, flags=re.MULTILINE)
    assert "Predicted" in text


def test_a_written_config_gives_the_same_plan(experts, tmp_path):
    def plan(*flags):
        report = json.loads(sluice("plan", *flags, "-o", "json").stdout)
        return {key: value for key, value in report.items() if key != "predicted"}

    flags = ("-c", 256, "-ub", 32, "-np", 2, "-t", 1, "-ngl", 99, "-ot", "exps=CPU", "--memory", "1G")
    saved = tmp_path / "plan.ini"
    saved.write_text(sluice("plan", "-m", experts.name, *flags, "-o", "ini", cwd=experts.parent).stdout)
    assert plan("--config", saved) == plan("-m", experts, *flags)
    assert [plan("--config", saved)[key] for key in ("context", "chunk", "sequences")] == [256, 32, 2]


def test_a_plan_can_name_a_path_that_is_not_utf8(model, tmp_path):
    path = tmp_path / "caf\udce9.gguf"
    path.symlink_to(model)
    assert json.loads(sluice("plan", "-m", path, "-o", "json").stdout)["model"]["path"].endswith("caf?.gguf")
