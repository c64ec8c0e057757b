"""Calls weir with aiohttp, from one event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress

import aiohttp

from weir._server.outcomes import RESEND_EVERY, Outcomes
from weir._server.passage import Passage

_JSON = {"Content-Type": "application/json"}
_FAILURES = (aiohttp.ClientError, asyncio.TimeoutError)


class AsyncLink:
    def __init__(self, outcomes: Outcomes) -> None:
        self.loop = asyncio.get_running_loop()
        self._outcomes = outcomes
        # A request that waits keeps its connection, so a cap on those would hold up everybody else.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=outcomes.timeout, sock_read=outcomes.timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_JSON,
        )
        self._finishing: set[asyncio.Task[None]] = set()
        self._resending: asyncio.Task[None] | None = None

    async def decide(self, question: bytes, await_hang_up: Callable[[], Awaitable[bool]]) -> Passage:
        """await_hang_up runs while weir holds the request, and returns True if its caller leaves."""
        outcomes = self._outcomes
        if outcomes.paused():
            return outcomes.undecided()
        try:
            async with self._post("/v1/decide", question) as response:
                if response.content.is_eof():
                    return outcomes.decided(response.status, await response.read())
                watching = asyncio.create_task(_withdraw_on_hang_up(response, await_hang_up))
                try:
                    return outcomes.decided(response.status, await response.read())
                finally:
                    watching.cancel()
                    await asyncio.wait([watching])
        except asyncio.TimeoutError:
            return outcomes.timed_out()
        except aiohttp.ClientError as error:
            return outcomes.failed(error)

    async def finish(self, passage: Passage, *, unserved: bool = False) -> None:
        """Tells weir of a request's end. That goes on even if the request's task is cancelled."""
        if passage.ticket:
            task = asyncio.create_task(self._finish(passage.ending(unserved=unserved)))
            self._finishing.add(task)
            task.add_done_callback(self._finishing.discard)
            await asyncio.shield(task)

    async def close(self) -> None:
        await asyncio.gather(*self._finishing)
        if self._resending:
            self._resending.cancel()
        await self._session.close()

    async def _finish(self, ending: bytes) -> None:
        if self._outcomes.paused() or not await self._send(ending):
            self._outcomes.keep(ending)
            if not self._resending or self._resending.done():
                self._resending = asyncio.create_task(self._resend())

    async def _send(self, ending: bytes) -> bool:
        try:
            async with self._post("/v1/finish", ending) as response:
                return self._outcomes.finished(response.status, await response.read())
        except _FAILURES:
            return False

    async def _resend(self) -> None:
        while entry := self._outcomes.next_unsent():
            if not await self._send(entry[0]):
                self._outcomes.unsent.append(entry)
                await asyncio.sleep(RESEND_EVERY)

    def _post(self, path: str, body: bytes) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._session.post(self._outcomes.url + path, data=body, allow_redirects=False)


async def _withdraw_on_hang_up(response: aiohttp.ClientResponse, await_hang_up: Callable[[], Awaitable[bool]]) -> None:
    if not await await_hang_up() or response.connection is None or response.connection.protocol is None:
        return
    # Only our half is closed. If weir has just given a ticket, that still arrives, and can be finished.
    protocol = response.connection.protocol
    protocol.force_close()
    if protocol.transport is not None and protocol.transport.can_write_eof():
        with suppress(OSError):
            protocol.transport.write_eof()
