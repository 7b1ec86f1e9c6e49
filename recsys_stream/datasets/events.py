"""Events from a file or a DataFrame. The rules are those of `schema.event`, applied to whole columns."""

import os
import re
from dataclasses import dataclass, field

import numpy as np

from recsys_stream.datasets import values
from recsys_stream.datasets.columns import EVENT_ROLES
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.datasets.source import DataFrame, Source, opened
from recsys_stream.datasets.times import microseconds
from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Bytes, Doubles, Ints, Mask
from recsys_stream.schema.event import KINDS, SECOND, Kind, Message, check_event, now
from recsys_stream.schema.limits import MAX_FUTURE_SECONDS, MAX_ID_LENGTH, MAX_RATING
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable

_UNKNOWN_KIND = 255


@dataclass(frozen=True)
class ReadResult:
    """`skipped` counts the rows left out, by reason. `columns` names the column that was read for each role."""

    events: EventTable
    skipped: dict[str, int]
    columns: dict[str, str] = field(default_factory=dict)
    untimed: Mask | None = None
    """The events whose row has no time, and which are dated by its number."""


@dataclass(frozen=True)
class _Rows:
    """Every row, unchecked. The numbers are NaN where a cell is missing or unreadable."""

    user_ids: list[str]
    users: Ints
    item_ids: list[str]
    items: Ints
    kinds: Bytes
    rated: Mask
    ratings: Doubles
    times: Doubles
    quantities: Doubles

    def table(self, keep: Mask) -> EventTable:
        ratings = np.where(keep & (self.kinds == Kind.RATING), self.ratings, 0).astype(np.float32)
        times = np.where(keep, self.times, 0).astype(np.int64)
        table = EventTable(self.user_ids, self.item_ids, self.users, self.items, self.kinds, ratings, times)
        return table if keep.all() else table.take(keep)


def read_events(
    source: str | os.PathLike[str] | DataFrame, options: FileOptions = DEFAULT_OPTIONS, scale: Scale | None = None
) -> ReadResult:
    """All the events, in the source's order, or an InputError that names the first bad row."""
    if options.event_type is not None and options.event_type not in KINDS:
        raise InputError(f"--type {options.event_type!r} is not one of {', '.join(KINDS)}")
    with opened(source, options) as table:
        columns = table.load(EVENT_ROLES)
        rows = _parse(table, columns)
        keep, skipped = _sift(table, rows, columns, scale)
        untimed = ~values.present(table.database, "time")
    if not keep.any():
        reasons = "".join(f"; {reason}: {count:,}" for reason, count in skipped.items())
        raise InputError(f"{table.name} holds no events{reasons}")
    return ReadResult(rows.table(keep), skipped, columns, untimed[keep])


def _parse(table: Source, columns: dict[str, str]) -> _Rows:
    database = table.database
    options = table.options
    user_ids, users = values.coded(database, "user")
    row_numbers = np.arange(1.0, len(users) + 1)
    ratings = values.numbers(database, "rating")
    rated = values.present(database, "rating")
    if options.event_type not in (None, "rating"):
        rated[:] = False
    times = row_numbers
    quantities = np.ones(len(users))
    if "time" in columns:
        times = microseconds(database, options.date_order, f"{table.name} column {columns['time']!r}")
        times = np.where(values.present(database, "time"), times, row_numbers)
    if "quantity" in columns:
        quantities = values.numbers(database, "quantity", sign_only=True)
        quantities[~values.present(database, "quantity")] = 1
    kinds = _kinds(table, columns, rated)
    return _Rows(user_ids, users, *values.coded(database, "item"), kinds, rated, ratings, times, quantities)


def _kinds(table: Source, columns: dict[str, str], rated: Mask) -> Bytes:
    if table.options.event_type is not None:
        return np.full(len(rated), KINDS[table.options.event_type], np.uint8)
    unrated = Kind.PURCHASE if "quantity" in columns else Kind.INTERACTION
    kinds = np.where(rated, np.uint8(Kind.RATING), np.uint8(unrated))
    if "type" not in columns:
        return kinds
    names, codes = values.coded(table.database, "type")
    named = np.array([KINDS.get(name.strip().lower(), _UNKNOWN_KIND) for name in names], np.uint8)
    return np.where(values.present(table.database, "type"), named[codes], kinds)


def _sift(table: Source, rows: _Rows, columns: dict[str, str], scale: Scale | None) -> tuple[Mask, dict[str, int]]:
    """The rows to keep, and the others' reasons. Order lines come with guests and returns, so there both are normal."""
    arrived = now()
    counts = {}
    keep = ~values.column(table.database, "blank")
    anonymous = ~values.present(table.database, "user")
    unwanted = {"no user": anonymous} if table.options.skip_anonymous or "quantity" in columns else {}
    unwanted["return or zero quantity"] = rows.quantities <= 0
    bad = np.zeros_like(keep)
    for reason, matches in ({"no user": anonymous} | unwanted | _faults(rows, scale, arrived)).items():
        counts[reason] = int(np.count_nonzero(keep & matches))
        if reason not in unwanted:
            bad |= keep & matches
        keep &= ~matches
    first = int(bad.argmax()) if bad.any() else None
    cause = "" if first is None else _cause(table, rows, first, scale, arrived)
    table.refuse_bad_rows(int(np.count_nonzero(bad)), first or 0, cause)
    return keep, table.skipped(counts)


def _faults(rows: _Rows, scale: Scale | None, arrived: int) -> dict[str, Mask]:
    user_lengths = np.array([len(user) for user in rows.user_ids])[rows.users]
    item_lengths = np.array([len(item) for item in rows.item_ids])[rows.items]
    allowed = scale or Scale(-MAX_RATING, MAX_RATING)
    in_scale = (rows.ratings >= allowed.low) & (rows.ratings <= allowed.high)
    cannot_be_rated = (rows.kinds > Kind.RATING) & (rows.kinds < Kind.RETRACT)
    return {
        "profile": rows.kinds == Kind.PROFILE,
        "no item": (item_lengths == 0) & (rows.kinds != Kind.ERASE),
        "id too long": (user_lengths > MAX_ID_LENGTH) | (item_lengths > MAX_ID_LENGTH),
        "unknown type": rows.kinds == _UNKNOWN_KIND,
        "bad rating": ((rows.kinds == Kind.RATING) & ~in_scale) | (cannot_be_rated & rows.rated),
        "bad time": ~((rows.times >= 0) & (rows.times <= arrived + MAX_FUTURE_SECONDS * SECOND)),
        "bad quantity": np.isnan(rows.quantities),
    }


def _cause(table: Source, rows: _Rows, row: int, scale: Scale | None, arrived: int) -> str:
    """What is wrong with a bad row. Past the spellings that only files have, the event check has the words."""
    cells = table.database.execute(
        'SELECT "user", item, rating, time, type, quantity FROM cells WHERE rowid = ?', [row]
    )
    [(user, item, rating, time, kind, quantity)] = cells.fetchall()
    if user is None:
        return "the row has no user (--skip-anonymous leaves out just such rows)"
    if rows.kinds[row] == Kind.PROFILE:
        return "a file of events cannot hold profiles: import a file of users, or send them as events"
    if rows.rated[row] and np.isnan(rows.ratings[row]):
        hint = ": write it with a decimal point or no comma" if re.fullmatch(values.THOUSANDS, rating) else ""
        return f"rating {rating[:40]!r} is not a number{hint}"
    if np.isnan(rows.quantities[row]):
        return f"quantity {quantity[:40]!r} is not a number"
    number = float(rows.ratings[row]) if rows.rated[row] else None
    kind = table.options.event_type or (kind and kind.strip().lower())
    try:
        check_event(Message(user, item, number, None, kind), arrived, scale)
    except InputError as error:
        return str(error)
    if rows.times[row] > arrived:
        return f"time {time[:40]!r} is more than {MAX_FUTURE_SECONDS // 3600} hours in the future"
    return f"time {time[:40]!r} is not a date since 1970, epoch seconds or epoch milliseconds"
