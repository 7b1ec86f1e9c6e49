"""What each history row that has changed since the baseline adds to the popularities, so that it can be taken back.

It is a hash table by user and item, with chaining.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.schema.arrays import Integer, Ints, Longs, Records

NONE = -1

LEDGER_ROW = np.dtype(
    [
        ("user", "<i4"),
        ("item", "<i4"),
        ("next", "<i4"),  # the position of the next row in the same bucket, or NONE
        ("in_baseline", "?"),  # whether the history row stood at the baseline, which then holds its weight and its tick
        ("baseline_weight", "<f4"),
        ("added", "<i8"),  # the clock that the row moved on when it was added; NONE if it is gone or in the baseline
        ("gain", "<f4"),  # the weight that it adds to the baseline's
        ("clock", "<i8"),  # when that weight was added
        ("depth", "<f4"),  # the rows before it in its history at that moment
    ]
)

# The entries of `counts`: the rows in use, the ticks of the clock whose rows are gone, and the baseline's clock.
USED, VACATED, BASELINE_ROWS, BASELINE_NOW = range(4)

# 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD = np.uint64(32)


class Ledger(NamedTuple):
    """`rows[: counts[USED]]` are in use, oldest first. `buckets` has a power of two of positions in `rows`, or NONE."""

    rows: Records
    buckets: Ints
    counts: Longs


def ledger_of(rows: Records, counts: Longs, spare: int = 0) -> Ledger:
    """A ledger with a copy of these rows and counts, and room for at least `spare` rows more."""
    capacity = 1 << (len(rows) + spare).bit_length()
    ledger = Ledger(np.zeros(capacity, LEDGER_ROW), np.full(capacity, NONE, np.int32), counts.copy())
    ledger.rows[: len(rows)] = rows
    ledger.counts[USED] = len(rows)
    if len(rows):
        _link_all(ledger)
    return ledger


@inline
def find_row(ledger: Ledger, user: Integer, item: Integer) -> int:
    """The position of this user's row for this item, or NONE."""
    position = np.int64(ledger.buckets[_bucket_of(ledger, user, item)])
    while position != NONE and (ledger.rows[position]["user"] != user or ledger.rows[position]["item"] != item):
        position = np.int64(ledger.rows[position]["next"])
    return int(position)


@inline
def append_row(ledger: Ledger, user: Integer, item: Integer, in_baseline: bool, baseline_weight: float) -> int:
    """Add a row that has no gain yet, and return its position. The caller has made room."""
    position = ledger.counts[USED]
    row = ledger.rows[position]
    row["user"] = user
    row["item"] = item
    row["in_baseline"] = in_baseline
    row["baseline_weight"] = baseline_weight
    row["added"] = NONE
    row["gain"] = 0
    row["clock"] = 0
    row["depth"] = 0
    _link(ledger, position)
    ledger.counts[USED] += 1
    return int(position)


@inline
def truncate(ledger: Ledger, used: int) -> None:
    """Drop the rows from position `used` on. The newest row is always the first of its bucket."""
    for position in range(ledger.counts[USED] - 1, used - 1, -1):
        row = ledger.rows[position]
        ledger.buckets[_bucket_of(ledger, row["user"], row["item"])] = row["next"]
    ledger.counts[USED] = used


@kernel
def _link_all(ledger: Ledger) -> None:
    for position in range(ledger.counts[USED]):
        _link(ledger, position)


@inline
def _link(ledger: Ledger, position: int) -> None:
    row = ledger.rows[position]
    bucket = _bucket_of(ledger, row["user"], row["item"])
    row["next"] = ledger.buckets[bucket]
    ledger.buckets[bucket] = position


@inline
def _bucket_of(ledger: Ledger, user: Integer, item: Integer) -> np.uint64:
    key = np.uint64(user) << _HALF_WORD | np.uint64(item)
    return np.uint64((key * _MULTIPLIER) >> _HALF_WORD & np.uint64(len(ledger.buckets) - 1))
