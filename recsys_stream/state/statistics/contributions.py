"""What each user has added to each item's popularity since the baseline, kept so that it can be subtracted again.

A popularity is a sum of decayed weights. When a user changes a rating, retracts an event or is erased, their term must
leave the sum, which takes its weight and the clock at which it was added. This table holds those, for every history
row that has changed since the baseline (the statistics of the last snapshot).

It is a hash table by user and item, with chaining, in plain arrays so that kernels can use it and it can be stored.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.schema.arrays import Integer, Ints, Longs, Records

NONE = -1
"""No position in the table, or no clock."""

CONTRIBUTION = np.dtype(
    [
        ("user", "<i4"),
        ("item", "<i4"),
        ("next", "<i4"),  # the position of the next row in the same bucket, or NONE
        ("in_baseline", "?"),  # whether the baseline has the history row, and so holds its weight and its tick
        ("baseline_weight", "<f4"),
        ("added", "<i8"),  # the clock when the history row was added; NONE if it is gone or in the baseline
        ("gain", "<f4"),  # the weight that it adds to the baseline's
        ("clock", "<i8"),  # when that weight was added
        ("depth", "<f4"),  # the rows before it in its history at that moment
    ]
)
"""A row of the table. This format is stored."""

# The entries of `Contributions.counts`.
USED = 0  # the rows in use
REMOVED = 1  # the ticks of the clock whose history rows have been removed since
BASELINE_ROWS = 2  # the ROWS of `Trends.clock` at the baseline
BASELINE_NOW = 3  # its NOW at the baseline
N_COUNTS = 4

# 2⁶⁴ over the golden ratio, as in Knuth's multiplicative hashing.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD = np.uint64(32)


class Contributions(NamedTuple):
    """The hash table. Its capacity is a power of two."""

    rows: Records
    """[capacity] of CONTRIBUTION. The first `counts[USED]` are in use, oldest first."""
    buckets: Ints
    """[capacity]: the position in `rows` of each bucket's newest row, or NONE."""
    counts: Longs
    """[N_COUNTS]"""


def contributions_of(rows: Records, counts: Longs, spare: int = 0) -> Contributions:
    """Build a table from a copy of these rows and counts, with room for at least `spare` rows more."""
    capacity = 1 << (len(rows) + spare).bit_length()
    table = Contributions(
        rows=np.zeros(capacity, CONTRIBUTION), buckets=np.full(capacity, NONE, np.int32), counts=counts.copy()
    )
    table.rows[: len(rows)] = rows
    table.counts[USED] = len(rows)
    if len(rows):
        _link_all(table)
    return table


@inline
def find_row(table: Contributions, user: Integer, item: Integer) -> int:
    """Return the position of this user's row for this item, or NONE."""
    position = np.int64(table.buckets[_bucket_of(table, user, item)])
    while position != NONE and (table.rows[position]["user"] != user or table.rows[position]["item"] != item):
        position = np.int64(table.rows[position]["next"])
    return int(position)


@inline
def append_row(table: Contributions, user: Integer, item: Integer, in_baseline: bool, baseline_weight: float) -> int:
    """Add a row that has no gain yet, and return its position. The caller has made room."""
    position = table.counts[USED]
    row = table.rows[position]
    row["user"] = user
    row["item"] = item
    row["in_baseline"] = in_baseline
    row["baseline_weight"] = baseline_weight
    row["added"] = NONE
    row["gain"] = 0
    row["clock"] = 0
    row["depth"] = 0
    _link(table, position)
    table.counts[USED] += 1
    return int(position)


@inline
def truncate(table: Contributions, used: int) -> None:
    """Drop the rows from position `used` on. Going newest first, each is the first of its bucket."""
    for position in range(table.counts[USED] - 1, used - 1, -1):
        row = table.rows[position]
        table.buckets[_bucket_of(table, row["user"], row["item"])] = row["next"]
    table.counts[USED] = used


@kernel
def _link_all(table: Contributions) -> None:
    for position in range(table.counts[USED]):
        _link(table, position)


@inline
def _link(table: Contributions, position: int) -> None:
    """Put a row at the head of its bucket's chain."""
    row = table.rows[position]
    bucket = _bucket_of(table, row["user"], row["item"])
    row["next"] = table.buckets[bucket]
    table.buckets[bucket] = position


@inline
def _bucket_of(table: Contributions, user: Integer, item: Integer) -> np.uint64:
    key = np.uint64(user) << _HALF_WORD | np.uint64(item)
    hashed = (key * _MULTIPLIER) >> _HALF_WORD
    return np.uint64(hashed & np.uint64(len(table.buckets) - 1))
