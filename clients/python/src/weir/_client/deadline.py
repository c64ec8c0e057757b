"""A time that no wait may pass. It is a context variable, as requests has no way to pass an adapter an argument."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from weir._client import clock

current_deadline: ContextVar[int | None] = ContextVar("weir.deadline", default=None)


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Keeps the calls inside the block from waiting past that many seconds from now: they fail at once instead.

    It does not end an attempt that is under way. It covers this thread or task, and the tasks that it starts. A
    deadline inside another cannot extend it.
    """
    at = clock.monotonic_ns() + clock.duration(seconds)
    outer = current_deadline.get()
    token = current_deadline.set(at if outer is None else min(at, outer))
    try:
        yield
    finally:
        current_deadline.reset(token)
