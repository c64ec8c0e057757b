"""Lets the calls that share a budget go in order, as it allows.

Nothing here blocks or keeps a timer, so threads and tasks use it alike. A call polls its ticket, and learns how long
to sleep. The first in line sleeps until the budget opens, and the rest until they would give up. Whoever changes the
queue wakes those whom that concerns.
"""

import itertools
import threading
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable
from operator import attrgetter

from weir._client import clock
from weir._client.budget import Budget
from weir._client.headers import Reading
from weir._client.results import RateLimited

# The most keys that are remembered while no call uses them. A forgotten key starts again with one call alone.
MOST_IDLE_KEYS = 4096

_number = attrgetter("number")


class Queues:
    """A queue for each key that is in use, and for recent ones. It is safe for concurrent use."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # guards every queue and ticket too
        self._busy: dict[Hashable, _Queue] = {}
        self._idle: dict[Hashable, _Queue] = {}  # the longest idle first
        self._numbers = itertools.count()

    def join(self, key: Hashable) -> "Ticket":
        """Returns a ticket, which must `leave` in the end."""
        with self.lock:
            queue = self._busy.get(key) or self._idle.pop(key, None) or _Queue(key)
            self._busy[key] = queue
            queue.calls += 1
            return Ticket(self, queue, next(self._numbers))

    def leave_locked(self, queue: "_Queue", now: int) -> None:
        queue.calls -= 1
        if queue.calls > 0:
            return
        self._idle[queue.key] = self._busy.pop(queue.key)
        if len(self._idle) > MOST_IDLE_KEYS:
            # Keeping at most half makes this pass rare.
            holding = [(key, idle) for key, idle in self._idle.items() if not idle.budget.forgettable(now)]
            self._idle = dict(holding[-MOST_IDLE_KEYS // 2 :])


class Ticket:
    """One call's place in a queue, which it keeps over its retries."""

    def __init__(self, queues: Queues, queue: "_Queue", number: int) -> None:
        self._queues = queues
        self._queue = queue
        self.number = number
        self.waiting = False
        self.deadline = 0
        self.wake: Callable[[], object] = lambda: None
        # How the latest wait ended: with the budget's mark for a sending, or turned away.
        self.mark: int | None = None
        self.turned_away: RateLimited | None = None

    def poll(self, patience: int, wake: Callable[[], object]) -> int:
        """Returns 0 when it is the call's turn, after which it must `report`, or else how long to sleep.

        The first poll of a turn joins the line, for at most patience. wake cuts the sleep short, and must not block.
        It raises RateLimited once the turn cannot come in time.
        """
        queue = self._queue
        with self._queues.lock:
            now = clock.monotonic_ns()
            if not self.waiting and self.mark is None and self.turned_away is None:
                self.deadline = now + max(patience, 0)
                if queue.budget.closed_until(now) > self.deadline:
                    raise queue.limited(now)
                queue.add(self)
            queue.release(now)
            if self.mark is not None:
                return 0
            if self.turned_away or now >= self.deadline:
                raise self.turned_away or queue.limited(now)
            self.wake = wake
            if queue.line[0] is self:
                return min(self.deadline, queue.budget.next(now)[0]) - now
            return self.deadline - now

    def report(self, reading: Reading, wait: int) -> None:
        """Records how the call's turn ended."""
        with self._queues.lock:
            now = clock.monotonic_ns()
            self._end_turn_locked(reading, wait, now)
            self._queue.release(now)

    def leave(self) -> None:
        """Gives up the place, and the turn too if an error or a cancellation kept the call from reporting."""
        with self._queues.lock:
            now = clock.monotonic_ns()
            if self.waiting:
                self._queue.remove(self)
            self._end_turn_locked(Reading(), 0, now)
            self._queue.release(now)
            self._queues.leave_locked(self._queue, now)

    def _end_turn_locked(self, reading: Reading, wait: int, now: int) -> None:
        if self.mark is not None:
            self._queue.budget.answer(self.mark, reading, wait, now)
            self.mark = None


class _Queue:
    """One key's budget, and the tickets that wait for it. Its users hold the lock."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.budget = Budget()
        self.calls = 0  # those that have joined and not left
        self.line: list[Ticket] = []  # by number
        self._checked_until: int | None = None  # the closed_until that the line's deadlines were last held against

    def add(self, ticket: Ticket) -> None:
        insort(self.line, ticket, key=_number)
        ticket.waiting = True

    def remove(self, ticket: Ticket) -> None:
        del self.line[bisect_left(self.line, ticket.number, key=_number)]
        ticket.waiting = False

    def limited(self, now: int) -> RateLimited:
        return RateLimited((self.budget.next(now)[0] - now) / clock.SECOND, self.budget.limit)

    def release(self, now: int) -> None:
        """Lets go those whose turn has come, turns away those who cannot last, and wakes the first of the rest."""
        while self.line and self.budget.next(now)[0] <= now:
            first = self.line[0]
            self.remove(first)
            first.mark = self.budget.send(now)
            first.wake()
        if self.line:
            self._turn_away_late(now)
        if self.line:
            self.line[0].wake()

    def _turn_away_late(self, now: int) -> None:
        until = self.budget.closed_until(now)
        # This passes over the whole line, so it is done only for a wait that ends a second or more after the last.
        if self._checked_until is not None and until - self._checked_until < clock.SECOND:
            return
        self._checked_until = until
        for ticket in [ticket for ticket in self.line if ticket.deadline < until]:
            self.remove(ticket)
            ticket.turned_away = self.limited(now)
            ticket.wake()
