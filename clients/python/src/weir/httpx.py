"""Transports for httpx that wait as long as a rate-limited API tells them to, and then try again.

    client = httpx.Client(transport=weir.httpx.Transport(pace=True))

A refusal that cannot be waited out raises `weir.RateLimited`. After any other failure, the last answer or error is
the caller's. After a 5xx or a broken connection, a POST or PATCH is sent again only if it has an Idempotency-Key.
"""

import copy
from contextlib import closing, suppress
from typing import TypeVar

import anyio
import httpx

from weir._client.call import Call
from weir._client.drain import DRAIN_SECONDS, Drain
from weir._client.failure import Failure, classify
from weir._client.wrapper import Wrapper

__all__ = ["AsyncTransport", "Transport"]

_Base = TypeVar("_Base")


class _HTTPXWrapper(Wrapper[_Base, httpx.Request]):
    def _call(self, request: httpx.Request) -> closing[Call]:
        return closing(self._start(request, request.method, str(request.url), request.headers, _replayable(request)))


class Transport(_HTTPXWrapper[httpx.BaseTransport], httpx.BaseTransport):
    """Retries and paces an `httpx.Client`'s requests. Threads can share it."""

    def _default_base(self) -> httpx.BaseTransport:
        return httpx.HTTPTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._call(request) as call:
            while True:
                call.wait()
                response = self._attempt(call, request)
                if response is not None:
                    return response

    def close(self) -> None:
        self._base.close()

    def _attempt(self, call: Call, request: httpx.Request) -> httpx.Response | None:
        """Sends the request once. It returns the caller's answer, or None if another attempt follows."""
        # Nothing can interrupt a thread, so attempt_timeout caps each of httpx's own timeouts. httpx looks the one
        # for reading up again when the body is first read, so that can be changed once the headers are in.
        own = request.extensions.get("timeout", {})
        timeouts = {step: self._capped(own.get(step)) for step in ("pool", "connect", "write", "read")}
        capped = copy.copy(request)  # which leaves out the stream and the extensions
        capped.stream = request.stream
        capped.extensions = {**request.extensions, "timeout": timeouts}
        try:
            response = self._base.handle_request(capped)
        except httpx.TransportError as error:
            if call.retries_after(_failure(error)):
                return None
            raise

        try:
            if call.keeps(response.status_code, response.headers):
                timeouts["read"] = own.get("read")
                return response
            timeouts["read"] = DRAIN_SECONDS
            drain = Drain()
            with suppress(httpx.RequestError):
                for chunk in response.iter_bytes():
                    if not drain.add(chunk):
                        break
        except BaseException:
            response.close()
            raise
        response.close()
        call.discard(_with_content(response, drain.content, request))
        return None


class AsyncTransport(_HTTPXWrapper[httpx.AsyncBaseTransport], httpx.AsyncBaseTransport):
    """Retries and paces an `httpx.AsyncClient`'s requests. The tasks of one event loop can share it."""

    def _default_base(self) -> httpx.AsyncBaseTransport:
        return httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        with self._call(request) as call:
            while True:
                await _wait(call)
                response = await self._attempt(call, request)
                if response is not None:
                    return response

    async def aclose(self) -> None:
        await self._base.aclose()

    async def _attempt(self, call: Call, request: httpx.Request) -> httpx.Response | None:
        """Sends the request once. It returns the caller's answer, or None if another attempt follows."""
        try:
            response = await self._send_in_time(request)
        except httpx.TransportError as error:
            if call.retries_after(_failure(error)):
                return None
            raise

        try:
            if call.keeps(response.status_code, response.headers):
                return response
            drain = Drain()
            with suppress(httpx.RequestError), anyio.move_on_after(DRAIN_SECONDS):
                async for chunk in response.aiter_bytes():
                    if not drain.add(chunk):
                        break
        except BaseException:
            await _close(response)
            raise
        await _close(response)
        call.discard(_with_content(response, drain.content, request))
        return None

    async def _send_in_time(self, request: httpx.Request) -> httpx.Response:
        with anyio.move_on_after(self._attempt_timeout):
            return await self._base.handle_async_request(request)
        raise httpx.ReadTimeout(f"no answer in {self._attempt_timeout} s", request=request)


async def _wait(call: Call) -> None:
    """Suspends the task until it is time to send."""
    while True:
        woken = anyio.Event()
        seconds = call.poll(woken.set)
        if not seconds:
            return
        with anyio.move_on_after(seconds):
            await woken.wait()


async def _close(response: httpx.Response) -> None:
    with anyio.CancelScope(shield=True):  # a cancelled call must still free its connection
        await response.aclose()


def _failure(error: httpx.TransportError) -> Failure:
    return classify(
        error,
        unsent=(httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout),
        broken=(httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError),
    )


def _replayable(request: httpx.Request) -> bool:
    """Whether the body is in memory, or is a multipart form whose files httpx can rewind."""
    if isinstance(request.stream, httpx.ByteStream):
        return True
    fields = getattr(request.stream, "fields", None)  # httpx does not export the type of a form's stream
    if fields is None:
        return False
    files = (getattr(field, "file", b"") for field in fields)
    return all(isinstance(file, str | bytes) or (hasattr(file, "seekable") and file.seekable()) for file in files)


def _with_content(response: httpx.Response, content: bytes, request: httpx.Request) -> httpx.Response:
    """Returns a copy of response that holds content, which is already decoded, and no connection."""
    held = httpx.Response(response.status_code, content=content, request=request, extensions=response.extensions)
    held.headers = response.headers  # set afterwards, or their Content-Encoding would be applied again
    return held
