"""Calls weir from any thread of any process."""

import os
import threading
import time
from http.client import HTTPException

from weir._server.connections import Connections
from weir._server.outcomes import RESEND_EVERY, Outcomes
from weir._server.passage import Passage

_FAILURES = (OSError, HTTPException)


class BlockingLink:
    def __init__(self, url: str, timeout: float, fail_closed: bool) -> None:
        self._outcomes = Outcomes(url, timeout, fail_closed)
        self._start_afresh()

    def _start_afresh(self) -> None:
        outcomes = self._outcomes
        self._connections = Connections(outcomes.url, outcomes.timeout)
        self._resending = threading.Lock()  # held by the one thread that does so
        outcomes.unsent.clear()
        self._process = os.getpid()

    def decide(self, question: bytes) -> Passage:
        if self._outcomes.paused():
            return self._outcomes.undecided()
        try:
            return self._outcomes.decided(*self._post("/v1/decide", question))
        except TimeoutError:
            return self._outcomes.timed_out()
        except _FAILURES as error:
            return self._outcomes.failed(error)

    def finish(self, passage: Passage) -> None:
        """Tells weir of a request's end, if it has yet to be told."""
        if not passage.ticket:
            return
        ending, passage.ticket = passage.ending(), ""
        if self._outcomes.paused() or not self._send(ending):
            self._outcomes.keep(ending)
            if self._resending.acquire(blocking=False):
                threading.Thread(target=self._resend, name="weir", daemon=True).start()

    def _send(self, ending: bytes) -> bool:
        try:
            return self._outcomes.finished(*self._post("/v1/finish", ending))
        except _FAILURES:
            return False

    def _resend(self) -> None:
        while True:
            while entry := self._outcomes.next_unsent():
                if not self._send(entry[0]):
                    self._outcomes.unsent.append(entry)
                    time.sleep(RESEND_EVERY)
            self._resending.release()
            # One may have been kept since the last look.
            if not self._outcomes.unsent or not self._resending.acquire(blocking=False):
                return

    def _post(self, path: str, body: bytes) -> tuple[int, bytes]:
        if self._process != os.getpid():  # a forked worker must not share its parent's connections
            self._start_afresh()
        return self._connections.post(path, body)
