"""What the transports and the adapter have in common: their options, and how they start a call."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from weir._client import clock
from weir._client.call import Call, Rules
from weir._client.queue import Queues
from weir._client.results import Pace

Base = TypeVar("Base")
Request = TypeVar("Request")

# Sending one of these twice does no more than sending it once.
_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE", "QUERY"})


class Wrapper(ABC, Generic[Base, Request]):
    """Wraps a Base, which sends an HTTP library's Requests, and starts a Call for each."""

    def __init__(
        self,
        base: Base | None = None,
        *,
        retries: int = 3,
        max_wait: float = 65,
        attempt_timeout: float | None = 30,
        retry_all: bool = False,
        pace: bool = False,
        pace_key: Callable[[Request], Hashable] | None = None,
        on_pace: Callable[[Pace], object] | None = None,
    ) -> None:
        """Durations are seconds.

        Args:
            base: What sends the requests, and is closed with this. The default is the library's own.
            retries: How many times a request is sent again. 0 turns retrying off.
            max_wait: The longest single wait, before a retry or in the queue. The default outlasts a limit per minute.
            attempt_timeout: Ends an attempt that has no response headers by then. The library's own timeouts apply
                as well, and with None they alone do.
            retry_all: Sends any method again after a 5xx or a broken connection. Set it only if the API's writes
                are safe to repeat.
            pace: Makes concurrent calls share what the headers say, and queue in order rather than send what would
                be refused.
            pace_key: Says which calls share a budget. The default is the URL's origin.
            on_pace: Called after every answer that has rate limit headers, unless it came from a cache. Calls can
                be concurrent.
        """
        for name, value in (("retries", retries), ("max_wait", max_wait)):
            if not value >= 0:  # this also catches NaN
                raise ValueError(f"{name} must be 0 or more, not {value}")
        if attempt_timeout is not None and not 0 < attempt_timeout < math.inf:
            raise ValueError(f"attempt_timeout must be a finite number above 0, or None, not {attempt_timeout}")
        if inspect.iscoroutinefunction(on_pace):
            raise TypeError("on_pace is not awaited, so it must be a plain function")
        super().__init__()
        self._base = self._default_base() if base is None else base
        self._rules = Rules(retries, clock.duration(max_wait), on_pace)
        self._attempt_timeout = attempt_timeout
        self._retry_all = retry_all
        self._pace_key = pace_key
        self._queues = Queues() if pace else None

    @abstractmethod
    def _default_base(self) -> Base: ...

    def _start(self, request: Request, method: str, url: str, headers: Mapping[str, object], replayable: bool) -> Call:
        """Starts a call. headers must ignore case, and replayable says that the body can be sent again."""
        repeatable = self._retry_all or method in _IDEMPOTENT_METHODS or bool(headers.get("Idempotency-Key"))
        ticket = None
        if self._queues is not None:
            ticket = self._queues.join(self._pace_key(request) if self._pace_key else _origin(url))
        return Call(self._rules, ticket, replayable=replayable, repeatable=repeatable)

    def _capped(self, timeout: float | None) -> float | None:
        """Returns the shorter of a library's timeout and attempt_timeout."""
        return min((each for each in (timeout, self._attempt_timeout) if each is not None), default=None)


def _origin(url: str) -> Hashable:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
