"""Runs clients/cases.json, which the other clients are held to as well. weirclient/cases_test.go describes its fields.

The libraries are real down to what would open a socket, which gives the case's answers instead.
"""

import asyncio
import io
import json
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import requests
import urllib3
from simulation import Interrupted, Tasks, Threads

import weir
import weir.httpx
import weir.requests

CASES = json.loads((Path(__file__).parents[2] / "cases.json").read_text())
KNOWN_FIELDS = {"name", "options", "calls", "request", "latency", "answers", "sent", "order", "results", "paces"}
KNOWN_REQUEST_FIELDS = {"method", "body", "headers", "stream", "hosts", "deadline", "cancelAt"}
OPTION_NAMES = {"maxWait": "max_wait", "attemptTimeout": "attempt_timeout", "retryAll": "retry_all"}

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


class Run:
    """One case: the calls to make, the answers to give, and what was seen."""

    def __init__(self, case, simulation):
        self.case, self.simulation = case, simulation
        self.request = case.get("request", {})
        assert case.keys() <= KNOWN_FIELDS
        assert self.request.keys() <= KNOWN_REQUEST_FIELDS
        self.calls = range(case.get("calls", 1))
        self.latency = case.get("latency", 0) / 1000
        self.sent, self.order, self.paces, self.bodies = [], [], [], []
        self.options = {"on_pace": lambda pace: self.paces.append(f"{pace.limit} {pace.remaining} {pace.reset:g}")}
        for name, value in case.get("options", {}).items():
            is_duration = name in ("maxWait", "attemptTimeout")
            self.options[OPTION_NAMES.get(name, name)] = value / 1000 if is_duration else value

    def arguments(self, n, body_argument, as_stream):
        hosts = self.request.get("hosts", ["api"])
        body = self.request.get("body", "").encode()
        return {
            "method": self.request.get("method", "GET"),
            "url": f"http://{hosts[n % len(hosts)]}.example/{n}",
            "headers": self.request.get("headers"),
            "timeout": None,
            body_argument: as_stream(body) if self.request.get("stream") else body,
        }

    def receive(self, url, body):
        """Notes an attempt, and returns its answer."""
        assert body == self.request.get("body", "").encode()
        answers = self.case["answers"]
        answer = answers[min(len(self.sent), len(answers) - 1)]
        self.sent.append(self.simulation.ms)
        self.order.append(int(str(url).rpartition("/")[2]))
        return answer

    def body(self):
        self.bodies.append(Body(b"answer"))
        return self.bodies[-1]

    @contextmanager
    def outcome(self):
        """Applies the deadline to a call, and describes how it ends as the table does."""
        outcome = SimpleNamespace(response=None)
        deadline = self.request.get("deadline")
        words = []
        try:
            with weir.deadline((deadline - self.simulation.ms) / 1000) if deadline else nullcontext():
                yield outcome
        except weir.RateLimited as limited:
            words = ["limited", f"{min(round(limited.retry_after, 3), 1e9):.10g}", limited.limit, limited.remaining]
            outcome.response = limited.response
        except (Interrupted, asyncio.CancelledError):
            words = ["cancelled"]
        except (httpx.TimeoutException, requests.Timeout):
            words = ["timeout"]
        except (httpx.NetworkError, requests.ConnectionError):
            words = ["error"]
        if outcome.response is not None:
            assert outcome.response.text == "answer"
            words.append(outcome.response.status_code)
        outcome.result = f"{' '.join(map(str, words))}@{self.simulation.ms}"

    def in_threads(self, client, body_argument):
        def call(n):
            self.simulation.sleep(n / 1000)
            if "cancelAt" in self.request:
                self.simulation.interrupt_at(self.request["cancelAt"])
            with self.outcome() as outcome:
                outcome.response = client.request(**self.arguments(n, body_argument, lambda body: iter([body])))
            return outcome.result

        return self.simulation.run(partial(call, n) for n in self.calls)

    def check(self, results):
        case = self.case
        assert len(results) == len(case["results"])
        for got, want in zip(results, case["results"], strict=True):
            assert (got if "@" in want else got.partition("@")[0]) == want
        assert len(self.sent) == len(case["sent"]), self.sent
        for got, want in zip(self.sent, case["sent"], strict=True):
            assert want[0] <= got <= want[-1], self.sent
        if "order" in case:
            assert self.order == case["order"]
        if "paces" in case:
            assert self.paces == case["paces"]
        assert all(body.closed and body.was_drained for body in self.bodies)


class Body(io.BytesIO):
    def close(self):
        if not self.closed:
            self.was_drained = not self.read()
        super().close()


class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, body):
        self.body = body

    def __iter__(self):
        yield self.body.read()

    async def __aiter__(self):
        yield self.body.read()

    def close(self):
        self.body.close()

    async def aclose(self):
        self.body.close()


def httpx_answer(run, answer):
    if "fail" in answer:
        errors = {"connect": httpx.ConnectError, "reset": httpx.ReadError, "silent": httpx.ReadTimeout}
        raise errors[answer["fail"]](answer["fail"])
    return httpx.Response(answer["status"], headers=answer.get("headers"), stream=Stream(run.body()))


@each_case
def test_httpx(case, monkeypatch):
    threads = Threads(monkeypatch)
    run = Run(case, threads)

    class Base(httpx.BaseTransport):
        def handle_request(self, request):
            answer = run.receive(request.url, b"".join(request.stream))
            silent = answer.get("fail") == "silent"
            threads.sleep(request.extensions["timeout"]["read"] if silent else run.latency)
            return httpx_answer(run, answer)

    with httpx.Client(transport=weir.httpx.Transport(Base(), **run.options)) as client:
        run.check(run.in_threads(client, "content"))


@each_case
def test_httpx_async(case, monkeypatch):
    tasks = Tasks(monkeypatch)
    run = Run(case, tasks)

    class Base(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            answer = run.receive(request.url, b"".join([chunk async for chunk in request.stream]))
            await asyncio.sleep(3600 if answer.get("fail") == "silent" else run.latency)
            return httpx_answer(run, answer)

    client = httpx.AsyncClient(transport=weir.httpx.AsyncTransport(Base(), **run.options))

    async def as_stream(body):
        yield body

    async def call(n):
        await asyncio.sleep(n / 1000)
        if "cancelAt" in run.request:
            asyncio.get_running_loop().call_at(run.request["cancelAt"] / 1000, asyncio.current_task().cancel)
        with run.outcome() as outcome:
            outcome.response = await client.request(**run.arguments(n, "content", as_stream))
        return outcome.result

    run.check(tasks.run(call(n) for n in run.calls))


@each_case
def test_requests(case, monkeypatch):
    threads = Threads(monkeypatch)
    run = Run(case, threads)

    class Base(requests.adapters.HTTPAdapter):
        def send(self, request, timeout, **_):
            body = request.body or b""
            answer = run.receive(request.url, body if isinstance(body, bytes) else b"".join(body))
            fail = answer.get("fail")
            threads.sleep(timeout[1] if fail == "silent" else run.latency)
            if fail:
                raise {
                    "connect": requests.ConnectionError(urllib3.exceptions.NewConnectionError(None, "refused")),
                    "reset": requests.ConnectionError(ConnectionResetError()),
                    "silent": requests.ReadTimeout(),
                }[fail]
            raw = urllib3.HTTPResponse(run.body(), answer.get("headers"), answer["status"], preload_content=False)
            return self.build_response(request, raw)

    with requests.Session() as session:
        session.mount("http://", weir.requests.Adapter(Base(), **run.options))
        run.check(run.in_threads(session, "data"))
