"""Keeps connections to weir. urllib3's pool would double the processor time of a call."""

import weakref
from collections import deque
from contextlib import suppress
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

# More than this may be in use, but are then closed.
_MOST_IDLE = 256
_JSON = {"Content-Type": "application/json"}


class Connections:
    """The threads of one process may share it."""

    def __init__(self, url: str, timeout: float) -> None:
        self._url = urlsplit(url)
        self._timeout = timeout
        self._idle: deque[HTTPConnection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def post(self, path: str, body: bytes) -> tuple[int, bytes]:
        """Returns the answer's status and body, or raises OSError or HTTPException."""
        try:
            return self._post(self._idle.pop(), path, body)
        except IndexError:
            pass  # none is idle
        except ConnectionError:
            _close_all(self._idle)  # weir has closed this one, as when it restarts, and the rest are older
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        return self._post(kind(self._url.netloc, timeout=self._timeout), path, body)

    def _post(self, connection: HTTPConnection, path: str, body: bytes) -> tuple[int, bytes]:
        try:
            connection.request("POST", self._url.path + path, body, _JSON)
            with connection.getresponse() as response:
                answer = response.status, response.read()
        except BaseException:
            connection.close()
            raise
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()
        return answer


def _close_all(idle: deque[HTTPConnection]) -> None:
    with suppress(IndexError):
        while True:
            idle.popleft().close()
