"""The arithmetic of pacing."""

from collections import deque

from weir._client.clock import SECOND
from weir._client.headers import Reading

# A slow call holds up the next probe for this long, or until the Reset.
_STALL_AFTER = 2 * SECOND
# This many answers in a row without headers mean that the limit is gone.
_SILENT_ANSWERS = 3
# The rate that a refusal sets lasts this long after the latest one, and so does a number of places.
_RATE_LASTS = 300 * SECOND
# That rate is spread over this share of the time, in percent. At exactly the limit, any jitter in the network brings
# a refusal, which costs a second.
_SPREAD_PERCENT = 105
# A rate remembers this many sendings at most. One with a higher limit only spreads them out.
_MOST_REMEMBERED = 10_000

_LONG_AGO = -(2**63)


class _Rate:
    """At most limit sendings in any period. A refusal sets it, as its limit may be one that other answers omit."""

    def __init__(self, limit: int, period: int, until: int) -> None:
        self.limit = limit
        self.period = period
        self.until = until
        self.recent: deque[int] = deque(maxlen=min(limit, _MOST_REMEMBERED))

    def next(self, last_sent: int) -> int:
        # Spreading them out suits a sliding limit, which frees room bit by bit.
        at = last_sent + min(self.period, SECOND) * _SPREAD_PERCENT // 100 // self.limit
        if len(self.recent) == self.limit:
            return max(at, self.recent[0] + self.period)
        return at


class Budget:
    """What the answers so far say may be sent. It reads no clock and takes no lock.

    An answer's Remaining was true when the server counted that request. Any call that overlapped it may have been
    counted later, so only what is left after those is credit. With no credit, one call goes alone as a probe, once
    the Reset of any answer with nothing remaining has passed.
    """

    def __init__(self) -> None:
        self.limit = 0  # until it is known
        self._sent = 0
        self._done = 0
        self._credit = 0
        self._known = False  # an answer has had headers
        self._silent = 0  # answers since the last that had
        self._last_sent = _LONG_AGO
        self._reset_at = _LONG_AGO
        self._empty_until = _LONG_AGO  # from an answer with nothing remaining
        self._refused_until = _LONG_AGO  # from a refusal, or an allowance that has run out
        self._rate = _Rate(0, 0, until=_LONG_AGO)
        # Under a limit in flight, at most _places are out at once. After a refusal for want of one, and until its wait
        # is over, a call only takes a place that another has freed.
        self._places = 0
        self._places_until = _LONG_AGO
        self._freed = 0
        self._full_until = _LONG_AGO

    def next(self, now: int) -> tuple[int, bool]:
        """Returns the earliest time to send, and whether it is certain. If not, an answer may bring it forward."""
        at, certain = self._next_by_rate(now)
        out = self._sent - self._done
        if now < self._places_until and out >= self._places:
            return max(at, now + SECOND), False  # nobody knows when a call will end
        if self._freed == 0 and self._full_until > at:
            return self._full_until, out == 0
        return at, certain

    def _next_by_rate(self, now: int) -> tuple[int, bool]:
        at = max(now, self._refused_until)
        if now < self._rate.until:
            at = max(at, self._rate.next(self._last_sent))
        unlimited = self._silent >= (_SILENT_ANSWERS if self._known else 1)
        if unlimited or self._credit > 0:
            return at, True
        at = max(at, self._empty_until)
        if self._sent == self._done:
            return at, True
        return max(at, self._reset_at, self._last_sent + _STALL_AFTER), False

    def closed_until(self, now: int) -> int:
        """Returns a time before which nothing will be sent, whatever answers arrive."""
        at, certain = self.next(now)
        return at if certain else self._refused_until

    def send(self, now: int) -> int:
        """Records a sending, and returns the mark to give to `answer`."""
        self._sent += 1
        self._credit = max(self._credit - 1, 0)
        self._freed = max(self._freed - 1, 0)
        self._last_sent = now
        if now < self._rate.until:
            self._rate.recent.append(now)
        return self._done

    def answer(self, mark: int, reading: Reading, wait: int, now: int) -> None:
        """Records how a sending ended. If it was refused, nothing more is sent for wait."""
        self._done += 1
        if reading.paced:
            overlapped = self._sent - mark - 1
            self._credit = max(min(self._credit, reading.remaining), reading.remaining - overlapped)
            self._known = True
            self._silent = 0
            self.limit = reading.limit
            self._reset_at = now + reading.reset
            if reading.remaining == 0 and not reading.refused:
                self._empty_until = max(self._empty_until, now + (reading.reset or SECOND))
        elif reading.silent and not reading.refused:
            self._silent += 1

        if reading.places:
            self._places, self._places_until = reading.places, now + _RATE_LASTS
        if reading.full:
            self._freed = min(self._freed, self._places)
            self._full_until = max(self._full_until, now + wait)
            return

        self._refused_until = max(self._refused_until, now + (wait if reading.refused else reading.exhausted))
        if reading.refused:
            self._credit = self._silent = 0
            if reading.limit > 0:
                self._rate = _Rate(reading.limit, reading.reset or wait, until=self._refused_until + _RATE_LASTS)
        else:
            self._freed += 1

    def forgettable(self, now: int) -> bool:
        """Whether an idle budget holds nothing back any more."""
        by_rate = max(self._empty_until, self._refused_until, self._rate.until, self._reset_at)
        return now > max(by_rate, self._places_until, self._full_until)
