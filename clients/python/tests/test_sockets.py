"""What only the libraries' real connections can show."""

import gzip
import io
import socket
import ssl
import time

import httpx
import pytest
import requests
import trustme
import urllib3

import weir
import weir.httpx
import weir.requests
from weir._client.drain import DRAIN_BYTES

SOON = {"Retry-After": "0.001"}
LATE = {"Retry-After": "3600"}


@pytest.fixture
def closed_url():
    with socket.socket() as reserved:  # bound and not listening, so it refuses, and nothing else can take the port
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def refuse_first(handler):
    handler.answer(429 if len(handler.server.seen) == 1 else 200, SOON, b"answer")


def hang_up(handler):
    handler.close_connection = True


@pytest.mark.parametrize("argument", ["content", "json", "files"])
def test_a_body_is_replayed_whole_on_the_same_connection(connect, serve, argument):
    body = {"content": b"payload", "json": ["payload"], "files": {"file": io.BytesIO(b"payload")}}[argument]
    server = serve(refuse_first)
    assert connect().request("POST", server.url, **{argument: body}).text == "answer"
    first, second = server.seen
    assert b"payload" in first.body
    assert first == second


@pytest.mark.parametrize("stream", [lambda body: iter([body]), io.BytesIO], ids=["iterator", "file"])
def test_a_stream_is_sent_once(connect, serve, stream):
    server = serve(refuse_first)
    with pytest.raises(weir.RateLimited):
        connect().request("PUT", server.url, content=stream(b"payload"))
    assert [request.body for request in server.seen] == [b"payload"]


def test_httpx_sends_a_form_once_if_it_cannot_rewind_a_file(serve):
    class Pipe(io.RawIOBase):
        readinto = io.BytesIO(b"payload").readinto

    server = serve(refuse_first)
    with httpx.Client(transport=weir.httpx.Transport()) as client, pytest.raises(weir.RateLimited):
        client.post(server.url, files={"file": Pipe()})
    (request,) = server.seen
    assert b"payload" in request.body


def test_a_post_is_retried_when_it_could_not_connect(connect, closed_url):
    client = connect(max_wait=0.001)
    with pytest.raises(client.Error):
        client.request("POST", closed_url, content=b"payload")
    assert len(client.attempts) == 4


@pytest.mark.parametrize(("method", "attempts"), [("POST", 1), ("PUT", 4)])
def test_a_broken_connection_is_retried_only_if_that_is_safe(connect, serve, method, attempts):
    server, client = serve(hang_up), connect(max_wait=0.001)
    with pytest.raises(client.Error):
        client.request(method, server.url, content=b"payload")
    assert len(server.seen) == attempts


def test_an_earlier_failure_to_connect_does_not_make_a_post_safe(connect, serve, closed_url):
    server, client = serve(hang_up), connect(max_wait=0.001)
    try:
        client.request("POST", closed_url, content=b"payload")
    except client.Error:
        with pytest.raises(client.Error):
            client.request("POST", server.url, content=b"payload")
    assert len(server.seen) == 1


def test_a_post_is_not_repeated_when_its_redirect_cannot_connect(connect, serve, closed_url):
    server, client = serve(lambda handler: handler.answer(303, {"Location": closed_url})), connect(max_wait=0.001)
    with pytest.raises(client.Error):
        client.request("POST", server.url, content=b"payload")
    assert len(server.seen) == 1


def test_a_bad_certificate_is_not_retried(connect, serve):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    client = connect(max_wait=0.001)
    with pytest.raises(client.Error):
        client.request("GET", serve(hang_up, tls).url)
    assert len(client.attempts) == 1


@pytest.mark.parametrize(("ours", "theirs"), [(0.05, None), (0.05, 3600), (3600, 0.05), (None, 0.05)])
def test_the_shorter_timeout_ends_a_silent_attempt(connect, serve, ours, theirs):
    server, client = serve(lambda handler: handler.await_hang_up()), connect(attempt_timeout=ours, retries=0)
    # On a busy machine it may be the connecting that runs out of time.
    with pytest.raises((httpx.TimeoutException, requests.Timeout)):
        client.request("GET", server.url, timeout=theirs)


@pytest.mark.parametrize("timeout", [(3600, 0.05), urllib3.Timeout(read=0.05), urllib3.Timeout(total=0.05)], ids=repr)
def test_requests_takes_each_form_of_timeout(serve, timeout):
    server = serve(lambda handler: handler.await_hang_up())
    with requests.Session() as session:
        session.mount("http://", weir.requests.Adapter(attempt_timeout=3600, retries=0))
        with pytest.raises(requests.Timeout):
            session.get(server.url, timeout=timeout)


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_attempt_timeout_spares_a_slow_body(connect, serve, connection):
    def respond(handler):
        handler.answer(200, {"Content-Length": 2, "Connection": connection}, b"a")
        time.sleep(0.2)
        handler.wfile.write(b"b")

    # The retries are for a machine that is too busy to send the headers in time.
    client = connect(attempt_timeout=0.1, retries=100, max_wait=0.01)
    assert client.request("GET", serve(respond).url).text == "ab"


def test_a_refusal_holds_the_decoded_start_of_its_body(connect, serve):
    body = gzip.compress(b"slow down " * DRAIN_BYTES)
    server = serve(lambda handler: handler.answer(429, {**LATE, "Content-Encoding": "gzip"}, body))
    with pytest.raises(weir.RateLimited, match="retry after 3600") as caught:
        connect().request("GET", server.url + "/titles")
    response = caught.value.response
    assert response.content == (b"slow down " * DRAIN_BYTES)[:DRAIN_BYTES]
    assert (response.headers["Retry-After"], str(response.url)) == ("3600", server.url + "/titles")
    with pytest.raises((httpx.HTTPStatusError, requests.HTTPError), match="429"):
        response.raise_for_status()


@pytest.mark.parametrize("then", ["stalls", "trickles", "breaks"])
def test_a_refusal_whose_body_never_ends_is_retried(connect, serve, monkeypatch, then):
    for module in (weir._client.drain, weir.httpx, weir.requests):
        monkeypatch.setattr(module, "DRAIN_SECONDS", 0.05)

    def respond(handler):
        if len(handler.server.seen) > 1:
            handler.answer(200)
            return
        handler.answer(429, {**SOON, "Content-Length": DRAIN_BYTES}, b"a")
        handler.close_connection = True
        if then == "stalls":
            handler.await_hang_up()
        while then == "trickles":  # until the client hangs up
            time.sleep(0.01)
            handler.wfile.write(b"a")

    client = connect(attempt_timeout=None)
    client.request("GET", serve(respond).url)
    assert client.statuses() == [429, 200]


def test_an_error_in_on_pace_frees_the_connection(connect, serve):
    server = serve(lambda handler: handler.answer(200, {"X-RateLimit-Remaining": 1}, b"answer"))
    client = connect(on_pace=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        client.request("GET", server.url)
    (response,) = client.responses
    assert response.is_closed if isinstance(response, httpx.Response) else response.raw.closed


def test_the_second_request_of_digest_authentication_is_retried(connect, serve):
    def respond(handler):
        status = [401, 429, 200][len(handler.server.seen) - 1]
        handler.answer(status, {**SOON, "WWW-Authenticate": 'Digest realm="api", nonce="1", qop="auth"'})

    client = connect()
    assert client.request("GET", serve(respond).url, auth=client.Digest("name", "word")).status_code == 200


def test_pace_key_gets_the_request_and_separates_budgets(connect, serve):
    server = serve(lambda handler: handler.answer(200, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 3600}))
    client = connect(pace=True, pace_key=lambda request: request.headers["Team"])
    for team in "ab":
        client.request("GET", server.url, headers={"Team": team})
    with pytest.raises(weir.RateLimited):
        client.request("GET", server.url, headers={"Team": "a"})
    assert len(server.seen) == 2
