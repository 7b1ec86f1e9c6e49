"""A cap on the bytes that all requests together hold in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

SMALL_BYTES = 64 * 1024
"""The most that a small body or reply has. It covers a list of a thousand items, or several hundred events."""

_SMALL_POOL_BYTES = 16 * 1024 * 1024


def overloaded(what: str) -> HTTPException:
    message = f"the API is busy with {what}, so it did nothing: try again in a moment, or send fewer at once"
    return HTTPException(429, message, {"Retry-After": "1"})


class MemoryBudget:
    """Small holdings have a pool of their own, so large ones cannot crowd them out. Use it in the event loop only."""

    def __init__(self, what: str, large_pool_bytes: int) -> None:
        """`what` names the holdings in a refusal."""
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

    def exchange(self, held: int, wanted: int) -> None:
        """Give back `held` bytes for `wanted` ones, or refuse with 429 and change nothing."""
        free = dict(self._free)
        free[_pool_of(held)] += held
        free[_pool_of(wanted)] -= wanted
        if free[_pool_of(wanted)] < 0:
            raise overloaded(self._what)
        self._free = free


class Reservation:
    """One request's share of a budget."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self.size = 0

    def grow(self, size: int) -> None:
        self._budget.exchange(self.size, self.size + size)
        self.size += size


def _pool_of(size: int) -> str:
    return "small" if size <= SMALL_BYTES else "large"
