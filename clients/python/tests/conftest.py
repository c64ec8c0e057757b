"""Servers on loopback, and each of the clients behind one blocking interface."""

import os
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import anyio.from_thread
import httpx
import pytest
import requests
from programs import ROOT

import weir.httpx
import weir.requests


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def binary():
    path = ROOT / ".cache" / "python" / "weir"  # a fixed path, so that Go links it only after a change
    subprocess.run(["go", "build", "-buildvcs=false", "-o", path, "./cmd/weir"], cwd=ROOT, check=True)
    return path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.read_body()
        self.server.seen.append(SimpleNamespace(path=self.path, body=self.body, port=self.client_address[1]))
        self.server.respond(self)

    do_POST = do_PUT = do_GET

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def await_hang_up(self):
        self.close_connection = True
        self.rfile.read()

    def handle(self):
        with suppress(ConnectionError):  # several tests have the client hang up
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def serve():
    """Starts a server that answers with respond(handler). It has a url, and lists the requests that it has seen."""
    with ExitStack() as stack:

        def start(respond, tls=None):
            server = stack.enter_context(Server(("127.0.0.1", 0), Handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.respond, server.seen = respond, []
            server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.005,)).start()
            stack.callback(server.shutdown)
            return server

        yield start


class Recorder:
    """Lists the attempts that reach a base, and the responses that it gives."""

    def __init__(self, base):
        self.base, self.attempts, self.responses = base, [], []

    def __getattr__(self, name):
        return getattr(self.base, name)

    def answered(self, response):
        self.responses.append(response)
        return response

    def send(self, request, **settings):
        self.attempts.append(request)
        return self.answered(self.base.send(request, **settings))

    def handle_request(self, request):
        self.attempts.append(request)
        return self.answered(self.base.handle_request(request))

    async def handle_async_request(self, request):
        self.attempts.append(request)
        return self.answered(await self.base.handle_async_request(request))


@pytest.fixture(scope="session")
def authorities():
    """httpx's default TLS settings, which are slow to load for each client."""
    return httpx.create_ssl_context()


@pytest.fixture(params=["requests", "httpx", "httpx-asyncio", "httpx-trio"])
def connect(request, authorities):
    """Makes a client from weir's options. Threads that share an async one become tasks of one loop."""
    with ExitStack() as stack:

        def with_requests(**options):
            base = Recorder(requests.adapters.HTTPAdapter())
            session = stack.enter_context(requests.Session())
            for scheme in ("http://", "https://"):
                session.mount(scheme, weir.requests.Adapter(base, **options))

            def send(method, url, content=None, **more):
                return session.request(method, url, data=content, **more)

            return client(send, base, requests.ConnectionError, requests.auth.HTTPDigestAuth)

        def with_httpx(**options):
            base = Recorder(httpx.HTTPTransport(verify=authorities))
            real = stack.enter_context(httpx.Client(transport=weir.httpx.Transport(base, **options), timeout=None))
            return httpx_client(partial(real.request, follow_redirects=True), base)

        def with_async_httpx(**options):
            portal = stack.enter_context(anyio.from_thread.start_blocking_portal(request.param.partition("-")[2]))
            base = Recorder(httpx.AsyncHTTPTransport(verify=authorities))
            real = httpx.AsyncClient(transport=weir.httpx.AsyncTransport(base, **options), timeout=None)
            stack.callback(portal.call, real.aclose)

            async def chunks(content):
                for chunk in content:
                    yield chunk

            def send(method, url, content=None, **more):
                content = content if isinstance(content, bytes | None) else chunks(content)
                return portal.call(partial(real.request, method, url, content=content, follow_redirects=True, **more))

            return httpx_client(send, base)

        def httpx_client(send, base):
            return client(send, base, httpx.TransportError, httpx.DigestAuth)

        def client(send, base, error, digest):
            return SimpleNamespace(
                request=send,
                attempts=base.attempts,
                responses=base.responses,
                statuses=lambda: [response.status_code for response in base.responses],
                Error=error,
                Digest=digest,
            )

        yield {"requests": with_requests, "httpx": with_httpx}.get(request.param, with_async_httpx)
