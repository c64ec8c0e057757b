"""Middleware that asks weir about each request to an ASGI application on asyncio, such as FastAPI's."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable

from weir._server.async_link import AsyncLink
from weir._server.caller import Application, Caller, Message, Receive, Scope, Send, describe
from weir._server.outcomes import Outcomes
from weir._server.passage import Passage, current
from weir._server.question import Identity

__all__ = ["Weir"]

# The messages that begin an answer, and the status of one that gives none.
_STARTS = {"http.response.start": 200, "websocket.http.response.start": 200, "websocket.accept": 101}


class Weir:
    """Wraps app, and asks the weir whose --check-listen is at url. A WebSocket is one request, until it closes.

    identify gets the scope, may be async, and says whom the request is from. Without it, or if it names nobody, the
    policy's identity sources read the request's headers. timeout is how many seconds weir may be silent. When it is
    down, requests pass, or with fail_closed get 503.
    """

    def __init__(
        self,
        app: Application,
        url: str,
        *,
        identify: Callable[[Scope], Identity | Awaitable[Identity | None] | None] | None = None,
        timeout: float = 1,
        fail_closed: bool = False,
    ) -> None:
        self._app = app
        self._identify = identify
        self._outcomes = Outcomes(url, timeout, fail_closed)
        self._link: AsyncLink | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            await self._app(scope, receive, self._closing_at_shutdown(send))
            return
        if self._link is None or self._link.loop is not asyncio.get_running_loop():
            self._link = AsyncLink(self._outcomes)
        link, caller = self._link, Caller(receive)

        identity = self._identify(scope) if self._identify else None
        if inspect.isawaitable(identity):
            identity = await identity
        passage = await link.decide(describe(scope, identity), caller.await_hang_up)
        if caller.gone:
            await link.finish(passage, unserved=True)
        elif passage.allowed:
            try:
                await self._serve(scope, caller, send, passage)
            finally:
                await link.finish(passage)
        else:
            await _refuse(scope, send, passage)

    async def _serve(self, scope: Scope, caller: Caller, send: Send, passage: Passage) -> None:
        async def relay(message: Message) -> None:
            if message["type"] in _STARTS:
                passage.status = message.get("status", _STARTS[message["type"]])
                own = ((name.decode("latin-1"), text.decode("latin-1")) for name, text in message.get("headers") or ())
                message = {**message, "headers": _encoded(passage.merged(own))}
            await send(message)

        token = current.set(passage)
        try:
            await self._app(scope, caller.receive, relay)
        except Exception:
            passage.status = passage.status or 500
            raise
        finally:
            current.reset(token)
            if caller.gone and passage.status >= 500:
                passage.status = 0  # the error says only that the work stopped, so it earns no refund

    def _closing_at_shutdown(self, send: Send) -> Send:
        async def relay(message: Message) -> None:
            if message["type"].startswith("lifespan.shutdown.") and self._link:
                link, self._link = self._link, None
                await link.close()
            await send(message)

        return relay


async def _refuse(scope: Scope, send: Send, passage: Passage) -> None:
    kind = "http.response" if scope["type"] == "http" else "websocket.http.response"
    if scope["type"] == "websocket" and kind not in (scope.get("extensions") or {}):
        await send({"type": "websocket.close"})  # which the server turns into a 403
        return
    headers = _encoded([*passage.headers.items(), ("Content-Length", str(len(passage.body)))])
    await send({"type": f"{kind}.start", "status": passage.status, "headers": headers})
    await send({"type": f"{kind}.body", "body": b"" if scope.get("method") == "HEAD" else passage.body})


def _encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]
