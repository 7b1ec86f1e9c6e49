"""A cap on the bytes that all requests together hold in memory. A request that would exceed it gets 429."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

SMALL_BYTES = 64 * 1024
"""The most that a small body or reply has. It covers a list of a thousand items, or several hundred events."""

_SMALL_POOL_BYTES = 16 * 1024 * 1024
"""Room for 256 of the largest small reservations. A judgement."""


def overloaded(what: str) -> HTTPException:
    """The 429 that asks a client to try again, because the API is busy with `what`."""
    message = f"the API is busy with {what}, so it did nothing: try again in a moment, or send fewer at once"
    return HTTPException(429, message, {"Retry-After": "1"})


class MemoryBudget:
    """Bytes that requests reserve as their bodies or replies grow. Use it in the event loop only.

    Small reservations have a pool of their own, so large ones cannot crowd them out.
    """

    def __init__(self, what: str, large_pool_bytes: int) -> None:
        """`what` names the requests in a refusal, as in "other uploads"."""
        self._what = what
        self._free = {"small": _SMALL_POOL_BYTES, "large": large_pool_bytes}

    @contextmanager
    def reserve(self) -> Iterator["Reservation"]:
        """An empty reservation, which is given back when the block ends."""
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            self.exchange(reservation.size, 0)

    def exchange(self, held: int, needed: int) -> None:
        """Give back `held` bytes for `needed` ones, or refuse with 429 and change nothing."""
        free = dict(self._free)
        free[_pool_of(held)] += held
        free[_pool_of(needed)] -= needed
        if free[_pool_of(needed)] < 0:
            raise overloaded(self._what)
        self._free = free


class Reservation:
    """One request's share of a budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self.size = 0

    def grow(self, size: int) -> None:
        """Reserve `size` more bytes, or refuse with 429."""
        self._budget.exchange(self.size, self.size + size)
        self.size += size


def _pool_of(size: int) -> str:
    return "small" if size <= SMALL_BYTES else "large"
