"""Sources after -m: the hub (a mock one, and once the real one), its cache, folders and conversions."""

import json
import os
import random
import resource
import shutil
import subprocess
import time
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from harness import BUILD, TRAINED, call, probe, trained_folder
from huggingface_hub.constants import HF_HOME
from mock_hub import REPO, Hub, altered, cut, entry, stall, status

SOURCE = f"hf:{REPO}"
NAME = "model-Q4_K_M.gguf"
DATA = random.Random(1).randbytes(3_000_000)
TOKEN = "hf_madeUpForThisTest"
HUB_SETTINGS = "HF_", "HUGGING", "TRANSFORMERS_"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = Hub()
    server.files = {NAME: DATA, "README.md": b"About"}
    for name in [
        name for name in os.environ if name.startswith(HUB_SETTINGS) or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    server.cache = tmp_path / "hf/hub"
    server.root = server.cache / "models--owner--repo"
    server.partial = server.root / f"blobs/{entry(NAME, DATA)['lfs']['oid']}.incomplete"
    yield server
    server.stop()


@pytest.fixture
def other_hub(hub):
    server = Hub()
    server.files = hub.files
    yield server
    server.stop()


def resolve(source=SOURCE, mode="resolve", **options):
    return Path(probe("source", mode, source, **options).stdout.rstrip("\n"))


def failure(source=SOURCE, mode="resolve", **options):
    done = probe("source", mode, source, status=1, **options)
    (message,) = [line for line in done.stderr.splitlines() if not line.startswith(("log: ", "progress: "))]
    assert TOKEN not in done.stderr
    return message


def start():
    command = [BUILD / "probe-source", "resolve", SOURCE]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for_bytes(path, size):
    deadline = time.monotonic() + 60
    while not (path.exists() and path.stat().st_size == size):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def leave_partial(hub, data):
    hub.partial.parent.mkdir(parents=True)
    hub.partial.write_bytes(data)


def assert_nothing_passes_for_whole(hub):
    assert not hub.partial.with_suffix("").exists()
    assert "HF_HUB_OFFLINE" in failure(env={"HF_HUB_OFFLINE": "1"})


def named(*names):
    return {name: name.encode() for name in names}


def ranges(hub):
    return [request.range for request in hub.downloads()]


# The cache


def test_download_reports_progress_and_is_then_cached(hub):
    done = probe("source", "resolve", SOURCE)
    path = hub.root / "snapshots" / hub.commit / NAME
    assert done.stdout == f"{path}\n" and path.read_bytes() == DATA
    steps = [line.split()[2:4] for line in done.stderr.splitlines() if line.startswith("progress: ")]
    counts = [int(count) for count, _ in steps]
    assert len(counts) > 2 and counts == sorted(set(counts)) and steps[-1] == [str(len(DATA))] * 2
    assert hub.downloaded() == [NAME]
    hub.requests.clear()
    assert resolve() == resolve(f"{SOURCE}:q4_k_m") == path
    assert hub.requests == []


def test_hugging_faces_client_reads_our_download(hub):
    hub.files = {f"Q4_K_M/{NAME}": DATA}
    ours = resolve()
    theirs = huggingface_hub.hf_hub_download(
        REPO, f"Q4_K_M/{NAME}", cache_dir=hub.cache, local_files_only=True
    )
    assert Path(theirs) == ours and ours.read_bytes() == DATA
    assert not Path(os.readlink(ours)).is_absolute()
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert not scan.warnings and scan.size_on_disk == len(DATA)


def fetch_with_their_client(hub, name):
    path = huggingface_hub.hf_hub_download(REPO, name, cache_dir=hub.cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    return Path(path)


def test_we_read_hugging_faces_download_with_no_request(hub):
    assert fetch_with_their_client(hub, NAME) == resolve()
    assert hub.requests == []


def test_another_cached_type_is_the_default_only_without_a_hub(hub):
    hub.files |= named("model-Q8_0.gguf")
    theirs = fetch_with_their_client(hub, "model-Q8_0.gguf")
    assert resolve(env={"HF_HUB_OFFLINE": "true"}) == theirs
    hub.api_status = 429
    assert resolve() == theirs
    hub.api_status = 200
    assert resolve().name == NAME


def test_a_new_commit_keeps_older_models_and_reuses_blobs(hub):
    old = resolve()
    hub.commit, hub.files = "b" * 40, {NAME: b"newer", "model-Q8_0.gguf": DATA}
    assert resolve(f"{SOURCE}:Q8_0").read_bytes() == DATA
    assert hub.downloaded() == [NAME] and (hub.root / "refs/main").read_text() == hub.commit
    assert resolve(env={"HF_HUB_OFFLINE": "1"}) == old


@pytest.mark.parametrize("damage", [Path.unlink, lambda blob: blob.write_bytes(b"short")])
def test_a_lost_or_shortened_blob_is_fetched_again(hub, damage):
    damage(resolve().resolve())
    assert resolve().read_bytes() == DATA


@pytest.mark.parametrize(
    "settings, folder",
    [
        ({"HF_HUB_CACHE": "~/models"}, "models"),
        ({"HUGGINGFACE_HUB_CACHE": "~/older"}, "older"),
        ({"HUGGINGFACE_HUB_CACHE": "~/older", "HF_HUB_CACHE": "~/models"}, "models"),
        ({"HF_HOME": ""}, "cache/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": ""}, ".cache/huggingface/hub"),
    ],
)
def test_cache_folder(hub, tmp_path, settings, folder):
    assert resolve(env={"HOME": tmp_path, **settings}).parents[3] == tmp_path / folder


def test_the_older_name_of_offline(hub):
    assert "unset TRANSFORMERS_OFFLINE" in failure(env={"TRANSFORMERS_OFFLINE": "1"}) and not hub.requests
    assert resolve(env={"TRANSFORMERS_OFFLINE": "1", "HF_HUB_OFFLINE": "0"}).read_bytes() == DATA


@pytest.mark.parametrize("is_forced", [False, True])
def test_a_cache_without_links(hub, tmp_path, is_forced):
    settings = {"HF_HUB_DISABLE_SYMLINKS": "1"}
    if is_forced:
        refusal = (
            "#include <errno.h>\nint symlink(const char *a, const char *b) { errno = EPERM; return -1; }"
        )
        call("gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "exfat.so", stdin=refusal)
        options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        settings = {"LD_PRELOAD": tmp_path / "exfat.so", "ASAN_OPTIONS": options}
    path = resolve(env=settings)
    assert path.read_bytes() == DATA and not path.is_symlink() and not any((hub.root / "blobs").iterdir())
    assert resolve() == path and hub.downloaded() == [NAME]
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert not scan.warnings and scan.size_on_disk == len(DATA)


def test_two_processes_download_once(hub):
    hub.faults = [stall(1000)]
    first = start()
    wait_for_bytes(hub.partial, 1000)
    second = start()
    assert any("waiting for another process" in line for line in second.stderr)
    hub.release.set()
    paths = {process.communicate()[0] for process in (first, second)}
    assert [Path(path.strip()).read_bytes() for path in paths] == [DATA]
    assert hub.downloaded() == [NAME]


# Choosing

MANY = named(
    *(f"m-{label}.gguf" for label in "Q4_K_M Q4_K IQ4_XS BF16 F16 UD-Q4_K_XL UD-Q6_K Q6_K Q4_0_4_4".split()),
    *["m.q5_k_s.GGUF", "m_q8_0.gguf", "Q3_K_S/m.gguf", "a b#%?é-Q2_K.gguf", "m-BF16-Q5_0.gguf"],
    *["mmproj-F16.gguf", "m.mmproj-F32.gguf", "mtp-m-Q4_K_M.gguf", "MTP/m-Q4_K_M.gguf", "imatrix.gguf"],
)


@pytest.mark.parametrize(
    "quant, name",
    [
        ("", "m-Q4_K_M.gguf"),
        ("q4_k", "m-Q4_K.gguf"),
        ("f16", "m-F16.gguf"),
        ("BF16", "m-BF16.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("ud-q6_k", "m-UD-Q6_K.gguf"),
        ("Q6_K", "m-Q6_K.gguf"),
        ("Q5_K_S", "m.q5_k_s.GGUF"),
        ("Q8_0", "m_q8_0.gguf"),
        ("Q3_K_S", "Q3_K_S/m.gguf"),
        ("Q2_K", "a b#%?é-Q2_K.gguf"),
        ("m-IQ4_XS.gguf", "m-IQ4_XS.gguf"),
    ],
)
def test_label_picks_one_file(hub, quant, name):
    hub.files = MANY
    assert resolve(f"{SOURCE}:{quant}").read_text() == name
    assert hub.downloaded() == [name]


@pytest.mark.parametrize("quant", ["Q4_0", "Q4_XS", "K_M", "F32", "Q5_K"])
def test_no_match_lists_what_there_is(hub, quant):
    hub.files = MANY
    message = failure(f"{SOURCE}:{quant}")
    assert f"no {quant}" in message and "Q4_K_M, Q4_K, IQ4_XS, BF16, F16, UD-Q4_K_XL" in message
    assert "mmproj" not in message and "imatrix" not in message and not hub.downloads()


@pytest.mark.parametrize(
    "names, chosen",
    [
        (["m-F16.gguf", "m-IQ2_M.gguf", "m-Q8_0.gguf"], "m-Q8_0.gguf"),
        (["imatrix.gguf", "mmproj-Q4_K_M.gguf", "plain.gguf"], "plain.gguf"),
        (["m-Q4_0-00001-of-00002.gguf", "m-Q4_0-00002-of-00002.gguf", "m-Q4_0.gguf"], "m-Q4_0.gguf"),
        (["config.json", "model.safetensors", "m-F16.gguf"], "m-F16.gguf"),
    ],
)
def test_default_without_q4_k_m(hub, names, chosen):
    hub.files = named(*names)
    assert resolve().name == chosen and hub.downloaded() == [chosen]


def test_adapters_and_vocabularies_are_not_models(hub):
    hub.files = named("model-Q4_K_M-LoRA.gguf", "model-Q4_K_M-vocab.gguf", "model-LoRA-Q8_0.gguf")
    assert resolve().name == "model-LoRA-Q8_0.gguf"


def test_two_models_of_one_type_need_a_file_name(hub):
    hub.files = named("base-Q4_K_M.gguf", "chat-Q4_K_M.gguf")
    assert "base-Q4_K_M.gguf, chat-Q4_K_M.gguf" in failure()
    assert resolve(f"{SOURCE}:chat-Q4_K_M.gguf").name == "chat-Q4_K_M.gguf"


def shards(label):
    return [f"{label}/m-{label}-{number:05}-of-00003.gguf" for number in (1, 2, 3)]


def test_all_shards_come_from_every_page(hub, other_hub):
    hub.files = named(*shards("Q8_0"), *reversed(shards("Q4_K_M")))
    hub.page_size, hub.link_host = 2, other_hub.url
    hub.faults = [altered(bytes), status(404)]
    assert shards("Q4_K_M")[1] in failure()
    assert "HF_HUB_OFFLINE" in failure(env={"HF_HUB_OFFLINE": "1"})
    first = resolve()
    assert first.read_text() == shards("Q4_K_M")[0]
    assert [path.read_text() for path in sorted(first.parent.iterdir())] == shards("Q4_K_M")
    assert other_hub.requests == []


def test_a_repository_that_lacks_a_shard(hub):
    hub.files = named(*shards("Q8_0")[:2])
    assert "m-Q8_0-00003-of-00003.gguf is missing" in failure() and not hub.downloads()


# Faults


def test_cut_connections_resume_for_as_long_as_they_progress(hub):
    hub.faults = [cut(1000)] * 7 + [cut(1000, announced=False), status(503)]
    assert resolve().read_bytes() == DATA
    assert ranges(hub) == [None, *(f"bytes={n}000-" for n in (1, 2, 3, 4, 5, 6, 7, 8, 8))]


def test_a_killed_download_resumes(hub):
    hub.faults = [stall(1_000_000)]
    with start() as process:
        wait_for_bytes(hub.partial, 1_000_000)
        process.kill()
    assert_nothing_passes_for_whole(hub)
    assert resolve().read_bytes() == DATA and ranges(hub) == [None, "bytes=1000000-"]
    assert not hub.partial.exists()


def test_a_stalled_connection_is_dropped(hub):
    hub.faults = [stall(0)]
    assert resolve(env={"HF_HUB_DOWNLOAD_TIMEOUT": 1}).read_bytes() == DATA and len(hub.downloads()) == 2


def test_a_server_that_ignores_ranges(hub):
    hub.honours_range, hub.faults = False, [cut(5000)]
    assert resolve().read_bytes() == DATA and ranges(hub) == [None, "bytes=5000-"]


def test_no_request_is_for_more_than_50_gb(hub):
    hub.faults = [cut(1000), status(404)]
    probe("source", "bytes", f"{hub.url}/{REPO}/resolve/main/{NAME}", 50 * 10**9 + 2000, status=1)
    spans = [[int(end) for end in text.removeprefix("bytes=").split("-")] for text in ranges(hub)]
    assert [first for first, _ in spans] == [0, 1000]
    assert all(10**9 < last - first < 50 * 10**9 for first, last in spans)


@pytest.mark.parametrize("header", [dict(RateLimit='"resolvers";r=0;t=1'), dict(Retry_After=1)])
def test_a_rate_limit_is_waited_out(hub, header):
    hub.faults = [status(429, **header)]
    begun = time.monotonic()
    done = probe("source", "resolve", SOURCE)
    assert time.monotonic() - begun >= 1 and "trying again in 1 s" in done.stderr
    assert Path(done.stdout.strip()).read_bytes() == DATA


@pytest.mark.parametrize("header", [dict(RateLimit='"resolvers";r=9;t=1'), dict(Retry_After=86400)])
def test_other_refusals_of_too_many_requests_are_not(hub, header):
    hub.faults = [status(429, **header)]
    assert "too many requests" in failure() and len(hub.downloads()) == 1


def test_the_hubs_own_explanation_is_shown_as_plain_text(hub):
    hub.faults = [status(403, X_Error_Message="Your request is awaiting a review.\x1b[2J")]
    assert "HTTP 403 (Your request is awaiting a review.); " in failure()


def test_retries_end_when_nothing_is_gained(hub):
    hub.honours_range, hub.faults = False, [cut(5000)] * 50
    message = failure()
    assert NAME in message and "run again" in message and len(hub.downloads()) == 6
    assert_nothing_passes_for_whole(hub)


@pytest.mark.parametrize(
    "left, asked",
    [(DATA, []), (DATA + b"x", [None]), (b"wrong", ["bytes=5-", None]), (bytes(len(DATA)), [None])],
    ids=["whole", "too long", "damaged", "whole but damaged"],
)
def test_what_an_earlier_run_left(hub, left, asked):
    leave_partial(hub, left)
    assert resolve().read_bytes() == DATA and ranges(hub) == asked


@pytest.mark.parametrize(
    "change, cause",
    [(lambda body: body[:-1] + bytes([body[-1] ^ 1]), "checksum"), (lambda body: body + b"x", "more than")],
)
def test_wrong_bytes_are_refused(hub, change, cause):
    hub.faults = [altered(change)]
    assert cause in failure()
    assert_nothing_passes_for_whole(hub)
    assert resolve().read_bytes() == DATA


def test_too_little_space_is_found_before_downloading(hub, tmp_path):
    listed = entry(NAME, DATA)
    listed["lfs"]["size"] = shutil.disk_usage(tmp_path).total + 1
    hub.tree = [listed]
    message = failure()
    assert "GiB free" in message and "HF_HOME" in message and not hub.downloads()


def test_the_disk_fills_meanwhile(hub):
    hub.partial.parent.mkdir(parents=True)
    hub.partial.symlink_to("/dev/full")
    assert "No space left on device; free some space" in failure()
    assert len(hub.downloads()) == 1
    assert_nothing_passes_for_whole(hub)


def test_what_was_written_before_a_failed_write_is_kept(hub):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (123_456, 123_456))

    assert "File too large" in failure(preexec_fn=limit, restore_signals=False)
    assert resolve().read_bytes() == DATA and ranges(hub) == [None, "bytes=123456-"]


@pytest.mark.parametrize("listing", [True, False])
@pytest.mark.parametrize(
    "code, token, fix",
    [
        (401, "", "check the name"),
        (401, TOKEN, "token was not accepted"),
        (403, TOKEN, "accept its terms"),
        (404, "", "does not exist"),
        (429, "", "wait a few minutes"),
    ],
)
def test_refusals_name_the_fix(hub, listing, code, token, fix):
    hub.api_status, hub.faults = code if listing else 200, [status(code)]
    message = failure(env={"HF_TOKEN": token})
    assert SOURCE in message and str(code) in message and fix in message
    assert len(hub.requests) == (1 if listing else 3)


def test_no_network(hub):
    hub.stop()
    message = failure()
    assert "connect" in message and "check the network" in message


# The token, and what the server may not decide


def test_the_token_stays_with_the_hub(hub, other_hub):
    hub.redirect, other_hub.faults = other_hub, [cut(1000)]
    done = probe("source", "resolve", SOURCE, env={"HF_TOKEN": TOKEN})
    assert Path(done.stdout.strip()).read_bytes() == DATA and TOKEN not in done.stderr
    assert {request.authorization for request in hub.requests} == {f"Bearer {TOKEN}"}
    assert [request[1:] for request in other_hub.requests] == [(None, None), ("bytes=1000-", None)]


@pytest.mark.parametrize(
    "settings, sent",
    [
        ({"HUGGING_FACE_HUB_TOKEN": TOKEN}, f"Bearer {TOKEN}"),
        ({"HUGGING_FACE_HUB_TOKEN": "older", "HF_TOKEN": TOKEN}, f"Bearer {TOKEN}"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_TOKEN": TOKEN}, None),
    ],
)
def test_which_token_is_sent(hub, settings, sent):
    resolve(env=settings)
    assert {request.authorization for request in hub.requests} == {sent}


def test_the_token_file(hub, tmp_path):
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/token").write_bytes(f" {TOKEN}\r\n".encode())
    assert "HF_TOKEN" in failure(env={"HF_TOKEN": f"{TOKEN}\nSecond: line"})
    resolve()
    assert {request.authorization for request in hub.requests} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize("path", ["../../../{}", "a/../../../../{}", "/{}", "a//{}", "\x1b[2J{}"])
def test_unsafe_names_are_ignored(hub, path):
    hub.files = {path.format(NAME): DATA}
    assert "neither" in failure() and not hub.downloads()


@pytest.mark.parametrize(
    "lfs, cause",
    [
        ({"oid": "../" * 3 + "a" * 55}, "no checksum"),
        ({"oid": "*" * 64}, "gated"),
        ({"size": -1}, "size"),
        ({"size": "3"}, "size"),
    ],
)
def test_bad_listings(hub, lfs, cause):
    listed = entry(NAME, DATA)
    hub.tree = [{**listed, "lfs": listed["lfs"] | lfs}]
    assert cause in failure() and not hub.downloads()


def test_a_commit_that_is_not_a_hash(hub):
    hub.commit = "../" + "a" * 37
    assert "not a Hugging Face hub" in failure() and not hub.root.exists()


@pytest.mark.parametrize(
    "name", ["", "repo", "owner/", "a/b/c", "../repo", "owner/..", "owner/re po", "a--b/c"]
)
def test_bad_repository_names(hub, name):
    assert "hf:OWNER/REPO" in failure(f"hf:{name}") and hub.requests == []


# Folders and conversion


def tiny_model(seed=0):
    """The files of a one-layer llama."""
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 256}
    config |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"max_position_embeddings": 64, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
    shapes = {"embed_tokens": (256, 64), "norm": 64}
    shapes |= {f"layers.0.{name}_layernorm": 64 for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")}
    numbers = np.random.default_rng(seed)
    weights = {f"model.{name}.weight": numbers.random(shape, np.float32) for name, shape in shapes.items()}
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "chat_template.jinja": b"{{ messages }}",
        "model.safetensors": safetensors.numpy.save(weights),
    }


def save(folder, files):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def embedding(path):
    return next(tensor for tensor in gguf.GGUFReader(path).tensors if tensor.name == "token_embd.weight")


def test_safetensors_are_converted_once(hub, tmp_path):
    unneeded = named("pytorch_model.bin", "consolidated.safetensors", "onnx/config.json", "README.md")
    hub.files = unneeded | tiny_model()
    path = resolve(f"{SOURCE}:q8_0")
    assert path.is_relative_to(tmp_path / "cache/sluice") and embedding(path).tensor_type.name == "Q8_0"
    assert sorted(hub.downloaded()) == sorted(tiny_model())
    hub.requests.clear()
    again = probe("source", "resolve", f"{SOURCE}:Q8_0")
    assert (again.stdout, again.stderr) == (f"{path}\n", "")
    assert embedding(resolve(f"{SOURCE}:F16")).tensor_type.name == "F16" and path.exists()
    assert resolve(mode="folder") == hub.root / "snapshots" / hub.commit
    assert hub.requests == []


def test_sharded_safetensors(hub):
    needed = tiny_model()
    del needed["model.safetensors"]
    needed |= named("model-00001-of-00001.safetensors", "head.safetensors")
    hub.files = needed | named("consolidated.safetensors", "original/model.safetensors")
    assert "index" in failure(mode="folder")
    hub.files |= named("model.safetensors.index.json")
    assert {path.name for path in resolve(mode="folder").iterdir()} == {
        *needed,
        "model.safetensors.index.json",
    }


def test_safetensors_beside_gguf_files(hub):
    hub.files |= tiny_model()
    assert embedding(resolve(f"{SOURCE}:F16")).tensor_type.name == "F16"
    assert not (resolve(mode="folder") / NAME).exists()
    assert "--type" in failure(f"{SOURCE}:F16", mode="folder")


def test_what_cannot_be_converted_is_refused_before_its_weights(hub):
    hub.files = tiny_model()
    assert "IQ1_S" in failure(f"{SOURCE}:IQ1_S") and not hub.downloads()
    del hub.files["tokenizer.json"]
    assert "tokenizer.json" in failure()
    hub.commit = "b" * 40
    hub.files["config.json"] = b'{"architectures": ["NovelForCausalLM"], "model_type": "novel"}'
    assert "novel" in failure().lower()
    assert set(hub.downloaded()) == {"config.json"}


def test_small_files_have_checksums_too(hub):
    hub.files, hub.faults = tiny_model(), [altered(lambda body: body.replace(b"64", b"32"))]
    assert "config.json: its checksum is wrong" in failure()


def test_a_changed_folder_is_converted_again(hub, tmp_path):
    folder = save(tmp_path / "tuned", tiny_model())
    first = resolve(f"{folder}:F32")
    before, dates = embedding(first).data.copy(), (folder / "model.safetensors").stat()
    (folder / "notes.txt").write_text("not an input")
    assert resolve("tuned/:f32", cwd=tmp_path) == first
    save(folder, {"model.safetensors": tiny_model(seed=1)["model.safetensors"]})
    os.utime(folder / "model.safetensors", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert not np.array_equal(embedding(resolve(f"{folder}:F32")).data, before)
    assert not first.exists()


def test_folders_of_gguf_files(hub, tmp_path):
    split = [Path(name).name for name in shards("Q8_0")]
    folder = save(tmp_path / "a:b", named(*split, "mmproj-F16.gguf"))
    assert resolve(folder) == folder / split[0]
    assert resolve(folder / split[1]) == folder / split[1]
    save(folder, named("other-Q4_K_M.gguf"))
    assert f"{split[0]}, other-Q4_K_M.gguf" in failure(folder)
    assert resolve(f"{folder}:q4_k_m").name == "other-Q4_K_M.gguf"
    assert "no safetensors" in failure(folder, mode="folder")


def test_sources_that_are_not_there(hub, tmp_path):
    assert "-m" in probe("source", "resolve", status=1).stderr
    assert failure(tmp_path / "none.gguf").endswith("none.gguf: No such file or directory")
    assert "write hf:owner/repo" in failure(REPO, cwd=tmp_path)
    assert "neither" in failure(tmp_path)
    assert "no config.json" in failure(save(tmp_path / "adapter", named("adapter_model.safetensors")))
    assert hub.requests == []


def test_the_real_hub(tmp_path):
    ours = resolve(f"hf:{TRAINED}", mode="folder", env={"XDG_CACHE_HOME": tmp_path, "HF_HOME": HF_HOME})
    assert ours == trained_folder()
    assert (ours / "model.safetensors").stat().st_size > 250e6
