"""weir for Python.

In a server, `weir.flask`, `weir.wsgi` and `weir.asgi` ask weir about each request. In a caller, `weir.httpx` and
`weir.requests` make those libraries wait as long as a rate-limited API tells them to, and then try again. This module
holds the names that they share, and imports only the standard library.
"""

from weir._client.deadline import deadline
from weir._client.results import Pace, RateLimited
from weir._server.passage import set_cost
from weir._server.question import Identity

__all__ = ["Identity", "Pace", "RateLimited", "deadline", "set_cost"]
