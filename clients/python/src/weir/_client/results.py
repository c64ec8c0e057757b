"""What a caller is told of a limit."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Pace:
    """What an answer's rate limit headers said. A limit or reset that they left out is 0."""

    limit: int
    remaining: int
    reset: float
    """Seconds from now."""


class RateLimited(Exception):
    """A request was refused, or would be, and could not wait.

    Attributes:
        retry_after: Seconds until it is worth trying again.
        limit: 0 if the API did not give it.
        remaining: 0 if the API did not give it.
        response: The last refusal, as an `httpx.Response` or a `requests.Response`, or None if the request never
            left the queue. It holds the first 64 KiB of its body, and needs no closing.
    """

    def __init__(self, retry_after: float, limit: int = 0, remaining: int = 0, response: Any = None) -> None:
        super().__init__(retry_after, limit, remaining)
        self.retry_after = retry_after
        self.limit = limit
        self.remaining = remaining
        self.response = response

    def __str__(self) -> str:
        return f"rate limited: retry after {round(self.retry_after, 3)} s"
