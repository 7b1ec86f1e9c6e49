"""Reading pages as HTTP does. No model is loaded unless a stored list runs out."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from recsys_stream.settings import System
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.reads import Page, call_read_function_for_each, ran_out

if TYPE_CHECKING:
    from recsys_stream.serving.reader import Reader

Beyond = Callable[[Page], bytes]
"""Answers a page for which the stored list is too short."""

_ENTRIES_PER_TRIP = 5000
"""Bounds how long one round trip keeps Redis from the workers."""


def read_pages(store: Store, pages: Sequence[Page], beyond: Beyond) -> list[bytes]:
    """The reply to each page. They differ only in their user."""
    bodies: list[bytes] = []
    step = max(1, _ENTRIES_PER_TRIP // (pages[0].offset + pages[0].k + len(pages[0].exclude))) if pages else 1
    for first in range(0, len(pages), step):
        bodies += call_read_function_for_each(store, pages[first : first + step])
    return [beyond(page) if ran_out(body) else body for page, body in zip(pages, bodies, strict=True)]


def lazy_reader(system: System) -> Callable[[], "Reader"]:
    """Loads NumPy, Numba and the model at the first call."""

    @cache
    def reader() -> "Reader":
        from recsys_stream.serving.reader import Reader

        return Reader(system)

    return reader
