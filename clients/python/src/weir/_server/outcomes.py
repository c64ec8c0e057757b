"""Says what follows from each way in which a call to weir can end. Nothing here blocks or touches the network."""

import json
import logging
import math
import time
from collections import deque
from http import HTTPStatus
from urllib.parse import urlsplit

from weir._server.passage import Passage

log = logging.getLogger("weir")

# After a timeout weir is not asked for this many seconds, so that requests do not each wait for it in turn.
_PAUSE = 1
# Each kind of trouble is logged once in this many seconds.
_LOG_EVERY = 10
# An ending that weir did not take is sent again this often, until its ticket has lapsed. Only the latest are kept.
RESEND_EVERY = 1
_TICKET_LASTS = 600
_MOST_UNSENT = 1000


class Outcomes:
    """The state of one middleware's link to weir. Threads may share it: a race only repeats a log line."""

    def __init__(self, url: str, timeout: float, fail_closed: bool) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError("url must be that of weir's --check-listen, such as http://127.0.0.1:8081")
        if not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        self.url = url.rstrip("/")
        self.timeout = timeout
        self.unsent: deque[tuple[bytes, float]] = deque(maxlen=_MOST_UNSENT)  # each ending, and when it lapses
        self._fail_closed = fail_closed
        self._down = False
        self._paused_until = -math.inf
        self._logged: dict[str, float] = {}

    def paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def undecided(self) -> Passage:
        """Returns the passage of a request that weir cannot be asked about."""
        if self._fail_closed:
            return _problem(503, "Rate limits cannot be checked at the moment.", {"Retry-After": "1"})
        return Passage()

    def failed(self, error: object) -> Passage:
        self._down = True
        effect = "get 503" if self._fail_closed else "pass unlimited"
        self._log(logging.WARNING, "weir at %s is unavailable, so requests %s: %s", effect, error)
        return self.undecided()

    def timed_out(self) -> Passage:
        self._paused_until = time.monotonic() + _PAUSE
        return self.failed(f"it was silent for {self.timeout} s")

    def decided(self, status: int, body: bytes) -> Passage:
        """Reads an answer of /v1/decide."""
        if status >= 500:
            return self.failed(_told(status, body))
        if status == 413:
            return _problem(431, "The request's path and headers are too large.")
        passage = _read(body) if status == 200 else None
        if passage is None:
            # To let it pass would switch the limits off, for any caller who could bring this about.
            self._log(logging.ERROR, "weir at %s gave no decision, so the request gets 500: %s", _told(status, body))
            return _problem(500, "Rate limits could not be checked for this request.")
        if self._down:
            self._down = False
            self._log(logging.WARNING, "weir at %s answers again")
        return passage

    def finished(self, status: int, body: bytes) -> bool:
        """Reads an answer of /v1/finish, and reports whether it is final."""
        if status != 204:
            self._log(logging.WARNING, "weir at %s did not finish a request: %s", _told(status, body))
        return status < 500

    def keep(self, ending: bytes) -> None:
        """Keeps an ending that weir did not take."""
        self._log(logging.WARNING, "weir at %s could not be told of a request's end, and will be told later")
        self.unsent.append((ending, time.monotonic() + _TICKET_LASTS))

    def next_unsent(self) -> tuple[bytes, float] | None:
        """Takes the oldest whose ticket may still be good. Only one thread may call it."""
        while self.unsent:
            entry = self.unsent.popleft()
            if entry[1] > time.monotonic():
                return entry
        return None

    def _log(self, level: int, message: str, *details: object) -> None:
        now = time.monotonic()
        if now - self._logged.get(message, -math.inf) >= _LOG_EVERY:
            self._logged[message] = now
            log.log(level, message, self.url, *details)


def _read(body: bytes) -> Passage | None:
    try:
        reply = json.loads(body)
        if reply["allowed"]:
            return Passage(headers=reply["headers"], ticket=reply.get("ticket", ""))
        return Passage(False, reply["headers"], reply["status"], reply["body"].encode())
    except (ValueError, LookupError, TypeError):
        return None


def _told(status: int, body: bytes) -> str:
    return f"{status} {' '.join(body[:400].decode(errors='replace').split())}"


def _problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Passage:
    body = json.dumps({"title": HTTPStatus(status).phrase, "status": status, "detail": detail}).encode()
    own = {"Content-Type": "application/problem+json", "Cache-Control": "no-store"}
    return Passage(False, own | (headers or {}), status, body)
