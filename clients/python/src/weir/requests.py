"""An adapter for requests that waits as long as a rate-limited API tells it to, and then tries again.

    session.mount("https://", weir.requests.Adapter(pace=True))

A refusal that cannot be waited out raises `weir.RateLimited`. After any other failure, the last answer or error is
the caller's. After a 5xx or a broken connection, a POST or PATCH is sent again only if it has an Idempotency-Key.
"""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter

from weir._client.drain import DRAIN_SECONDS, Drain
from weir._client.failure import Failure, classify
from weir._client.wrapper import Wrapper

__all__ = ["Adapter"]

_Timeout = float | tuple[float | None, float | None] | urllib3.Timeout | None


class Adapter(Wrapper[BaseAdapter, requests.PreparedRequest], BaseAdapter):
    """Retries and paces a `requests.Session`'s requests. Threads can share it, and so can their sessions."""

    def _default_base(self) -> BaseAdapter:
        return HTTPAdapter()

    def send(
        self,
        request: requests.PreparedRequest,
        stream: bool = False,
        timeout: _Timeout = None,
        verify: bool | str = True,
        cert: Any = None,
        proxies: Mapping[str, str] | None = None,
    ) -> requests.Response:
        # Nothing can interrupt a thread, so attempt_timeout caps requests' own timeouts until the headers are in.
        connect, read = _connect_and_read(timeout)
        capped = (self._capped(connect), self._capped(read))
        settings: dict[str, Any] = {"timeout": capped, "verify": verify, "cert": cert, "proxies": proxies}
        replayable = isinstance(request.body, str | bytes | bytearray | memoryview | None)

        call = self._start(request, request.method or "", request.url or "", request.headers, replayable)
        with closing(call):
            while True:
                call.wait()
                try:
                    response = self._base.send(request, stream=stream, **settings)
                except requests.RequestException as error:
                    if call.retries_after(_failure(error)):
                        continue
                    raise

                try:
                    if call.keeps(response.status_code, response.headers):
                        _set_read_timeout(response, read)
                        # Digest authentication sends its second request through this attribute.
                        response.connection = self  # type: ignore[assignment]
                        return response
                    _drain(response)
                except BaseException:
                    response.close()
                    raise
                call.discard(response)

    def close(self) -> None:
        self._base.close()


def _connect_and_read(timeout: _Timeout) -> tuple[float | None, float | None]:
    if isinstance(timeout, urllib3.Timeout):
        # It works its timeouts out from its total. One that was left unset is a marker, and not a number.
        started = timeout.clone()
        started.start_connect()
        connect, read = started.connect_timeout, started.read_timeout
        return (connect if isinstance(connect, int | float) else None, read if isinstance(read, int | float) else None)
    return timeout if isinstance(timeout, tuple) else (timeout, timeout)


def _failure(error: requests.RequestException) -> Failure:
    # urllib3's errors for a refused connection and for an unknown host are kinds of ConnectTimeoutError.
    return classify(
        error,
        unsent=(requests.ConnectTimeout, urllib3.exceptions.ConnectTimeoutError),
        broken=(requests.ConnectionError, requests.Timeout),
    )


def _set_read_timeout(response: requests.Response, seconds: float | None) -> None:
    """Sets how long each read of the body may take, if it is still to come from a socket."""
    # There is no public way to the socket: the connection lets go of it when the answer says "Connection: close".
    with suppress(AttributeError):
        response.raw._fp.fp.raw._sock.settimeout(seconds)


def _drain(response: requests.Response) -> None:
    """Frees the response's connection, and leaves the start of the body as its content."""
    _set_read_timeout(response, DRAIN_SECONDS)
    drain = Drain()
    with suppress(requests.RequestException):
        # A larger read blocks until it is full, however slowly the bytes come.
        for chunk in response.iter_content(1):
            if not drain.add(chunk):
                break
    response.close()
    response._content = drain.content
