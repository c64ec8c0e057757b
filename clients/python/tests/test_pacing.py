"""Pacing beyond the shared table: many callers, a clock that steps, and the bounds on what is remembered."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from simulation import MS, Simulation, Tasks, Threads

import weir
import weir.httpx
from weir._client.budget import Budget
from weir._client.clock import SECOND
from weir._client.headers import Reading
from weir._client.queue import MOST_IDLE_KEYS, Queues

URL = "http://api.example/"


def allowed(remaining, reset):
    return httpx.Response(200, headers={"RateLimit-Remaining": str(remaining), "RateLimit-Reset": str(reset)})


def paced(handler, **options):
    return httpx.Client(transport=weir.httpx.Transport(httpx.MockTransport(handler), pace=True, **options))


@pytest.mark.parametrize("seed", range(5))
def test_calls_that_overtake_each_other_keep_up_with_the_limit(monkeypatch, seed):
    threads, rng, served = Threads(monkeypatch), random.Random(seed), [0] * 100

    def twenty_a_second(_):
        threads.sleep(rng.uniform(0, 0.02))
        second, past = divmod(threads.ms, 1000)
        served[second] += 1
        assert served[second] <= 20
        response = allowed(20 - served[second], (1000 - past) / 1000)
        threads.sleep(rng.uniform(0, 0.02))
        return response

    client = paced(twenty_a_second)
    threads.run([lambda: [client.get(URL) for _ in range(10)]] * 10)
    assert served[:6] == [20, 20, 20, 20, 20, 0]


def test_racing_threads_spend_exactly_what_remains(monkeypatch):
    send = Budget.send

    def send_after_other_threads(budget, now):
        time.sleep(0.0005)  # between seeing credit and spending it, where only the lock keeps them out
        return send(budget, now)

    monkeypatch.setattr(Budget, "send", send_after_other_threads)
    left = iter(range(99, -1, -1))
    client = paced(lambda _: allowed(next(left), 3600))
    with ThreadPoolExecutor(16) as pool:
        futures = [pool.submit(client.get, URL) for _ in range(150)]
    errors = [type(future.exception()) for future in futures if future.exception()]
    assert errors == [weir.RateLimited] * 50


def test_a_known_limit_is_gone_after_three_answers_without_headers(monkeypatch):
    threads, sent = Threads(monkeypatch), []

    def respond(_):
        sent.append(threads.ms)
        threads.sleep(0.1)
        return allowed(0, 1) if len(sent) == 1 else httpx.Response(200)

    client = paced(respond)
    threads.run([lambda: client.get(URL)] * 6)
    assert sent == [0, 1100, 1200, 1300, 1400, 1400]


@pytest.mark.parametrize(("idle", "gap"), [(290, 525), (300, 0)])
def test_the_rate_that_a_refusal_sets_lasts_five_minutes(monkeypatch, idle, gap):
    threads, sent = Threads(monkeypatch), []
    refusal = httpx.Response(429, headers={"RateLimit": "limit=2, remaining=0, reset=1"})
    client = paced(lambda _: sent.append(threads.ms) or (refusal if len(sent) == 1 else allowed(500, 60)))
    threads.run([lambda: (client.get(URL), threads.sleep(idle), client.get(URL), client.get(URL))])
    assert sent[-1] - sent[-2] == gap


@pytest.mark.parametrize(("cancel_at", "want"), [(0.05, [0, 50, 1150]), (0.5, [0, 1100, 2200])], ids=["sent", "first"])
def test_a_cancelled_task_passes_its_turn_on(monkeypatch, cancel_at, want):
    """One is cancelled while it is the probe, or while it is first in line and keeps time for the rest."""
    tasks, sent = Tasks(monkeypatch), []

    async def one_a_second(_):
        sent.append(tasks.ms)
        await asyncio.sleep(0.1)
        return allowed(0, 1)

    client = httpx.AsyncClient(transport=weir.httpx.AsyncTransport(httpx.MockTransport(one_a_second), pace=True))

    async def main():
        calls = [asyncio.create_task(client.get(URL)) for _ in range(4)]
        await asyncio.sleep(cancel_at)
        next(call for call in calls if not call.done()).cancel()
        await asyncio.wait(calls)

    tasks.run([main()])
    assert sent[:3] == want


@pytest.mark.parametrize("step", [-3600, 3600])
def test_the_queue_keeps_time_when_the_date_steps(monkeypatch, step):
    threads, sent = Threads(monkeypatch), []
    client = paced(lambda _: sent.append(threads.ms) or allowed(0, 5))
    client.get(URL)
    threads.date_at_start += step * SECOND
    threads.run([lambda: client.get(URL)])
    assert sent == [0, 5000]


def test_a_call_that_the_queue_turns_away_has_its_last_refusal(monkeypatch):
    threads = Threads(monkeypatch)
    waits = iter([1, 3600])

    def respond(request):
        if request.url.path == "/first":
            return allowed(9, 60)
        wait = next(waits)
        threads.sleep(0.1)
        return httpx.Response(429, headers={"Retry-After": str(wait)})

    def call():
        with pytest.raises(weir.RateLimited) as caught:
            client.get(URL)
        return caught.value.retry_after, caught.value.response.headers["Retry-After"]

    client = paced(respond)
    client.get(URL + "first")
    assert threads.run([call, call]) == [(3600, "1"), (3600, "3600")]


def use(queues, key, refused_for=0):
    """Makes a call that cannot wait."""
    ticket = queues.join(key)
    try:
        ticket.poll(0, lambda: None)
        ticket.report(Reading(refused=refused_for > 0), refused_for)
    finally:
        ticket.leave()


def test_keys_that_hold_nothing_back_are_forgotten_first(monkeypatch):
    Simulation(monkeypatch).now = MS
    queues = Queues()
    use(queues, "refused", refused_for=3600 * SECOND)
    for key in range(2 * MOST_IDLE_KEYS):
        queues.join(key).leave()
    with pytest.raises(weir.RateLimited):
        use(queues, "refused")


def test_idle_keys_are_bounded_and_those_in_use_are_kept(monkeypatch):
    Simulation(monkeypatch)
    queues = Queues()
    probe = queues.join("in use")
    probe.poll(0, lambda: None)
    for key in range(MOST_IDLE_KEYS + 1):
        use(queues, key, refused_for=3600 * SECOND)
    use(queues, 0)  # the oldest is forgotten, so this is not turned away
    for key in ("in use", MOST_IDLE_KEYS):
        with pytest.raises(weir.RateLimited):
            use(queues, key)
