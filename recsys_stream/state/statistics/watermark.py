"""The present as the events tell it, from which a user's idle time is measured.

It is the latest time that two users have reached, so that no one sender's clock sets it. The longest gaps in
everybody's events, such as the years between an old import and the first live events, count as no time.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.event import SECOND

DAY = 86_400 * SECOND

MOST_GAPS = 8
"""The gaps that are kept: room for several imports and outages. Shorter ones are part of the traffic's rhythm."""

# The entries of `present`: the present, the newest time of any event, and that event's user. Then come the gaps, each
# as its start and its end. A gap is made of whole days.
PRESENT, NEWEST, NEWEST_USER, FIRST_GAP = range(4)
PRESENT_SIZE = FIRST_GAP + 2 * MOST_GAPS


def present_at(time: int, gaps: Longs | None = None) -> Longs:
    """A `present` that stands at `time`. `gaps` has the shape [at most MOST_GAPS, 2]."""
    present = np.zeros(PRESENT_SIZE, np.int64)
    present[PRESENT] = present[NEWEST] = time
    if gaps is not None:
        present[FIRST_GAP : FIRST_GAP + gaps.size] = gaps.ravel()
    return present


@borrowing
def note_time(present: Longs, user: int, time: int) -> None:
    """Take in the time of one user's event."""
    if user != present[NEWEST_USER]:
        reached = min(time, present[NEWEST])
        if reached > present[PRESENT]:
            _note_gap(present, (present[PRESENT] // DAY + 1) * DAY, reached // DAY * DAY)
            present[PRESENT] = reached
    if time > present[NEWEST]:
        present[NEWEST] = time
        present[NEWEST_USER] = user


@borrowing
def time_since(present: Longs, time: int) -> int:
    """The microseconds from `time` to the present, less the gaps between them."""
    elapsed = present[PRESENT] - time
    for gap in range(FIRST_GAP, PRESENT_SIZE, 2):
        elapsed -= max(present[gap + 1] - max(present[gap], time), 0)
    return int(max(elapsed, 0))


@borrowing
def _note_gap(present: Longs, start: int, end: int) -> None:
    """Put the gap in the place of the shortest one, if it is longer."""
    shortest = FIRST_GAP
    for gap in range(FIRST_GAP, PRESENT_SIZE, 2):
        if present[gap + 1] - present[gap] < present[shortest + 1] - present[shortest]:
            shortest = gap
    if end - start > present[shortest + 1] - present[shortest]:
        present[shortest] = start
        present[shortest + 1] = end
