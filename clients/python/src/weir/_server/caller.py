"""ASGI's side of a request: reads its scope, and notices when its caller hangs up."""

from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from weir._server.question import UNIX_PEER, Identity, escaped, question

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]

# While a request waits, its body is read until it is this large. A hang-up behind a larger one goes unnoticed.
_MOST_READ_AHEAD = 64 << 10


def describe(scope: Scope, identity: Identity | None) -> bytes:
    headers: dict[str, list[str]] = {}
    for name, value in scope["headers"]:
        headers.setdefault(name.decode("latin-1"), []).append(value.decode(errors="replace"))
    raw_path = scope.get("raw_path")
    target = raw_path.decode(errors="replace") if raw_path else escaped(scope["path"].encode(errors="replace"))
    if query := scope.get("query_string"):
        target += "?" + query.decode(errors="replace")
    return question(scope.get("method", "GET"), target, _peer(scope), headers, identity)


def _peer(scope: Scope) -> str:
    if client := scope.get("client"):
        return str(client[0])
    # A TCP connection that has been reset has no peer either, and must not pass for a local proxy.
    server = scope.get("server")
    return "" if server and server[1] is not None else UNIX_PEER


class Caller:
    """Stands between the server's receive and the application."""

    def __init__(self, receive: Receive) -> None:
        self.gone = False
        self._receive = receive
        self._ahead: deque[Message] = deque()

    async def receive(self) -> Message:
        return self._ahead.popleft() if self._ahead else await self._next()

    async def await_hang_up(self) -> bool:
        """Returns True when the caller hangs up, or False once that cannot be told. What it reads is kept."""
        size = 0
        while not self.gone and size <= _MOST_READ_AHEAD:
            message = await self._next()
            self._ahead.append(message)
            size += len(message.get("body", b"")) + 1
        return self.gone

    async def _next(self) -> Message:
        message = await self._receive()
        self.gone = self.gone or message["type"] in ("http.disconnect", "websocket.disconnect")
        return message
