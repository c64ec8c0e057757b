"""Reads what an answer says of its limit, in any of the dialects that APIs use."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from weir._client import syntax
from weir._client.clock import SECOND, duration
from weir._client.syntax import number

# A Reset from here up is a time and not a wait: seconds since 1970, and from the second bound milliseconds. No
# window is three years long.
_EPOCH_SECONDS = 1e8
_EPOCH_MILLISECONDS = 1e11
# GitHub asks for this wait after a refusal by a limit that its headers do not describe.
_SECONDARY_WAIT = 60 * SECOND
# Only this much of a header is read, which keeps the patterns quick. A real one is under a tenth of it.
_LONGEST_NAME = 1024
_LONGEST_VALUE = 4096
_LARGEST_COUNT = 2**31 - 1
# The unit of a limit in flight, in X-RateLimit-Unit and in the IETF's qu.
_CONCURRENT = "concurrent-requests"

# The name of an allowance's Remaining, as in OpenAI's X-RateLimit-Remaining-Tokens and Anthropic's
# Anthropic-RateLimit-Tokens-Remaining.
_ALLOWANCE = re.compile(r"(.*rate-?limit-)(?:remaining(-.+)|(.+-)remaining)")

# Headers by their names in lower case. One that is absent is "".
_Headers = defaultdict[str, str]


@dataclass
class Reading:
    """What one answer says of its limit. The defaults describe an attempt that had no answer."""

    paced: bool = False
    """It says what remains, and is not from a cache. Otherwise remaining and reset are 0."""
    limit: int = 0
    remaining: int = 0
    reset: int = 0
    silent: bool = False
    """It has no rate limit headers, and a status below 500."""
    refused: bool = False
    closed: bool = False
    """The limit is 0, so no wait will help."""
    wait: int = 0
    """How long it says to wait before a retry, or 0 if it does not say."""
    exhausted: int = 0
    """The wait for another allowance, such as tokens, that has run out."""
    places: int = 0
    """How many calls may be in flight at once, or 0 if it does not say."""
    full: bool = False
    """It was refused only for want of a place."""
    should_retry: bool | None = None
    """The server's own advice."""


class _Allowance(NamedTuple):
    limit: float | None
    remaining: float
    reset: str
    unit: str = "requests"


def read(status: int, headers: Mapping[str, str], now: float) -> Reading:
    """Reads an answer that came at now, in seconds since 1970. Repeated headers must be joined by commas."""
    fields: _Headers = defaultdict(str)
    for name, value in headers.items():
        fields[name[:_LONGEST_NAME].lower()] = value[:_LONGEST_VALUE].strip()
    # Times are measured against the server's own clock, which may not agree with ours.
    now = syntax.timestamp(fields["date"]) or now
    cached = bool(number(fields["age"]) or fields["x-from-cache"])
    advice = fields["stripe-should-retry"] or fields["x-should-retry"]

    reading = Reading(should_retry={"true": True, "false": False}.get(advice.lower()))
    allowance = _request_allowance(fields)
    reset_is_time = reset_is_missing = False
    if allowance is None:
        reading.silent = status < 500
    elif not cached and fields["x-ratelimit-unit"] == _CONCURRENT and (allowance.limit or 0) >= 1:
        reading.limit = reading.places = _count(allowance.limit or 0)
        reading.full = allowance.remaining == 0
    elif not cached:
        reading.paced = True
        reading.closed = allowance.limit == 0
        reading.limit = _count(allowance.limit or 0)
        reading.remaining = _count(allowance.remaining)
        reading.reset, reset_is_time = _reset(allowance.reset, now)
        reset_is_missing = not allowance.reset
    if not cached:
        reading.exhausted = max((_reset(text, now)[0] for text in _exhausted_resets(fields)), default=0)
        if not reading.places:
            reading.places, reading.full = _listed_places(fields)

    retry_after = _retry_after(fields, now)
    spent = reading.paced and reading.remaining == 0
    # GitHub refuses with 403, and gives its Reset as a time. Without that sign, a 403 with nothing remaining is a
    # forbidden request that spent the last of the budget.
    reading.refused = status == 429 or (status == 403 and (retry_after is not None or (spent and reset_is_time)))
    reading.full = reading.full and reading.refused and reading.places > 0 and not spent and not reading.exhausted

    if retry_after is not None or not reading.refused:
        reading.wait = retry_after or 0
    elif spent:
        reading.wait = max(reading.reset, reading.exhausted)
    elif reading.exhausted:
        reading.wait = reading.exhausted
    elif reset_is_time or reset_is_missing or fields["x-github-request-id"]:
        reading.wait = _SECONDARY_WAIT
    return reading


def _request_allowance(fields: _Headers) -> _Allowance | None:
    """Returns the allowance of requests, from the first dialect that says what remains."""
    for prefix in ("x-ratelimit-", "ratelimit-", "x-rate-limit-"):
        for suffix in ("", "-requests"):
            remaining = number(fields[f"{prefix}remaining{suffix}"])
            if remaining is not None:
                reset = fields[f"{prefix}reset-after"] or fields[f"{prefix}reset{suffix}"]
                return _Allowance(number(fields[f"{prefix}limit{suffix}"]), remaining, reset)

    used, _, size = map(number, fields["x-shopify-shop-api-call-limit"].partition("/"))
    if used is not None and size is not None:
        return _Allowance(size, _count(size) - _count(used), "")

    draft_7 = syntax.parameters(fields["ratelimit"])
    remaining = number(draft_7.get("remaining", ""))
    if remaining is not None:
        return _Allowance(number(draft_7.get("limit", "")), remaining, draft_7.get("reset", ""))

    # The tightest has the least remaining, and then the longest wait.
    listed = (each for each in _listed_allowances(fields) if each.unit.startswith("request"))
    return min(listed, key=lambda each: (each.remaining, -(number(each.reset) or 0)), default=None)


def _listed_allowances(fields: _Headers) -> Iterator[_Allowance]:
    """Reads the RateLimit list of the IETF's drafts from 8 on. Draft 12 renames r to a, and t to w."""
    policies = dict(syntax.items(fields["ratelimit-policy"]))
    for name, state in syntax.items(fields["ratelimit"]):
        policy = policies.get(name, {})
        remaining = number(state.get("r") or state.get("a", ""))
        if remaining is not None:
            reset = state.get("t") or state.get("w", "")
            yield _Allowance(number(policy.get("q", "")), remaining, reset, policy.get("qu", "requests"))


def _listed_places(fields: _Headers) -> tuple[int, bool]:
    """Returns the lowest limit in flight in RateLimit-Policy, and whether RateLimit says that one is reached."""
    policies = (policy for _, policy in syntax.items(fields["ratelimit-policy"]) if policy.get("qu") == _CONCURRENT)
    limits = (_count(number(policy.get("q", "")) or 0) for policy in policies)
    full = any(each.unit == _CONCURRENT and each.remaining == 0 for each in _listed_allowances(fields))
    return min(filter(None, limits), default=0), full


def _exhausted_resets(fields: _Headers) -> Iterator[str]:
    """Yields the Reset of each named allowance that has nothing remaining."""
    for name, value in fields.items():
        if number(value) == 0 and (match := _ALLOWANCE.fullmatch(name)):
            prefix, after, before = match.groups("")
            yield fields.get(f"{prefix}{before}reset{after}", "")
    for allowance in _listed_allowances(fields):
        # Places in flight come back when a call ends, and not at a time.
        if allowance.remaining == 0 and allowance.unit != _CONCURRENT:
            yield allowance.reset


def _reset(text: str, now: float) -> tuple[int, bool]:
    """Returns the wait until a Reset, and whether it was given as a point in time."""
    value = number(text)
    if value is None:
        time = syntax.timestamp(text)
        if time is None:
            return duration(syntax.duration_seconds(text) or 0), False
    elif value < _EPOCH_SECONDS:
        return duration(value), False
    else:
        time = value if value < _EPOCH_MILLISECONDS else value / 1000
    return duration(time - now), True


def _retry_after(fields: _Headers, now: float) -> int | None:
    if (milliseconds := number(fields["retry-after-ms"])) is not None:
        return duration(milliseconds / 1000)
    if (seconds := number(fields["retry-after"])) is not None:
        return duration(seconds)
    time = syntax.timestamp(fields["retry-after"])
    return None if time is None else duration(time - now)


def _count(value: float) -> int:
    return int(min(max(value, 0), _LARGEST_COUNT))
