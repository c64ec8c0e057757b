"""The ways in which an attempt can end without an answer."""

import enum
import ssl

# HTTP libraries wrap an error about four deep. The bound ends a chain that loops.
_MOST_CAUSES = 16

_Kinds = tuple[type[BaseException], ...]


class Failure(enum.Enum):
    UNSENT = enum.auto()
    """No connection was made, so any request is safe to send again."""
    BROKEN = enum.auto()
    """The connection broke or fell silent, and the request may have arrived."""
    PERMANENT = enum.auto()
    """Another attempt would end the same way, as with a bad URL or certificate."""


def classify(error: BaseException, *, unsent: _Kinds, broken: _Kinds) -> Failure:
    """Sorts a library's error, given its types for a failure to connect and for a failure of the network."""
    causes = _causes(error)
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return Failure.PERMANENT
    if any(isinstance(cause, unsent) for cause in causes):
        return Failure.UNSENT
    return Failure.BROKEN if isinstance(error, broken) else Failure.PERMANENT


def _causes(error: BaseException) -> list[BaseException]:
    """Returns error and the errors that it wraps.

    It does not follow __context__, which can lead to an earlier request's error that the caller is handling. That
    request's failure to connect would make this one look safe to repeat.
    """
    causes = [error]
    while len(causes) < _MOST_CAUSES:
        last = causes[-1]
        links = (getattr(last, "reason", None), *last.args, last.__cause__)
        wrapped = next((link for link in links if isinstance(link, BaseException)), None)
        if wrapped is None:
            break
        causes.append(wrapped)
    return causes
