"""Going through a large table of events a page at a time. Its columns are mapped from files, as an import's copy is."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from recsys_stream.schema.arrays import Ints, Longs, Mask, Records
from recsys_stream.schema.table import EventTable
from recsys_stream.state import history_pages
from recsys_stream.state.dating import arrivals_of_table

_ID_FIELDS = ("user_ids", "item_ids", "users", "items")


def row_pages(n_rows: int) -> Iterator[slice]:
    """Yield the rows of each page."""
    for first in range(0, n_rows, history_pages.PAGE_ENTRIES):
        yield slice(first, first + history_pages.PAGE_ENTRIES)


def pages_with_arrivals(events: EventTable, now: int) -> Iterator[tuple[EventTable, Longs]]:
    """Yield all rows in pages of whole users, with the arrivals that `arrivals_of_table` gives them in the whole table.

    The arrival of a row that is dated ahead depends on the other such rows, so those are the last page together.
    """
    ahead = [np.zeros(0, np.int64)]
    for rows in _rows_by_users(events):
        is_ahead = events.times[rows] > now
        ahead.append(rows[is_ahead])
        page = events.take(rows[~is_ahead])
        yield page, arrivals_of_table(page, now)
    page = events.take(np.sort(np.concatenate(ahead)))
    yield page, arrivals_of_table(page, now)


def _rows_by_users(events: EventTable) -> Iterator[Longs]:
    """Yield the rows of each page of users. Each takes a scan of one column, as an index would hold all rows."""
    n_events = np.zeros(len(events.user_ids), np.int64)
    for rows in row_pages(len(events)):
        n_events += np.bincount(events.users[rows], minlength=len(n_events))
    for first, end in pairwise(history_pages.page_cuts(n_events).tolist()):
        found = []
        for rows in row_pages(len(events)):
            users = events.users[rows]
            found.append(rows.start + np.flatnonzero((users >= first) & (users < end)))
        yield np.concatenate(found)


def take_in_pages(events: EventTable, kept: Mask, spill: Path) -> EventTable:
    """Return what `events.take(kept)` does, but with long numeric columns mapped from files in the folder `spill`."""
    user_ids, users = _used(events.user_ids, events.users, kept, spill)
    item_ids, items = _used(events.item_ids, events.items, kept, spill)
    others = {field.name: getattr(events, field.name) for field in fields(events) if field.name not in _ID_FIELDS}
    columns = {name: _taken(column, kept, spill) for name, column in others.items() if column is not None}
    return EventTable(user_ids, item_ids, users, items, **columns)


def _used(ids: list[str], codes: Ints, kept: Mask, spill: Path) -> tuple[list[str], Ints]:
    """Return the ids that the kept codes refer to, and those codes as positions among only them."""
    is_used = np.zeros(len(ids), np.bool_)
    for part in _parts(codes, kept):
        is_used[part] = True
    positions = np.cumsum(is_used, dtype=np.int32) - 1
    parts = (positions[part].tobytes() for part in _parts(codes, kept))
    return list(compress(ids, is_used)), history_pages.gathered(parts, np.int32, spill)


def _taken(column: Records, kept: Mask, spill: Path) -> Records:
    if column.dtype.hasobject:
        return column[kept]
    return history_pages.gathered((part.tobytes() for part in _parts(column, kept)), column.dtype, spill)


def _parts(column: Records, kept: Mask) -> Iterator[Records]:
    return (column[rows][kept[rows]] for rows in row_pages(len(column)))
