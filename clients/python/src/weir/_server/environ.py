"""WSGI's side of a request: reads its environ, and sees its answer to the end."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from weir._server.blocking_link import BlockingLink
from weir._server.passage import Passage, current
from weir._server.question import UNIX_PEER, Identity, escaped, question

Environ = dict[str, Any]
StartResponse = Callable[..., Any]
Application = Callable[[Environ, StartResponse], Iterable[bytes]]


def describe(environ: Environ, identity: Identity | None, category: str | None = None) -> bytes:
    headers = {name[5:].replace("_", "-"): _text(value) for name, value in environ.items() if name.startswith("HTTP_")}
    for name in ("CONTENT_TYPE", "CONTENT_LENGTH"):
        if environ.get(name):
            headers[name.replace("_", "-")] = _text(environ[name])
    peer = environ.get("REMOTE_ADDR") or UNIX_PEER
    return question(environ["REQUEST_METHOD"], _target(environ), peer, headers, identity, category)


def _target(environ: Environ) -> str:
    if raw := environ.get("RAW_URI") or environ.get("REQUEST_URI"):
        return _text(raw)
    path = escaped((environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")).encode("latin-1"))
    return f"{path}?{_text(environ.get('QUERY_STRING', ''))}"


def _text(value: str) -> str:
    """WSGI gives each byte as a character."""
    return value if value.isascii() else value.encode("latin-1", "replace").decode(errors="replace")


def serve(
    app: Application, environ: Environ, start_response: StartResponse, link: BlockingLink, passage: Passage
) -> Iterable[bytes]:
    """Runs app, adds the passage's headers to its answer, and finishes the passage however that ends."""

    def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
        passage.status = int(status[:3])
        return start_response(status, passage.merged(headers), *exc_info)

    current.set(passage)
    try:
        body = app(environ, start)
    except BaseException:
        passage.status = 500
        link.finish(passage)
        raise
    # An answer that is left alone can still be sent as a file.
    return _Body(body, link, passage) if passage.ticket else body


class _Body:
    """An answer's body. The server closes it once it is sent, has failed, or the caller has hung up."""

    def __init__(self, body: Iterable[bytes], link: BlockingLink, passage: Passage) -> None:
        self._body = body
        self._link = link
        self._passage = passage

    def __iter__(self) -> Iterator[bytes]:
        begun = False
        try:
            for chunk in self._body:
                begun = True
                yield chunk
        except Exception:
            if not begun:
                self._passage.status = 500  # which the server sends in place of the application's
            raise

    def close(self) -> None:
        try:
            if close := getattr(self._body, "close", None):
                close()
        finally:
            self._link.finish(self._passage)
