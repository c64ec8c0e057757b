"""weir for Python.

`weir.httpx` and `weir.requests` make those libraries wait as long as a rate-limited API tells them to, and then try
again. This module holds the names that they share, and imports only the standard library.
"""

from weir._client.deadline import deadline
from weir._client.results import Pace, RateLimited

__all__ = ["Pace", "RateLimited", "deadline"]
