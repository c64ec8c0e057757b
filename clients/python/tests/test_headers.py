"""Properties of the header parsers, on seeded random input."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from weir._client import syntax
from weir._client.budget import Budget
from weir._client.clock import MILLISECOND, SECOND, duration
from weir._client.headers import read

NOW = 1_800_000_000
NAMES = [
    *(f"{prefix}{field}" for prefix in ("X-RateLimit-", "RateLimit-") for field in ("Limit", "Remaining", "Reset")),
    *("X-RateLimit-Reset-After", "X-RateLimit-Remaining-Tokens", "X-RateLimit-Reset-Tokens", "RateLimit"),
    *("RateLimit-Policy", "X-Shopify-Shop-Api-Call-Limit", "Retry-After", "Retry-After-Ms", "Date", "Age"),
]
VALUES = [
    *("", "0", "0", "7", "-1", "1.5", "1e9", "nan", "inf", "\u0663", "9" * 400, "1800000030", "1800000002500"),
    *("5, 5;w=1", "4m30.5s", "9" * 400 + "h", "11/40", "9" * 400 + "/" + "9" * 400, "limit=20, remaining=0, reset=12"),
    *('"a\\"";r=0;t=9, b;a=1;w=2', 'b;q=5;qu="content-bytes"', "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.9Z"),
    *("Fri, 15 Jan 2027 08:00:05 GMT", "Friday, 08-Jan-27 07:55:00 -0000", "Fri Jan  8 07:55:09 2027"),
]


def mutated(rng):
    text = rng.choice(VALUES)
    for _ in range(rng.choice([0, 0, 1, 2, 5])):
        at = rng.randint(0, len(text))
        piece = rng.choice([rng.choice(VALUES), rng.choice(' \t\0\n",;=\\/.:+-09\xff'), ""])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 4]) :]
    return text


def test_any_headers_give_a_reading_that_a_budget_honours():
    rng = random.Random(1)
    paced = 0
    for _ in range(10_000):
        headers = {name: mutated(rng) for name in rng.sample(NAMES, rng.randint(1, 8))}
        status = rng.choice([200, 403, 429, 503])
        reading = read(status, headers, NOW)
        paced += reading.paced
        for wait in (reading.wait, reading.reset, reading.exhausted):
            assert 0 <= wait <= duration(float("inf")), headers
        assert 0 <= reading.limit < 2**31, headers
        assert 0 <= reading.remaining < 2**31, headers
        assert status == 403 or reading.refused == (status == 429), headers

        budget = Budget()
        budget.answer(budget.send(0), reading, reading.wait, 0)
        assert budget.next(0)[0] >= (reading.wait if reading.refused else reading.exhausted), headers
    assert paced > 500, "too few of the inputs reach the arithmetic"


def test_every_spelling_of_a_reset_gives_the_same_wait():
    rng = random.Random(2)
    for _ in range(300):
        now, wait = rng.randrange(NOW, NOW + 10**9), rng.randrange(1, 10**6)
        then = datetime.fromtimestamp(now + wait, timezone.utc)
        zone = timezone(timedelta(minutes=rng.randrange(-720, 720)))
        for reset in (
            f"{wait}",
            f"{now + wait}",
            f"{now + wait}000",
            f"{wait // 3600}h{wait // 60 % 60}m{wait % 60}s",
            f"{wait}000ms",
            f"{then:%a, %d %b %Y %H:%M:%S} GMT",
            f"{then:%A, %d-%b-%y %H:%M:%S} GMT",
            then.ctime(),
            then.astimezone(zone).isoformat(),
            f"{then:%Y-%m-%dT%H:%M:%S}.000000000Z",
        ):
            reading = read(429, {"x-ratelimit-remaining": "0", "X-RATELIMIT-RESET": reset}, now)
            assert reading.wait == reading.reset == wait * SECOND, reset


def test_a_structured_list_is_read_back_as_it_was_written():
    rng = random.Random(3)
    for _ in range(1000):
        want, written = [], []
        for _ in range(rng.randint(1, 4)):
            name = "".join(rng.choices(["a", ",", ";", " ", "r=1", '\\"', "\\\\"], k=rng.randint(1, 5)))
            numbers = {key: str(rng.randrange(1000)) for key in rng.sample("rtawq", rng.randint(0, 3))}
            want.append((name, {**numbers, "note": name}))
            pairs = [f"{key}={value}" for key, value in numbers.items()] + [f'note="{name}"']
            written.append(rng.choice([";", "; "]).join([f'"{name}"', *pairs]))
        text = rng.choice([",", ", "]).join(written)
        assert syntax.items(text) == want, text


@pytest.mark.parametrize("piece", ['"', '\\"', "; ", " ", "a=", ';a="', "1s", "1", "ratelimit-", "-remaining"])
def test_a_huge_header_hides_nothing_else(piece):
    """A pattern that backtracked over all of such a header would never finish."""
    huge = piece * 1_000_000 + "!"
    headers = {"RateLimit": huge, "RateLimit-Policy": huge, "Date": huge, "X-RateLimit-Reset": huge, huge: "0"}
    assert read(429, {**headers, "X-RateLimit-Remaining": "0", "Retry-After-Ms": "5"}, NOW).wait == 5 * MILLISECOND
