"""The clocks, the way a thread waits, and the unit of time. Tests replace the first two with simulated ones."""

from threading import Event
from time import monotonic_ns, time_ns

__all__ = ["MILLISECOND", "SECOND", "Event", "duration", "monotonic_ns", "time_ns"]

MILLISECOND = 1_000_000
SECOND = 1000 * MILLISECOND

_CENTURY_SECONDS = 100 * 365 * 24 * 3600


def duration(seconds: float) -> int:
    """Converts seconds to nanoseconds. It rounds to a millisecond, and keeps between 0 and a century."""
    return round(min(max(seconds, 0), _CENTURY_SECONDS) * 1000) * MILLISECOND
