"""Each middleware, Express's too, in its real server and against the weir binary."""

import base64
import hmac
import itertools
import json
import re
import signal
import time
from contextlib import ExitStack, closing
from http.client import IncompleteRead

import pytest
from programs import SECRET, Weir, answer, application, eventually, nginx

PROXY = "127.0.0.9"
POLICY = f"""
version: 1
trusted_proxies: [{PROXY}]
identity:
  - jwt: {{secret_env: JWT_SECRET, person: sub}}
  - api_key: {{header: X-API-Key}}
categories:
  default: {{limit: 2/hour}}
  placed: {{limit: 1 in flight}}
  waiting: {{limit: 1 in flight, wait: 5m}}
budgets:
  work: {{per: principal, categories: [placed, waiting], limit: 100/hour, settle: {{}}}}
routes:
  - {{match: /placed/**, category: placed, cost: 10}}
  - {{match: /waiting/**, category: waiting, cost: 10}}
"""

every_server = pytest.mark.parametrize("app", ["flask", "django", "fastapi", "express"], indirect=True)
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def weir(binary, tmp_path_factory):
    with Weir(binary, POLICY, tmp_path_factory.mktemp("weir")) as running:
        yield running


@pytest.fixture(scope="module")
def apps(weir, tmp_path_factory):
    with ExitStack() as stack:
        started = {}

        def get(framework):
            if framework not in started:
                started[framework] = stack.enter_context(application(framework, weir, tmp_path_factory.mktemp("app")))
            return started[framework]

        yield get


@pytest.fixture
def app(request, apps):
    return apps(request.param)


class Person:
    """A caller whom no other test has used, and whom the application itself identifies."""

    def __init__(self, weir):
        self.weir, self.name = weir, f"person-{next(_numbers)}"
        self.headers = {"X-Session": f"session-of-{self.name}"}

    def has_finished(self, cost):
        """Whether their place is free, and they have spent just that much work."""
        fits = [self.weir.would_allow(person=self.name, category="placed", cost=n) for n in (100 - cost, 101 - cost)]
        return fits == [True, False]


@pytest.fixture
def person(weir):
    return Person(weir)


class Gate:
    def __init__(self, folder):
        self.folder, self.query = folder, f"?gate={folder}"

    def reached(self):
        return (self.folder / "reached").exists()

    def open(self):
        (self.folder / "open").touch()


@pytest.fixture
def gates(tmp_path_factory):
    with ExitStack() as stack:

        def make():
            gate = Gate(tmp_path_factory.mktemp("gate"))
            stack.callback(gate.open)
            return gate

        yield make


@pytest.fixture
def gate(gates):
    return gates()


def new_address():
    return f"127.0.1.{next(_numbers)}"


def bearer(person, secret=SECRET):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    text = encoded(b'{"alg":"HS256"}') + b"." + encoded(json.dumps({"sub": person, "exp": 2**33}).encode())
    return {"Authorization": b"Bearer " + text + b"." + encoded(hmac.digest(secret.encode(), text, "sha256"))}


def left(server, headers=None, **options):
    """Makes a request, and returns its status and what remains."""
    response = server.get("/default/hello", headers, **options)
    return response.status, response.headers["X-RateLimit-Remaining"]


@every_server
def test_a_refusal_is_weirs_own(app, person):
    allowed = app.get("/default/hello", person.headers)
    assert (allowed.body, allowed.headers["X-RateLimit-Limit"]) == (b"hello", "2")
    assert left(app, person.headers) == (200, "0")
    refused = app.get("/default/hello", person.headers)
    assert (refused.status, json.loads(refused.body)["detail"]) == (429, "The limit of 2/hour is used up.")
    assert 3000 < int(refused.headers["Retry-After"]) <= 3700
    assert refused.headers.get_all("Content-Type") == ["application/problem+json"]
    assert refused.headers["Access-Control-Allow-Origin"] == "*"
    assert app.get("/default/hello", person.headers, method="HEAD").status == 429


@every_server
def test_identity_by_token(app, person):
    assert left(app, bearer(person.name), source=new_address()) == (200, "1")
    assert left(app, bearer(person.name, "a forger's secret"), source=new_address()) == (200, "1")
    assert left(app, person.headers) == (200, "0")
    assert left(app, bearer(person.name)) == (429, "0")


@every_server
def test_identity_by_key(app, weir):
    name = f"app-{next(_numbers)}"
    weir.app("set", name)
    key = re.search(r"weir_key_\S+", weir.app("key", "issue", name))[0]
    answers = [left(app, {"X-API-Key": key}, source=new_address()) for _ in range(3)]
    assert answers == [(200, "1"), (200, "0"), (429, "0")]
    assert left(app, {"X-API-Key": "weir_key_never_issued"}) == (401, None)
    assert key not in weir.log() + app.log()


@every_server
def test_callers_behind_a_proxy_are_counted_apart(app, tmp_path):
    first, second = new_address(), new_address()
    with nginx(app, PROXY, tmp_path) as proxy:
        assert left(proxy, source=first) == (200, "1")
        assert left(proxy, source=second) == (200, "1")
        assert left(proxy, {"X-Forwarded-For": new_address()}, source=first) == (200, "0")
    assert left(app, {"X-Forwarded-For": new_address()}, source=first) == (429, "0")


@every_server
def test_odd_requests_do_not_pass_unlimited(app, person):
    assert app.get("/placed/hello#x", person.headers).status == 400
    assert left(app, {**person.headers, "X-Odd": b"\xff\xfe"}) == (200, "1")
    assert left(app, {"X-Session": "x" * 2000}) == (500, None)
    assert "hold at most 1024 bytes" in app.log()
    # Each of these bytes takes several in JSON.
    assert left(app, {**person.headers, **{f"X-Large-{n}": b"\xff" * 7000 for n in range(4)}}) == (431, None)


@every_server
def test_a_place_is_held_until_the_end(app, person, gate):
    with closing(app.send("/placed/hello" + gate.query, person.headers)) as first:
        eventually(gate.reached)
        refused = app.get("/placed/hello", person.headers)
        assert (refused.status, refused.headers["X-RateLimit-Unit"]) == (429, "concurrent-requests")
        gate.open()
        assert answer(first).status == 200
    eventually(lambda: person.has_finished(30))


@every_server
def test_a_request_waits_and_holds_up_nobody_else(app, weir, person, gate):
    with closing(app.send("/waiting/hello" + gate.query, person.headers)) as first:
        eventually(gate.reached)
        with closing(app.send("/waiting/hello", person.headers)) as second:
            eventually(weir.waiting)
            assert app.get("/waiting/hello", Person(weir).headers).status == 200
            gate.open()
            assert (answer(first).status, answer(second).status) == (200, 200)
    eventually(lambda: person.has_finished(60))


@every_server
def test_a_stream_holds_its_place_and_sets_its_cost(app, person, gate):
    with closing(app.send("/placed/stream" + gate.query, person.headers)) as connection:
        response = connection.getresponse()
        assert response.readline() == b"first\n"
        assert app.get("/placed/hello", person.headers).status == 429
        gate.open()
        assert response.read() == b"second\n"
    eventually(lambda: person.has_finished(40))


@every_server
def test_an_exception_frees_the_place_and_costs_nothing(app, person):
    assert app.get("/placed/fail", person.headers).status == 500
    eventually(lambda: person.has_finished(0))


@every_server
def test_an_exception_in_a_stream_frees_the_place_and_keeps_the_cost(app, person, gate):
    with closing(app.send(f"/placed/stream{gate.query}&broken=1", person.headers)) as connection:
        response = connection.getresponse()
        gate.open()
        with closing(response), pytest.raises((IncompleteRead, ConnectionError)):
            response.read()
    eventually(lambda: person.has_finished(40))


@every_server
@pytest.mark.parametrize(("path", "cost"), [("/placed/hello", 30), ("/placed/stream", 40)])
def test_after_a_hang_up_the_work_keeps_its_place_and_is_charged(app, person, gate, path, cost):
    with closing(app.send(path + gate.query, person.headers)):
        eventually(gate.reached)
    time.sleep(0.1)  # for the server to notice
    assert app.get("/placed/hello", person.headers).status == 429
    gate.open()
    eventually(lambda: person.has_finished(cost))


@pytest.mark.parametrize("app", ["fastapi", "express"], indirect=True)
def test_a_caller_who_leaves_while_waiting_costs_nothing(app, weir, person, gates):
    gate, unreached = gates(), gates()
    with closing(app.send("/waiting/hello" + gate.query, person.headers)) as first:
        eventually(gate.reached)
        with closing(app.send("/waiting/hello" + unreached.query, person.headers)):
            eventually(weir.waiting)
        eventually(lambda: not weir.waiting())
        gate.open()
        assert answer(first).status == 200
    eventually(lambda: person.has_finished(30))
    assert not unreached.reached()
    assert left(app, person.headers) == (200, "1")


@pytest.mark.parametrize("app", ["fastapi"], indirect=True)
def test_a_websocket_holds_a_place(app, person):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    headers = {**person.headers, **upgrade, "Sec-WebSocket-Key": base64.b64encode(bytes(16))}
    with closing(app.send("/placed/socket", headers)) as first, closing(first.getresponse()) as response:
        assert response.status == 101
        assert app.get("/placed/socket", headers).status == 429
    eventually(lambda: person.has_finished(10))


def test_a_wait_may_outlast_the_timeout(weir, gates, tmp_path):
    timeout, gate = 5, gates()
    with ExitStack() as stack:
        # One for each way of calling weir, all at once, since this takes real time.
        servers = [
            stack.enter_context(application(n, weir, tmp_path, timeout)) for n in ("flask", "fastapi", "express")
        ]
        people, connections = [Person(weir) for _ in servers], []
        for server, person in zip(servers, people, strict=True):
            connections += [server.send("/waiting/hello" + gate.query, person.headers) for _ in range(2)]
        for connection in connections:
            stack.callback(connection.close)
        eventually(lambda: weir.waiting() == 3)
        time.sleep(timeout + 0.5)
        assert weir.waiting() == 3
        gate.open()
        assert [answer(connection).status for connection in connections] == [200] * 6
        eventually(lambda: all(person.has_finished(60) for person in people))


@every_server
def test_weir_goes_down_and_comes_back(app, weir, person, gate):
    assert left(app, person.headers) == (200, "1")
    with closing(app.send("/placed/hello" + gate.query, person.headers)) as held:
        eventually(gate.reached)
        weir.stop(signal.SIGTERM)
        try:
            assert [left(app, person.headers) for _ in range(3)] == [(200, None)] * 3
            assert f"weir at {weir.url} is unavailable, so requests pass unlimited" in app.log()
            gate.open()
            assert answer(held).status == 200
            eventually(lambda: "will be told later" in app.log())
        finally:
            weir.start()
    assert left(app, person.headers) == (200, "0")
    eventually(lambda: person.has_finished(30))
