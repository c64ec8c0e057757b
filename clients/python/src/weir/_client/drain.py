"""Keeps the start of a body that the caller will not be reading."""

from weir._client import clock

# A discarded body is read this far and for this long, so that its connection can be used again. Past that, a new
# one is cheaper.
DRAIN_BYTES = 64 << 10
DRAIN_SECONDS = 1.0


class Drain:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._until = clock.monotonic_ns() + clock.duration(DRAIN_SECONDS)

    def add(self, chunk: bytes) -> bool:
        """Keeps as much of chunk as fits, and says whether to read on."""
        self._kept += chunk[: DRAIN_BYTES - len(self._kept)]
        return len(self._kept) < DRAIN_BYTES and clock.monotonic_ns() < self._until

    @property
    def content(self) -> bytes:
        return bytes(self._kept)
