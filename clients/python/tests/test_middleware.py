"""The middleware in this process, against a stand-in for weir that can misbehave."""

import asyncio
import json
import os

import flask
import flask.views
import httpx
import pytest
from programs import PATIENCE

import weir.asgi
import weir.flask
import weir.wsgi

ALLOWED = {"allowed": True, "headers": {"X-RateLimit-Limit": "5", "Access-Control-Expose-Headers": "Retry-After"}}
OWN_HEADERS = [("X-RateLimit-Limit", "99"), ("Access-Control-Expose-Headers", "ETag")]


def allow(handler):
    handler.answer(200, body=json.dumps(ALLOWED).encode())


def wsgi_app(environ, start_response):
    start_response("200 OK", OWN_HEADERS)
    return [b"hello"]


async def asgi_app(scope, receive, send):
    if scope["type"] == "lifespan":
        await send({"type": "lifespan.shutdown.complete"})
        return
    await send({"type": "http.response.start", "status": 200, "headers": httpx.Headers(OWN_HEADERS).raw})
    await send({"type": "http.response.body", "body": b"hello"})


def through_wsgi(url, calls=1, path="/", **options):
    with httpx.Client(transport=httpx.WSGITransport(weir.wsgi.Weir(wsgi_app, url, **options))) as client:
        return [client.get("http://api.example" + path) for _ in range(calls)]


def through_asgi(url, calls=1, path="/", **options):
    async def main():
        app = weir.asgi.Weir(asgi_app, url, **options)
        try:
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
                return [await client.get("http://api.example" + path) for _ in range(calls)]
        finally:
            await app({"type": "lifespan"}, None, asyncio.Queue().put)

    return asyncio.run(main())


either = pytest.mark.parametrize("through", [through_wsgi, through_asgi])


@either
def test_one_connection_carries_every_question(through, serve):
    stand_in = serve(allow)
    responses = through(stand_in.url, 3, "/a%20b?c=d", timeout=PATIENCE, identify=lambda _: {"person": 7, "tier": None})
    assert len({request.port for request in stand_in.seen}) == 1
    question = json.loads(stand_in.seen[2].body)
    assert (question["path"], question["person"], "tier" in question) == ("/a%20b?c=d", "7", False)
    assert responses[0].headers["X-RateLimit-Limit"] == "5"
    assert responses[0].headers["Access-Control-Expose-Headers"] == "ETag, Retry-After"


@either
@pytest.mark.parametrize(("fail_closed", "status", "effect"), [(False, 200, "pass unlimited"), (True, 503, "get 503")])
def test_a_silent_weir_delays_one_request(through, serve, caplog, monkeypatch, fail_closed, status, effect):
    monkeypatch.setattr("weir._server.outcomes._PAUSE", PATIENCE)
    stand_in = serve(lambda handler: handler.await_hang_up())
    responses = through(stand_in.url, 3, timeout=0.05, fail_closed=fail_closed)
    assert [response.status_code for response in responses] == [status] * 3
    assert len(stand_in.seen) <= 1
    assert caplog.messages == [f"weir at {stand_in.url} is unavailable, so requests {effect}: it was silent for 0.05 s"]


@either
@pytest.mark.parametrize(("told", "status"), [(200, 500), (400, 500), (403, 500), (404, 500), (502, 200)])
def test_an_answer_that_is_no_decision_is_logged_once(through, serve, caplog, told, status):
    stand_in = serve(lambda handler: handler.answer(told, body=b"the\nreason"))
    assert [response.status_code for response in through(stand_in.url, 2, timeout=PATIENCE)] == [status] * 2
    (message,) = caplog.messages
    assert message.endswith(f": {told} the reason")


@either
def test_mistakes_are_named(through):
    with pytest.raises(ValueError, match="check-listen"):
        through("127.0.0.1:8081")
    with pytest.raises(ValueError, match="timeout"):
        through("http://127.0.0.1:8081", timeout=0)


@either
def test_an_identity_has_only_known_parts(through, serve):
    with pytest.raises(ValueError, match="user"):
        through(serve(allow).url, identify=lambda _: {"user": "u1"})


@pytest.mark.parametrize("cost", [-1, 1.5, "3", 10**12 + 1])
def test_a_cost_is_a_whole_number(cost):
    with pytest.raises(ValueError, match="whole number"):
        weir.set_cost(cost)


def test_a_connection_that_weir_has_closed_is_replaced(serve):
    def allow_and_close(handler):
        allow(handler)
        handler.close_connection = True

    responses = through_wsgi(serve(allow_and_close).url, 3, timeout=PATIENCE, fail_closed=True)
    assert [response.status_code for response in responses] == [200] * 3


def test_a_forked_worker_has_connections_of_its_own(serve):
    stand_in = serve(allow)
    client = httpx.Client(transport=httpx.WSGITransport(weir.wsgi.Weir(wsgi_app, stand_in.url, timeout=PATIENCE)))
    client.get("http://api.example/")
    if not (child := os.fork()):
        try:
            client.get("http://api.example/")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    client.get("http://api.example/")
    before, forked, after = (request.port for request in stand_in.seen)
    assert before == after != forked


def test_flask_views_name_their_categories(serve):
    stand_in, app = serve(allow), flask.Flask(__name__)
    weir.flask.Weir(app, stand_in.url, timeout=PATIENCE)

    @weir.flask.category("classy")
    class View(flask.views.MethodView):
        def get(self):
            return "hello"

    app.add_url_rule("/class", view_func=View.as_view("class"))
    app.add_url_rule("/named", "named", weir.flask.category("search")(lambda: "hello"))
    app.add_url_rule("/exempt", "exempt", weir.flask.exempt(lambda: "hello"))
    statuses = [app.test_client().get(path).status_code for path in ("/class", "/named", "/exempt", "/missing")]
    assert statuses == [200, 200, 200, 404]
    assert [json.loads(request.body)["category"] for request in stand_in.seen] == ["classy", "search", None]
