"""Asks weir about each request to a Flask application, whose views can name their categories."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import flask

from weir._server.blocking_link import BlockingLink
from weir._server.environ import Environ, StartResponse, describe, serve
from weir._server.passage import Passage
from weir._server.question import Identity

__all__ = ["Weir", "category", "exempt"]

_View = TypeVar("_View")
_PASSAGE = "weir.passage"  # in the environ
_CATEGORY = "_weir_category"  # on a view: a name, or _EXEMPT
_EXEMPT = ""


def category(name: str) -> Callable[[_View], _View]:
    """Puts a view, or a class of views, in one of the policy's categories. The policy's routes then do not apply."""
    if not isinstance(name, str) or not name:
        raise ValueError('give the name of a category, as in @category("search")')
    return lambda view: _marked(view, name)


def exempt(view: _View) -> _View:
    """Has a view's requests pass without weir being asked."""
    return _marked(view, _EXEMPT)


def _marked(view: _View, name: str) -> _View:
    setattr(view, _CATEGORY, name)
    return view


class Weir:
    """Adds itself to app, and asks the weir whose --check-listen is at url.

    It asks in a before_request function. So identify, which takes no arguments, can read `flask.request` and whatever
    earlier such functions have put in `flask.g`. The other options are those of `weir.wsgi.Weir`.
    """

    def __init__(
        self,
        app: flask.Flask,
        url: str,
        *,
        identify: Callable[[], Identity | None] | None = None,
        timeout: float = 1,
        fail_closed: bool = False,
    ) -> None:
        self._views = app.view_functions
        self._identify = identify
        self._link = BlockingLink(url, timeout, fail_closed)
        # Flask's own hooks all run before a streamed answer has ended.
        self._wsgi_app = app.wsgi_app
        app.wsgi_app = self._serve  # type: ignore[method-assign]
        app.before_request(self._decide)

    def _serve(self, environ: Environ, start_response: StartResponse) -> Iterable[bytes]:
        passage = environ[_PASSAGE] = Passage()
        return serve(self._wsgi_app, environ, start_response, self._link, passage)

    def _decide(self) -> flask.Response | None:
        environ = flask.request.environ
        view = self._views.get(flask.request.endpoint or "")
        name = getattr(view, _CATEGORY, getattr(getattr(view, "view_class", None), _CATEGORY, None))
        if name == _EXEMPT or _PASSAGE not in environ:  # as under test_request_context, where nothing would finish it
            return None
        decided = self._link.decide(describe(environ, self._identify() if self._identify else None, name))
        if not decided.allowed:
            return flask.Response(decided.body, decided.status, decided.headers)
        passage = environ[_PASSAGE]
        passage.headers, passage.ticket = decided.headers, decided.ticket
        return None
