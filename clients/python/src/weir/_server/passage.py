"""One request, from weir's decision to its end."""

import json
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

_GREATEST_COST = 10**12  # that /v1/finish takes
# These are lists, to which weir's lines add. Its other headers replace the application's.
_LISTS = ("access-control-expose-headers", "vary")


@dataclass
class Passage:
    """The defaults describe a request that passes with no decision."""

    allowed: bool = True
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 0
    """That of the refusal, or else of the application's answer once it has one."""
    body: bytes = b""
    """That of the refusal."""
    ticket: str = ""
    """It is set if weir must be told of the request's end."""
    cost: int | None = None

    def merged(self, own: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """Returns the application's headers with weir's."""
        replaced = {name.lower() for name in self.headers}.difference(_LISTS)
        return [*(line for line in own if line[0].lower() not in replaced), *self.headers.items()]

    def ending(self, *, unserved: bool = False) -> bytes:
        """Returns the body for /v1/finish."""
        status = self.status if 100 <= self.status <= 599 else 0
        return json.dumps({"ticket": self.ticket, "status": status, "cost": self.cost, "unserved": unserved}).encode()


current: ContextVar[Passage | None] = ContextVar("weir.passage", default=None)


def set_cost(cost: int) -> None:
    """Gives the real cost of the request that is being served, for the policy's settled budgets.

    The last call before the request ends counts, so a stream may call it as it goes. It does nothing outside a request,
    or in one that meets no settled budget.
    """
    if not isinstance(cost, int) or not 0 <= cost <= _GREATEST_COST:
        raise ValueError(f"a cost must be a whole number from 0 to {_GREATEST_COST}, not {cost!r}")
    if passage := current.get():
        passage.cost = int(cost)
