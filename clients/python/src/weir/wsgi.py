"""Middleware that asks weir about each request to a WSGI application, such as Django's."""

from collections.abc import Callable, Iterable
from http import HTTPStatus

from weir._server.blocking_link import BlockingLink
from weir._server.environ import Application, Environ, StartResponse, describe, serve
from weir._server.question import Identity

__all__ = ["Weir"]


class Weir:
    """Wraps app, and asks the weir whose --check-listen is at url. Threads and forked workers may share it.

    identify gets the environ, and says whom the request is from. Without it, or if it names nobody, the policy's
    identity sources read the request's headers. timeout is how many seconds weir may be silent. When it is down,
    requests pass, or with fail_closed get 503.
    """

    def __init__(
        self,
        app: Application,
        url: str,
        *,
        identify: Callable[[Environ], Identity | None] | None = None,
        timeout: float = 1,
        fail_closed: bool = False,
    ) -> None:
        self._app = app
        self._identify = identify
        self._link = BlockingLink(url, timeout, fail_closed)

    def __call__(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        passage = self._link.decide(describe(environ, self._identify(environ) if self._identify else None))
        if passage.allowed:
            return serve(self._app, environ, start_response, self._link, passage)
        headers = [*passage.headers.items(), ("Content-Length", str(len(passage.body)))]
        start_response(f"{passage.status} {HTTPStatus(passage.status).phrase}", headers)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [passage.body]
