"""Describes a request to /v1/decide."""

import json
from collections.abc import Mapping
from typing import TypedDict
from urllib.parse import quote

# A peer on a Unix socket has no address, and is on this machine.
UNIX_PEER = "127.0.0.1"


class Identity(TypedDict, total=False):
    """Whom a request is from, as the application has verified. A part that is None is left out."""

    person: str | int | None
    application: str | int | None
    tier: str | None
    values: Mapping[str, str | int | None]


def question(
    method: str,
    target: str,
    peer: str,
    headers: Mapping[str, str | list[str]],
    identity: Identity | None,
    category: str | None = None,
) -> bytes:
    """Returns the body to send. target is the path and the query, as the caller spelt them."""
    fields: dict[str, object] = {"identify": True, "begin": True, "wait": True, "heartbeat": True}
    fields.update(method=method, path=target, address=peer, headers=headers, category=category)
    if identity:
        if unknown := identity.keys() - Identity.__optional_keys__:
            raise ValueError(f"identify may give person, application, tier and values, but not {sorted(unknown)}")
        fields.update(_texts({name: part for name, part in identity.items() if name != "values"}))
        fields["values"] = _texts(identity.get("values") or {})
    return json.dumps(fields).encode()


def _texts(parts: Mapping[str, object]) -> dict[str, str]:
    return {name: str(part) for name, part in parts.items() if part is not None}


def escaped(path: bytes) -> str:
    """Spells a path that the server has only given decoded."""
    return quote(path or b"/", safe="/:@!$&'()*+,;=")
