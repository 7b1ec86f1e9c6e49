"""Read events from a file or a DataFrame.

The rules are those that `schema.event` applies to one event, here applied to whole columns for speed. Only the first
bad row goes through the check of a single event, which words the error.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from recsys_stream.datasets import cells
from recsys_stream.datasets.columns import EVENT_ROLES
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.datasets.source import BadRow, OpenTable, TableSource, open_table
from recsys_stream.datasets.times import parse_times
from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Bytes, Doubles, Ints, Mask
from recsys_stream.schema.event import KINDS, SECOND, Kind, Message, check_event, now
from recsys_stream.schema.limits import MAX_FUTURE_SECONDS, MAX_ID_LENGTH, MAX_RATING
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable

_UNKNOWN_KIND = 255
"""In the place of a `Kind`, marks a row whose type is not recognised."""


@dataclass(frozen=True)
class ReadResult:
    """The events of a file, and how it was read."""

    events: EventTable
    skipped: dict[str, int]
    """How many rows were left out, by reason."""
    columns: dict[str, str] = field(default_factory=dict)
    """The name of the column that was read for each role, such as "user"."""
    untimed: Mask | None = None
    """The events whose row has no time. Each is dated by its row number, in microseconds."""


@dataclass(frozen=True)
class _ParsedRows:
    """The columns of an `EventTable` for every row, good or bad. A number is NaN where its cell is unreadable."""

    user_ids: list[str]
    users: Ints
    item_ids: list[str]
    items: Ints
    kinds: Bytes
    rated: Mask
    """The rows whose rating cell is filled, and is to be read."""
    ratings: Doubles
    times: Doubles
    quantities: Doubles

    def table(self, keep: Mask) -> EventTable:
        """The kept rows as events. The others' numbers are zeroed first, as NaN cannot be cast to an integer."""
        ratings = np.where(keep & (self.kinds == Kind.RATING), self.ratings, 0).astype(np.float32)
        times = np.where(keep, self.times, 0).astype(np.int64)
        table = EventTable(self.user_ids, self.item_ids, self.users, self.items, self.kinds, ratings, times)
        return table if keep.all() else table.take(keep)


def read_events(source: TableSource, options: FileOptions = DEFAULT_OPTIONS, scale: Scale | None = None) -> ReadResult:
    """Read all the events, in the source's order, or raise an `InputError` that names the first bad row.

    With a `scale`, a rating outside it makes its row bad.
    """
    if options.event_type is not None and options.event_type not in KINDS:
        raise InputError(f"--type {options.event_type!r} is not one of {', '.join(KINDS)}")
    with open_table(source, options) as table:
        columns = table.load(EVENT_ROLES)
        rows = _parse(table, columns)
        keep, skipped = _select_rows(table, rows, columns, scale)
        untimed = ~cells.present(table.database, "time")
    if not keep.any():
        reasons = "".join(f"; {reason}: {count:,}" for reason, count in skipped.items())
        raise InputError(f"{table.name} holds no events{reasons}")
    return ReadResult(rows.table(keep), skipped, columns, untimed[keep])


def _parse(table: OpenTable, columns: dict[str, str]) -> _ParsedRows:
    """Turn the text of every column into an array. A missing time is the row's number, and a missing quantity is 1."""
    database = table.database
    options = table.options
    user_ids, users = cells.factorize(database, "user")
    item_ids, items = cells.factorize(database, "item")
    ratings = cells.numbers(database, "rating")
    rated = cells.present(database, "rating")
    if options.event_type not in (None, "rating"):
        rated[:] = False

    times = np.arange(1.0, len(users) + 1)
    if "time" in columns:
        parsed = parse_times(database, options.date_order, f"{table.name} column {columns['time']!r}")
        times = np.where(cells.present(database, "time"), parsed, times)

    quantities = np.ones(len(users))
    if "quantity" in columns:
        quantities = cells.numbers(database, "quantity", sign_only=True)
        quantities[~cells.present(database, "quantity")] = 1

    return _ParsedRows(
        user_ids=user_ids,
        users=users,
        item_ids=item_ids,
        items=items,
        kinds=_kinds(table, columns, rated),
        rated=rated,
        ratings=ratings,
        times=times,
        quantities=quantities,
    )


def _kinds(table: OpenTable, columns: dict[str, str], rated: Mask) -> Bytes:
    """Each row's event type: from the options, else from its type cell, else from having a rating or a quantity."""
    if table.options.event_type is not None:
        return np.full(len(rated), KINDS[table.options.event_type], np.uint8)
    unrated = Kind.PURCHASE if "quantity" in columns else Kind.INTERACTION
    kinds = np.where(rated, np.uint8(Kind.RATING), np.uint8(unrated))
    if "type" not in columns:
        return kinds
    names, codes = cells.factorize(table.database, "type")
    named = np.array([KINDS.get(name.strip().lower(), _UNKNOWN_KIND) for name in names], np.uint8)
    return np.where(cells.present(table.database, "type"), named[codes], kinds)


def _select_rows(
    table: OpenTable, rows: _ParsedRows, columns: dict[str, str], scale: Scale | None
) -> tuple[Mask, dict[str, int]]:
    """The rows to keep, and how many are left out for each reason. Raises for bad rows, unless they are to be skipped.

    Order lines, which have a quantity, always include guests and returns. Those are left out but are not bad rows.
    """
    arrived = now()
    reasons = {
        "no user": ~cells.present(table.database, "user"),
        "return or zero quantity": rows.quantities <= 0,
        **_broken_rules(rows, scale, arrived),
    }
    expected = {"return or zero quantity"}
    if table.options.skip_anonymous or "quantity" in columns:
        expected.add("no user")

    # A row is counted under the first reason that it matches.
    counts = {}
    keep = ~cells.column(table.database, "blank")
    bad = np.zeros_like(keep)
    for reason, matches in reasons.items():
        counts[reason] = int(np.count_nonzero(keep & matches))
        if reason not in expected:
            bad |= keep & matches
        keep &= ~matches

    first_bad = None
    if bad.any():
        row = int(bad.argmax())
        first_bad = BadRow(row, _why_bad(table, rows, row, scale, arrived))
    table.refuse_bad_rows(int(np.count_nonzero(bad)), first_bad)
    return keep, table.skipped(counts)


def _broken_rules(rows: _ParsedRows, scale: Scale | None, arrived: int) -> dict[str, Mask]:
    """For each rule of an event, the rows that break it."""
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


def _why_bad(table: OpenTable, rows: _ParsedRows, row: int, scale: Scale | None, arrived: int) -> str:
    """Say what is wrong with a bad row. Faults that only files can have are worded here, the rest by `check_event`."""
    query = 'SELECT "user", item, rating, time, type, quantity FROM cells WHERE rowid = ?'
    [(user, item, rating, time, kind, quantity)] = table.database.execute(query, [row]).fetchall()
    if user is None:
        return "the row has no user (--skip-anonymous leaves out just such rows)"
    if rows.kinds[row] == Kind.PROFILE:
        return "a file of events cannot hold profiles: import a file of users, or send them as events"
    if rows.rated[row] and np.isnan(rows.ratings[row]):
        hint = ": write it with a decimal point or no comma" if re.fullmatch(cells.THOUSANDS, rating) else ""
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
