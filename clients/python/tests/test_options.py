"""The options, deadlines and errors, where Python's differ from the other clients'."""

import math
import pickle

import httpx
import pytest
from simulation import Threads

import weir
import weir.httpx
import weir.requests


@pytest.mark.parametrize("wrapper", [weir.httpx.Transport, weir.httpx.AsyncTransport, weir.requests.Adapter])
@pytest.mark.parametrize(
    ("name", "value"),
    [("retries", -1), ("max_wait", -1), ("max_wait", math.nan), ("attempt_timeout", 0), ("attempt_timeout", math.inf)],
)
def test_a_bad_option_is_named(wrapper, name, value):
    with pytest.raises(ValueError, match=name):
        wrapper(**{name: value})


def test_an_on_pace_that_would_never_run_is_refused():
    async def on_pace(_):
        pass

    with pytest.raises(TypeError, match="on_pace"):
        weir.httpx.AsyncTransport(on_pace=on_pace)


def refused_once_for(seconds, **options):
    answers = iter([httpx.Response(429, headers={"Retry-After": str(seconds)}), httpx.Response(200)])
    return httpx.Client(transport=weir.httpx.Transport(httpx.MockTransport(lambda _: next(answers)), **options))


def test_max_wait_can_be_infinite(monkeypatch):
    threads, client = Threads(monkeypatch), refused_once_for(10**7, max_wait=math.inf, pace=True)
    assert threads.run([lambda: client.get("http://api.example/").status_code]) == [200]
    assert threads.ms == 10**10


def test_a_deadline_cannot_be_extended_and_ends_with_its_block(monkeypatch):
    def main():
        with weir.deadline(2), weir.deadline(60), pytest.raises(weir.RateLimited):
            refused_once_for(5).get("http://api.example/")
        return refused_once_for(5).get("http://api.example/").status_code

    assert Threads(monkeypatch).run([main]) == [200]


def test_rate_limited_can_be_sent_to_another_process(connect, serve):
    headers = {"X-RateLimit-Limit": 60, "X-RateLimit-Remaining": 0, "Retry-After": 3600}
    with pytest.raises(weir.RateLimited) as caught:
        connect().request("GET", serve(lambda handler: handler.answer(429, headers, b"slow down")).url)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.retry_after, copy.limit, copy.remaining, copy.response.text) == (3600, 60, 0, "slow down")
