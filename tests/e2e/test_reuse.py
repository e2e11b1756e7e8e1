"""Prefix reuse, in memory and through the store, for full, windowed and recurrent state."""

import hashlib
import os
import random
import shutil
import stat
import struct
import time

import pytest
from harness import BUILD, ROOT, eventually
from service_driver import Service
from service_models import KINDS, OPENING, chat, check, model_file, text

each_kind = pytest.mark.parametrize("kind", KINDS)
SYSTEM, QUESTION = text(300, 1), text(500, 2)


@pytest.fixture
def serve(tmp_path, kind):
    return lambda **settings: Service(model_file(kind), tmp_path, **{"chunk": 256, **settings})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "sluice/conversations"


def next_turn(job, reply=None, seed=9):
    """The chat of SYSTEM and QUESTION, with its reply and a further message."""
    return chat(SYSTEM, QUESTION, OPENING + (job.tokens if reply is None else reply), text(40, seed))


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@each_kind
@pytest.mark.parametrize("no_store", ["off", "on"])
def test_an_appended_turn_computes_only_what_is_new(serve, kind, no_store):
    with serve(no_store=no_store) as service:
        first = service.ask(**chat(SYSTEM, QUESTION), most=30)
        second = service.ask(**next_turn(first))
    assert (first["reused"], first["computed"]) == (0, 803)
    assert (second["reused"], second["computed"]) == (803 + 29, 44)
    check(kind, first, second)


@each_kind
@pytest.mark.parametrize("kept", [0, 70, 201, 390])
def test_a_reply_that_comes_back_changed_costs_64_tokens_at_most(serve, kind, kept):
    with serve() as service:
        first = service.ask(**chat(SYSTEM, QUESTION), most=400, logprobs=-1)
        changed = first.tokens[:kept] + [first.tokens[kept] ^ 1] + first.tokens[kept + 1 :]
        second = service.ask(**next_turn(first, changed))
    assert 803 + kept - 64 <= second["reused"] <= 803 + kept
    check(kind, second)


@each_kind
@pytest.mark.parametrize("turn_by_turn", [False, True])
def test_an_edit_of_any_message_resumes_from_its_start(serve, kind, turn_by_turn):
    messages = [
        OPENING + text(size, seed) for seed, size in enumerate([90, 20, 130, 64, 33, 150, 17, 70, 45])
    ]
    starts = chat(*messages)["starts"]
    with serve(no_store="on") as service:
        for count in range(1 if turn_by_turn else len(messages), len(messages) + 1, 2):
            service.ask(**chat(*messages[:count]))
        for edited in [1, 7, 4, 8, 2, 5, 3, 6]:
            job = service.ask(**chat(*messages[:edited], messages[edited][:9] + text(30, 50 + edited)))
            assert starts[edited] <= job["reused"] <= starts[edited] + 9
            assert service.logs[-1].endswith(
                f"diverges from the cache at token {starts[edited] + 9}, in message {edited}"
            )
            check(kind, job)


@pytest.mark.parametrize("kind", ["recurrent"])
@pytest.mark.parametrize("device", [{}, {"plugin": BUILD / "tests/libtest-simulated.so"}], ids=["cpu", "gpu"])
def test_the_checkpoints_of_many_messages_do_not_cut_a_prompt_into_passes(serve, kind, device):
    messages = [OPENING + text(30, seed) for seed in range(12)]
    starts = chat(*messages)["starts"]
    with serve(no_store="on", chunk=512, **device) as service:
        whole = service.ask(**chat(*messages))
        assert service.sizes("begin") == [[starts[-1]]]
        edited = service.ask(**chat(*messages[:7], text(30, 99)))
    assert edited["reused"] == starts[7]
    check(kind, whole, edited)


@each_kind
@pytest.mark.parametrize("shares_system_prompt", [False, True])
def test_requests_on_the_side_cost_a_long_conversation_nothing(serve, kind, shares_system_prompt):
    """Without a store, and with more of them than there are slots or room."""
    with serve(no_store="on", context=1500, parallel=1) as service:
        first = service.ask(**chat(SYSTEM, QUESTION))
        for seed in range(20, 40):
            title = service.ask(**chat(SYSTEM if shares_system_prompt else text(30, seed), text(50, seed)))
            assert title["reused"] == (300 if shares_system_prompt else 0)
        second = service.ask(**next_turn(first))
    assert second["reused"] == 806
    check(kind, title, second)


@each_kind
def test_conversations_that_start_together_compute_their_shared_prefix_once(serve, kind):
    with serve() as service:
        service.hold()
        jobs = [service.submit(**chat(QUESTION, text(70, seed))) for seed in range(10, 13)]
        service.look()
        service.release()
        service.wait(*jobs)
    assert [job["reused"] for job in jobs] == [0, 500, 500]
    check(kind, *jobs)


@each_kind
def test_a_prompt_without_messages_is_reused_too(serve, kind):
    with serve() as service:
        jobs = [
            service.ask(QUESTION + ending)
            for ending in ([], [], SYSTEM, SYSTEM[:200] + [0], SYSTEM[:200] + [1])
        ]
        cold = service.ask(QUESTION, no_reuse=True)
    assert jobs[1]["reused"] == (496 if kind == "recurrent" else 499)
    assert jobs[2]["reused"] >= 496 and jobs[4]["reused"] >= 700 - 64 and cold["reused"] == 0
    check(kind, *jobs, cold)


@each_kind
@pytest.mark.parametrize("settings", [dict(no_store="on"), dict(state_memory="1M")], ids=["memory", "disk"])
def test_an_evicted_conversation_comes_back(serve, kind, folder, settings):
    with serve(context=1000, **settings) as service:
        first = service.ask(**chat(SYSTEM, QUESTION))
        if "state_memory" in settings:
            eventually(lambda: is_saved(folder, kind, first))
        other = service.ask(text(990, 3))
        second = service.ask(**next_turn(first))
    assert second["reused"] == 806 and folder.exists() != ("no_store" in settings)
    check(kind, other, second)


@each_kind
def test_no_memory_for_records_costs_only_hits(serve, kind):
    with serve(state_memory="1K") as service:
        first = service.ask(**chat(SYSTEM, QUESTION))
        second = service.ask(**next_turn(first, text(20, 5)))
        third = service.ask(**chat(SYSTEM, text(30, 6)))
    assert second["reused"] >= 800
    check(kind, second, third)


@each_kind
def test_state_in_a_devices_memory_is_copied_and_saved(serve, kind, tmp_path):
    on_device = dict(plugin=BUILD / "tests/libtest-simulated.so", n_gpu_layers=3)
    with serve(**on_device) as service:
        assert "sim0" in service.info["devices"]
        first = service.ask(**chat(SYSTEM, QUESTION))
        fork = service.ask(**chat(SYSTEM, text(30, 6)))
    with serve() as service:
        second = service.ask(**next_turn(first))
    with serve(**on_device) as service:
        third = service.ask(**next_turn(first, seed=10))
    assert [job["reused"] for job in (fork, second)] == [300, 806] and third["reused"] >= 806
    check(kind, first, fork, second, third)


def is_saved(folder, kind, job):
    """Whether the folder has at least the job's pages, and has stopped growing."""
    before = set(folder.glob("*.kv"))
    time.sleep(0.3)
    return len(before) > len(job.prompt) // 64 and before == set(folder.glob("*.kv"))


def reuse_from_copy(kind, folder, request):
    """What a service would reuse of the store as it is now."""
    copy = folder.parents[1] / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder, copy / "sluice/conversations")
    with Service(model_file(kind), copy) as service:
        return service.ask(**request, most=0)["reused"]


@each_kind
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_chat_outlasts_a_restart(serve, kind, folder, ending):
    with serve() as service:
        first = service.ask(**chat(SYSTEM, QUESTION), most=100)
        if ending == "kill":
            eventually(lambda: reuse_from_copy(kind, folder, next_turn(first)) == 902)
            service.kill()
    requests = [chat(SYSTEM, QUESTION), next_turn(first), next_turn(first, []), chat(SYSTEM, text(9, 7))]
    for request, least in zip(requests, [800, 902, 800, 256], strict=True):
        with serve() as service:
            job = service.ask(**request)
        assert job["reused"] >= least
        check(kind, job)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


@each_kind
def test_a_kill_at_any_moment_costs_only_hits(serve, kind):
    moments = random.Random(1)
    for seed in range(8):
        with serve(store_size="2M") as service:
            job = service.submit(**chat(SYSTEM, QUESTION, text(100, seed)), most=50)
            service.until(lambda job=job: job.events)
            time.sleep(moments.random() * 0.03)
            service.kill()
    with serve() as service:
        check(kind, *(service.ask(**chat(SYSTEM, QUESTION, text(100, seed))) for seed in (0, 4, 7)))


def flip_a_bit(path, other):
    data = bytearray(path.read_bytes())
    data[random.Random(path.name).randrange(len(data))] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "bit": flip_a_bit,
    "cut": lambda path, other: os.truncate(path, path.stat().st_size // 2),
    "another record": lambda path, other: path.write_bytes(other),
}


@each_kind
@pytest.mark.parametrize("damage, every", [("bit", 1), ("bit", 5), ("cut", 3), ("another record", 2)])
def test_damage_costs_only_hits_and_heals(serve, kind, folder, damage, every):
    request = chat(SYSTEM, QUESTION)
    with serve() as service:
        service.ask(**request)
    # The earliest stamps are the text's end, so this takes in the first page.
    paths = sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns)
    other = paths[1].read_bytes()
    for path in paths[::every]:
        DAMAGE[damage](path, other)
    with serve() as service:
        after_damage = service.ask(**request)
        assert any("damaged or gone" in line for line in service.logs)
    with serve() as service:
        healed = service.ask(**request)
    assert after_damage["reused"] < 64 and healed["reused"] >= 800
    assert after_damage["reused"] + after_damage["computed"] == 803
    check(kind, after_damage, healed)


@each_kind
def test_a_full_disk_costs_only_the_restart(serve, kind, folder):
    with serve(context=1000) as service:
        service.send(disk_full=True)
        first = service.ask(**chat(SYSTEM, QUESTION))
        service.ask(text(990, 3))
        second = service.ask(**next_turn(first))
    assert second["reused"] == 806 and not list(folder.iterdir())
    assert sum("No space left on device" in line for line in service.logs) == 1
    check(kind, second)


@pytest.mark.parametrize("kind", ["full"])
class TestTheStore:
    def test_one_that_cannot_be_made_is_a_warning(self, serve, kind, folder):
        folder.parent.mkdir(exist_ok=True)
        folder.write_text("in the way")
        with serve() as service:
            check(kind, service.ask(SYSTEM))
        assert any(f"will not outlast a restart: {folder} is not a folder" in line for line in service.logs)

    def test_it_may_be_deleted_at_any_time(self, serve, kind, folder):
        with serve() as service:
            shutil.rmtree(folder)
            service.ask(SYSTEM)
        with serve() as service:
            assert service.ask(SYSTEM)["reused"] == 299

    def test_it_keeps_to_its_size_and_to_the_latest_conversations(self, serve, kind, folder):
        for seed in range(5):
            with serve(store_size="1M") as service:
                service.ask(text(300, seed))
            assert stored_bytes(folder) <= 1 << 20
        with serve(store_size="1M") as service:
            assert [service.ask(text(300, seed))["reused"] for seed in (4, 0)] == [299, 0]

    def test_a_conversation_too_large_for_it_keeps_its_beginning(self, serve, kind, folder):
        with serve(store_size="1M") as service:
            service.ask(text(1500, 1))
        assert stored_bytes(folder) <= 1 << 20
        with serve(store_size="1M") as service:
            job = service.ask(text(1500, 1))
        assert job["reused"] >= 12 * 64  # of the 15 pages that could fit
        check(kind, job)

    def test_two_services_share_it(self, serve, kind, folder):
        with serve(store_size="4M") as one, serve(store_size="4M") as two:
            jobs = [service.submit(text(400, seed)) for seed in range(12) for service in (one, two)]
            one.wait(*jobs[::2])
            two.wait(*jobs[1::2])
            first = one.ask(**chat(SYSTEM, QUESTION))
            one.send(stop=True)
            one.look()
            second = two.ask(**next_turn(first))
        assert second["reused"] == 806 and stored_bytes(folder) <= 4 << 20
        check(kind, *jobs[-4:], second)

    def test_it_is_bound_to_the_weights_and_the_cache_types(self, kind, tmp_path):
        def reused(**settings):
            with Service(path, tmp_path, **settings) as service:
                return service.ask(SYSTEM)["reused"]

        path = shutil.copy(model_file(kind), tmp_path)
        assert [reused(), reused(cache_type_k="q8_0"), reused(cache_type_v="q8_0")] == [0, 0, 0]
        assert [reused(cache_type_v="q8_0", context=777, parallel=2), reused(no_store="on")] == [299, 0]
        with open(path, "r+b") as file:
            file.seek(-20000, os.SEEK_END)
            file.write(bytes(4))
        assert reused() == 0


def test_the_sample_of_version_1_is_as_documented():
    """The unit tests open it with sluice's own code."""
    key = hashlib.sha256(bytes(range(32)) + struct.pack("<64i", *range(64)) + b"c").digest()
    key = hashlib.sha256(key + struct.pack("<6i", *range(64, 70)) + b"f").digest()
    record = (ROOT / f"tests/data/store-1/{key.hex()}.kv").read_bytes()
    assert struct.unpack("<8sIIQ8x32s", record[:64]) == (b"SLUICEKV", 1, 64, len(record) - 64, key)
