"""Reads pages for the command line and export, with the same result as HTTP.

Starting a `Reader` loads NumPy, Numba and the model, which a stored list does not need. So one is started only when a
stored list runs out or cannot answer.
"""

import gc
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

import msgspec

from recsys_stream.schema.query import Query
from recsys_stream.serving.blocks import blocks_of
from recsys_stream.settings import System
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.reads import call_read_function_for_each, lacks_rules, ran_out

if TYPE_CHECKING:
    from recsys_stream.serving.reader import Reader

LazyReader = Callable[[], "Reader"]
"""Gives the reader, and starts it at the first call."""

_ENTRIES_PER_TRIP = 5000
"""List entries that one round trip may go through. A judgement, which bounds how long workers wait for Redis."""
_OBJECTS_PER_COLLECTION = 50_000
"""A judgement. With Python's 700, a tenth of a reader's start goes into scanning objects that stay alive."""


def read_pages(store: Store, users: Sequence[str | None], query: Query, reader: LazyReader) -> list[bytes]:
    """The same page of each user's list, as JSON. The user None stands for the trending list."""
    if not query.is_stored:
        return [msgspec.json.encode(listing) for listing in reader().ranked(users, query)]
    if not query.suits_read_function:
        return _filtered_pages(users, query, reader())
    users_per_trip = max(1, _ENTRIES_PER_TRIP // (query.end + len(query.exclude)))
    bodies: list[bytes] = []
    for block in blocks_of(users, users_per_trip):
        bodies += call_read_function_for_each(store, block, query)
    outdated = [position for position, body in enumerate(bodies) if lacks_rules(body)]
    for position, user in enumerate(users):
        if ran_out(bodies[position]) and not lacks_rules(bodies[position]):
            bodies[position] = reader().completed(user, query, bodies[position])
    if outdated:
        listings = reader().ranked([users[position] for position in outdated], query)
        for position, listing in zip(outdated, listings, strict=True):
            bodies[position] = msgspec.json.encode(listing)
    return bodies


def _filtered_pages(users: Sequence[str | None], query: Query, reader: "Reader") -> list[bytes]:
    from recsys_stream.serving.batch import BatchRead

    blocks = BatchRead(reader, query).blocks([user for user in users if user is not None])
    listings = chain.from_iterable(blocks)
    return [reader.read(None, query) if user is None else msgspec.json.encode(next(listings)) for user in users]


def lazy_reader(system: System) -> LazyReader:
    """A function that gives this system's one reader. Nothing heavy is imported until it is called."""

    @cache
    def reader() -> "Reader":
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        from recsys_stream.serving.reader import Reader

        return Reader(system)

    return reader
