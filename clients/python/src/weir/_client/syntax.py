"""Parsers for the values of headers. Each takes any text, and gives None or nothing for what it cannot read."""

import re
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

_DECIMAL = r"[0-9]+(?:\.[0-9]+)?"
# A number may be followed by more items or by parameters, as in Envoy's "5, 5;w=1".
_NUMBER = re.compile(rf"\s*({_DECIMAL})\s*(?:[,;]|$)", re.ASCII)

_UNIT_SECONDS = {"h": 3600, "ms": 1e-3, "m": 60, "s": 1, "us": 1e-6, "ns": 1e-9}  # "ms" must be tried before "m"
_DURATION_PART = re.compile(rf"({_DECIMAL})({'|'.join(_UNIT_SECONDS)})")
_DURATION = re.compile(rf"(?:{_DURATION_PART.pattern})+")

_RFC_3339 = re.compile(r"([0-9-]{10}T[0-9:]{8})(\.[0-9]+)?(Z|[+-][0-9:]{5})")

# An item of a structured list is a name, quoted or bare, and its parameters, which may hold quoted text too.
_IN_QUOTES = r'(?:[^"\\]|\\.)*'
_ITEM = re.compile(rf'(?:"({_IN_QUOTES})"|([^\s,;"]+))\s*((?:;(?:"{_IN_QUOTES}"|[^,;"])*)*)')
_PARAMETER = re.compile(rf'(?:^|[,;])\s*([a-z]+)=(?:"({_IN_QUOTES})"|([^\s,;"]*))')


def number(text: str) -> float | None:
    """Reads the number that text starts with. It is never negative, and too many digits give infinity."""
    match = _NUMBER.match(text)
    return float(match[1]) if match else None


def duration_seconds(text: str) -> float | None:
    """Reads a duration such as "4m30s"."""
    if not _DURATION.fullmatch(text):
        return None
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _DURATION_PART.findall(text))


def timestamp(text: str) -> float | None:
    """Reads a date in any of HTTP's three forms, or in RFC 3339's, as seconds since 1970."""
    try:
        # Before Python 3.11, fromisoformat takes no "Z" and only some fractions.
        if match := _RFC_3339.fullmatch(text):
            whole = datetime.fromisoformat(match[1] + match[3].replace("Z", "+00:00"))
            return whole.timestamp() + float(match[2] or 0)
        date = parsedate_to_datetime(text)
        # HTTP's oldest form names no zone, and means GMT.
        return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError, IndexError):  # early releases of 3.10 raise the last for some malformed dates
        return None


def parameters(text: str) -> dict[str, str]:
    """Reads pairs such as `;q=20;qu="requests"` or `limit=20, remaining=7`."""
    return {name: quoted or bare for name, quoted, bare in _PARAMETER.findall(text)}


def items(text: str) -> list[tuple[str, dict[str, str]]]:
    """Reads a structured list such as `"day";r=90, min;r=7`, as each item's name and parameters."""
    return [(quoted or bare, parameters(rest)) for quoted, bare, rest in _ITEM.findall(text)]
