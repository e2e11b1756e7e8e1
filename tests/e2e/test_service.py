"""Many jobs on one engine: batching, background passes, cancels, preemption, and sampling per request."""

import json
import random
import re
import time

import numpy as np
import pytest
from harness import BUILD, llama_cpp, refusal, sluice
from service_driver import Service
from service_models import END, KINDS, chat, check, cold_logits, model_file, text

# The threads meet in the same way for every kind, and ThreadSanitizer slows the kernels twentyfold.
UNDER_TSAN = "SLUICE_SANITIZE_THREADS:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
each_kind = pytest.mark.parametrize("kind", ["windowed"] if UNDER_TSAN else KINDS)
one_kind = pytest.mark.parametrize("kind", ["full"])


@pytest.fixture
def serve(tmp_path, kind):
    return lambda **settings: Service(model_file(kind), tmp_path, **{"chunk": 256, **settings})


def submit_together(service, *requests):
    """The engine is held in a step of another job's meanwhile, and stays held."""
    service.hold()
    service.submit([0], most=0)
    service.until(lambda: service.calls and service.calls[-1]["call"] == "held")
    jobs = [service.submit(**request) for request in requests]
    service.look()
    return jobs


def advance_until(service, condition):
    while not condition():
        service.advance(1)


@each_kind
def test_streams_and_short_prompts_share_steps(serve, kind):
    with serve() as service:
        jobs = submit_together(service, *(dict(tokens=text(3, seed), most=9) for seed in range(4)))
        service.release()
        service.wait(*jobs)
        status = service.look()
    assert service.sizes("step")[-7:-1] == [[1] * 4] * 6 and not service.sizes("begin")
    assert len(service.sizes("step")[1]) == 4
    assert status["requests"] == 5 and service.info["sequences"] == 5
    check(kind, *jobs)


@each_kind
def test_a_lone_prompt_runs_in_whole_chunks(serve, kind):
    with serve() as service:
        job = service.ask(**chat(text(1024, 1)))
    sizes = [size for (size,) in service.sizes("begin")]
    assert len(sizes) == (4 if kind == "recurrent" else 5) and min(sizes) > 200
    check(kind, job)


@each_kind
def test_a_long_prompt_leaves_a_stream_its_turns(serve, kind):
    with serve(context=4096) as service:
        (stream,) = submit_together(service, dict(tokens=text(5, 1), most=2000, logprobs=1))
        service.advance(5)
        long = service.submit(text(1000, 2))
        service.look()
        service.release()
        service.wait(long)
        service.close(stream)
    calls = "".join(call["call"][0] + "." * (call.get("done") == 1) for call in service.calls)
    assert service.sizes("begin")[0][0] <= 64
    assert re.search(r"ls+l", calls), "no step came between two layers of a pass"
    check(kind, long)


@each_kind
def test_a_short_request_does_not_wait_for_a_long_prompt(serve, kind):
    with serve() as service:
        long, *others = submit_together(service, *(dict(tokens=text(700, seed)) for seed in range(2)))
        service.advance(2)
        short = service.submit(text(700, 0)[:70] + text(10, 5), most=2)
        service.look()
        service.release()
        service.wait(short)
        service.wait(long, *others)
    begun = [i for i, call in enumerate(service.calls) if call["call"] == "begin"]
    ridden = [i for i, call in enumerate(service.calls) if call["call"] == "step" and max(call["sizes"]) > 1]
    assert ridden[0] < begun[1], "it did not start within the pass that was under way"
    check(kind, long, short, *others)


@each_kind
def test_a_cancelled_prompt_stops_at_once_and_keeps_its_finished_passes(serve, kind):
    with serve() as service:
        (job,) = submit_together(service, dict(tokens=text(1028, 1)))
        advance_until(service, lambda: len(service.sizes("begin")) == 3)
        service.advance(1)
        service.close(job)
        before = len(service.calls)
        service.release()
        while service.look()["running"]:
            time.sleep(0.01)
        assert [call["call"] for call in service.calls[before:]] == ["layer"]
        finished = sum(size for (size,) in service.sizes("begin")[:2])
        again = service.ask(job.prompt)
    assert again["reused"] == finished > 400
    check(kind, again)


@each_kind
def test_cancels_while_queued_and_decoding_touch_nobody_else(serve, kind):
    with serve(parallel=2) as service:
        requests = (dict(tokens=text(6, seed), most=30) for seed in range(4))
        kept, decoding, queued, last = submit_together(service, *requests)
        service.advance(10)
        status = service.look()
        assert (status["running"], status["queued"]) == (2, 2)
        service.close(queued)
        service.close(decoding)
        service.release()
        service.wait(kept, last)
        resumed = service.ask(decoding.prompt + decoding.tokens + [7])
    assert len(kept.tokens) == len(last.tokens) == 30 and not queued.tokens
    assert not any(line.startswith("request 4 ") for line in service.logs)
    assert resumed["computed"] <= 2 or kind == "recurrent"
    check(kind, kept, decoding, last, resumed)


@each_kind
@pytest.mark.parametrize("settings", [{}, dict(state_memory="1K")], ids=["restored", "computed again"])
def test_replies_that_outgrow_the_cache_take_turns(serve, kind, settings):
    with serve(context=300, **settings) as service:
        jobs = submit_together(service, *(dict(tokens=text(40, seed), most=-1) for seed in range(3)))
        service.release()
        service.wait(*jobs)
    assert any("waits for room" in line for line in service.logs)
    assert [(job.kind, len(job.tokens), job["computed"]) for job in jobs] == [("length", 260, 40)] * 3
    check(kind, *jobs)


@each_kind
@pytest.mark.parametrize(
    "settings", [dict(store_size="2M", state_memory="2M"), dict(no_store="on", parallel=3)]
)
def test_under_concurrency_cancels_and_eviction_every_reply_is_its_own(serve, kind, settings):
    chance = random.Random(len(settings) + len(kind))
    chats = [[text(150, seed % 2)] for seed in range(6)]
    with serve(context=900, chunk=128, **settings) as service:
        for _ in range(6):
            turns = []
            for messages in chats:
                if sum(map(len, messages)) > 550 or chance.random() < 0.25:
                    del messages[chance.randint(1, len(messages)) // 2 + 1 :]
                messages.append(text(chance.choice([5, 40, 130]), chance.randrange(1000)))
                limits = dict(most=chance.choice([1, 10, 70]), close_after=chance.choice([1, 5, 99, 99]))
                turns.append(service.submit(**chat(*messages), **limits))
            service.send(close=chance.choice(turns).id)
            service.wait(*turns)
            for messages, job in zip(chats, turns, strict=True):
                messages.append(job.prompt[-3:] + job.tokens[chance.choice([0, 0, 3]) :])
        status = service.look()
    assert status["reused"] > status["computed"] / 2
    check(kind, *service.jobs)


@one_kind
def test_status_answers_while_the_engine_is_stuck(serve, kind):
    with serve() as service:
        assert service.look()["stalled"] == 0
        (job,) = submit_together(service, dict(tokens=text(500, 1)))
        time.sleep(0.2)
        status = service.look()
        service.close(job)
    assert status["stalled"] >= 0.2 and status["queued"] + status["running"] == 2


@one_kind
def test_stopping_fails_present_and_future_jobs(serve, kind):
    with serve(parallel=1, context=4096) as service:
        jobs = [service.submit(text(9, seed), most=-1, logprobs=-1) for seed in range(3)]
        service.until(lambda: jobs[0].tokens)
        service.send(stop=True)
        late = service.ask([1])
        service.wait(*jobs)
    assert [(job.kind, job["error"]) for job in (jobs[-1], late)] == [
        ("failed", "the server is stopping")
    ] * 2


@each_kind
@pytest.mark.parametrize("call", [3, 60], ids=["in a prompt", "in a step"])
def test_a_failed_pass_fails_its_job_and_no_later_one(serve, kind, call):
    flaky = dict(plugin=BUILD / "tests/libtest-flaky.so", n_gpu_layers="all")
    with serve(**flaky):
        pass  # the device's check on first use
    with serve(**flaky, env={"FLAKY_CALL": str(call)}) as service:
        failed = service.ask(text(200, 1), most=20)
        again = service.ask(text(200, 1))
    assert failed.kind == "failed" and "flaky" in failed["error"]
    check(kind, again)


@one_kind
def test_wrong_requests_are_refused(serve, kind):
    wrong = [
        (dict(tokens=[]), "no tokens"),
        (dict(tokens=[1] * 100), "too long: 100 tokens"),
        (dict(tokens=[1, 300]), "token 300 is outside"),
        (dict(tokens=[-1]), "token -1 is outside"),
        (dict(tokens=[1, 2], starts=[1, 0]), "must rise"),
        (dict(tokens=[1, 2], starts=[0, 3]), "within the prompt"),
        (dict(tokens=[1], biases=[[300, 1]]), "bias for token 300"),
        (dict(tokens=[1], logprobs=101), "logprobs must be"),
        (dict(tokens=[1], top_p=2), "top_p must be"),
    ]
    with serve(context=100) as service:
        for request, cause in wrong:
            job = service.ask(**request)
            assert job.kind == "refused" and cause in job["error"]
        jobs = [service.ask([1] * 99, most=2**31 - 1), service.ask([2] * 9, most=0)]
    assert [(job.kind, len(job.tokens), job["done"]) for job in jobs] == [("length", 1, 1), ("length", 0, 1)]


@one_kind
def test_each_request_has_its_own_sampling(serve, kind):
    prompt, hot = text(9, 1), dict(temperature=2, top_k=0, most=20)
    with serve() as service:
        jobs = submit_together(
            service, *(dict(tokens=prompt, seed=seed, **hot) for seed in (5, 5, 6, -1, -1))
        )
        service.release()
        service.wait(*jobs)
        greedy = service.ask(prompt, most=60)
        penalised = service.ask(prompt, most=40, presence_penalty=100)
    assert jobs[0].tokens == jobs[1].tokens and len({tuple(job.tokens) for job in jobs}) == 4
    assert len(set(penalised.tokens) - set(prompt)) == 40 and len(set(greedy.tokens)) < 60
    check(kind, *jobs, penalised, greedy=False)


@one_kind
def test_biases_leave_the_log_probabilities_alone(serve, kind):
    prompt = text(9, 1)
    order = [
        token for token in cold_logits(kind, prompt, 1)[0].argsort(descending=True).tolist() if token != END
    ]
    with serve() as service:
        banned = service.ask(prompt, biases=[[order[0], None]])
        forced = service.ask(prompt, biases=[[order[-1], 100]])
        ended = service.ask(prompt, biases=[[END, 100]], ignore_end=False)
        endless = service.ask(prompt, biases=[[END, 100]])
        mute = service.ask(prompt, biases=[[token, None] for token in range(300)])
    assert banned.tokens[0] == order[1] and forced.tokens == [order[-1]] * 4
    assert (ended.kind, ended.tokens) == ("ended", [END]) and END not in endless.tokens
    assert (mute.kind, mute.tokens) == ("length", [])
    values = [value for _, value in banned.picks[0]["best"]]
    assert values == sorted(values, reverse=True) and banned.picks[0]["best"][0][0] in (order[0], END)
    check(kind, banned, forced, ended, greedy=False)


@one_kind
@pytest.mark.parametrize("sampling", [{}, dict(temperature=1), dict(temperature=1, top_k=0, top_p=1)])
def test_a_grammar_constrains_the_reply(serve, kind, sampling):
    digits, plus = range(ord("0") - 33, ord("9") - 32), ord("+") - 33
    with serve() as service:
        job = service.ask(text(9, 1), grammar='root ::= [0-9]{3} "+"', most=9, ignore_end=False, **sampling)
    assert job.kind == "ended" and job.tokens[3:] == [plus, END] and np.isin(job.tokens[:3], digits).all()
    check(kind, job, greedy=False)


def test_bench_batched_has_the_table_of_llama_batched_bench():
    flags = ["-m", model_file("full"), "-t", 1, "-npp", "8,20", "-ntg", 3, "-npl", "1,3"]

    def table(output):
        rows = [line.split("|")[1:-1] for line in output.splitlines() if line.startswith("|")]
        return rows[:2] + [row[:4] for row in rows[2:]]

    # The peer may exit before its last rows are written, so it gets two long tests more.
    more = ["8,20,1500" if flag == "8,20" else flag for flag in flags]
    peer = llama_cpp("llama-batched-bench", *more, "-c", 6144, env={"OMP_NUM_THREADS": 1})
    ours = table(sluice("bench", "--batched", *flags).stdout)
    assert len(ours) == 6 and ours == table(peer.stdout)[:6]
    last = json.loads(sluice("bench", "--batched", *flags, "-o", "json").stdout)[-1]
    assert last["speed_tg"] * last["t_tg"] == pytest.approx(9, rel=0.01)
    assert "go with --batched" in refusal("bench", *flags, status=2)
    assert "does not take --n-gen" in refusal("bench", "--batched", "-n", 4, *flags, status=2)
