"""Decides when a request is sent, and whether it is sent again."""

import random
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from weir._client import clock, headers
from weir._client.deadline import current_deadline
from weir._client.failure import Failure
from weir._client.queue import Ticket
from weir._client.results import Pace, RateLimited

# Jitter must differ between processes that seed the random module alike, and must not disturb its sequence.
_jitter = random.SystemRandom()


@dataclass(frozen=True)
class Rules:
    retries: int
    max_wait: int
    on_pace: Callable[[Pace], object] | None


class Call:
    """One request, over all of its attempts. It sends nothing itself, and belongs to one thread or task.

    Before each attempt, `wait` or `poll`. After it, ask `retries_after` about a failure, or `keeps` about an answer,
    and `discard` an answer that is not kept. Whatever happens, `close` it.
    """

    def __init__(self, rules: Rules, ticket: Ticket | None, *, replayable: bool, repeatable: bool) -> None:
        self._rules = rules
        self._ticket = ticket
        self._replayable = replayable  # its body can be sent again
        self._repeatable = repeatable  # applying it twice does no more than once
        self._deadline = current_deadline.get()
        self._attempts = 0
        self._not_before = clock.monotonic_ns()
        self._reading = headers.Reading()  # of the latest attempt
        self._wait = 0  # after the latest attempt
        self._can_retry = False
        self._refusal: object = None

    def poll(self, wake: Callable[[], object]) -> float:
        """Returns 0 when it is time to send, or else the seconds to sleep before asking again.

        wake cuts that sleep short. It raises RateLimited if the queue turns the call away.
        """
        sleep = max(self._not_before - clock.monotonic_ns(), 0)
        if not sleep and self._ticket:
            try:
                sleep = self._ticket.poll(self._patience(), wake)
            except RateLimited as limited:
                limited.response = self._refusal
                raise
        return sleep / clock.SECOND

    def wait(self) -> None:
        """Blocks the thread until it is time to send."""
        while True:
            woken = clock.Event()
            seconds = self.poll(woken.set)
            if not seconds:
                return
            woken.wait(min(seconds, threading.TIMEOUT_MAX))

    def retries_after(self, failure: Failure) -> bool:
        """Records an attempt that had no answer, and says whether another follows."""
        self._record(headers.Reading())
        return self._can_retry and (failure is Failure.UNSENT or (failure is Failure.BROKEN and self._repeatable))

    def keeps(self, status: int, fields: Mapping[str, str]) -> bool:
        """Records an answer, and says whether it is the one to give to the caller."""
        reading = headers.read(status, fields, clock.time_ns() / clock.SECOND)
        self._record(reading)
        if reading.paced and self._rules.on_pace:
            self._rules.on_pace(Pace(reading.limit, reading.remaining, reading.reset / clock.SECOND))
        if reading.refused:
            return False
        failed = status >= (400 if reading.should_retry else 500)
        return not (failed and self._repeatable and self._can_retry)

    def discard(self, response: object) -> None:
        """Takes the answer that was not kept. It raises RateLimited if that is a refusal which cannot be waited out."""
        reading = self._reading
        if not reading.refused:
            return
        if reading.closed or not self._can_retry:
            raise RateLimited(self._wait / clock.SECOND, reading.limit, reading.remaining, response)
        self._refusal = response

    def close(self) -> None:
        if self._ticket:
            self._ticket.leave()

    def _record(self, reading: headers.Reading) -> None:
        self._reading = reading
        self._wait = reading.wait or min(_backoff(self._attempts), self._rules.max_wait)
        self._attempts += 1
        self._can_retry = (
            self._attempts <= self._rules.retries
            and self._replayable
            and self._wait <= self._patience()
            and reading.should_retry is not False
        )
        if self._ticket:
            self._ticket.report(reading, self._wait)
        # After a refusal the queue does the waiting, and keeps the order.
        if not (self._ticket and reading.refused):
            self._not_before = clock.monotonic_ns() + self._wait

    def _patience(self) -> int:
        """Returns the longest that the call can wait from now."""
        if self._deadline is None:
            return self._rules.max_wait
        return min(self._rules.max_wait, self._deadline - clock.monotonic_ns() - 1)


def _backoff(earlier_attempts: int) -> int:
    """Returns between half and all of 0.5 s, 1 s, 2 s and so on up to 8 s."""
    half = 250 * clock.MILLISECOND << min(earlier_attempts, 4)
    return half + _jitter.randrange(half)
