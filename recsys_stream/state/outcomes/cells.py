"""Counting the outcomes in histories' entries, into a cell for each user, origin and day.

An origin is the hash of the slot and variant that a reply's id names. A purchase has the origin of its own id, or else
that of the user's latest click on the item within ATTRIBUTION_WINDOW. It counts only while it stands.
"""

from collections.abc import Sequence

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.schema.arrays import Longs, Records
from recsys_stream.schema.entry import BY_CLICK, BY_PURCHASE, REFERRAL
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.visits import VISIT_GAP
from recsys_stream.state.interaction_kernels import interaction_columns

DAY = 86_400 * SECOND
ATTRIBUTION_WINDOW = 7 * DAY
"""How long after a click a purchase of the item is put down to it. Seven days is the usual window in advertising."""
NO_ORIGIN = 0
"""The origin of an impression that names no reply, and of a purchase that no reply led to."""
CENTS = 100
"""Revenue is summed in whole hundredths, so that sums are exact in any order."""

FIGURES = ("shown", "clicks", "purchases", "cents")
CELL = np.dtype([("user", "<i4"), ("origin", "<u4"), ("day", "<i4"), *((figure, "<i8") for figure in FIGURES)])
"""`user` is a position among some histories, and `day` counts days in UTC since 1970. This format is stored."""

_IMPRESSION = int(Kind.IMPRESSION)
_PURCHASE = int(Kind.PURCHASE)
_NONE = -1


def count_cells(starts: Longs, entries: Records, shown_after: Longs, acted_after: Longs) -> Records:
    """Return the cells of some histories' entries, in order of user.

    Only impressions later than the user's time in `shown_after` count, and clicks and purchases later than theirs in
    `acted_after`.
    """
    n_items = int(entries["item"].max(initial=0)) + 1
    _, (event_starts, events, *_) = interaction_columns(starts, entries, n_items)
    return _count(starts, entries, event_starts, events, shown_after, acted_after, n_items)


def summed(cells: Records, by: Sequence[str]) -> Records:
    """Add up the cells that agree in the fields `by`, in order of those. Other keys become 0, and empty sums go."""
    if not len(cells):
        return cells
    order = np.lexsort([cells[field] for field in reversed(by)])
    is_first = np.zeros(len(cells), np.bool_)
    is_first[0] = True
    for field in by:
        is_first[1:] |= np.diff(cells[field][order]) != 0
    firsts = np.flatnonzero(is_first)
    sums = np.zeros(len(firsts), CELL)
    is_empty = np.ones(len(firsts), np.bool_)
    for field in by:
        sums[field] = cells[field][order[firsts]]
    for figure in FIGURES:
        sums[figure] = np.add.reduceat(cells[figure][order], firsts)
        is_empty &= sums[figure] == 0
    return sums[~is_empty]


def difference(cells: Records, less: Records, by: Sequence[str]) -> Records:
    """Return `summed` of `cells`, less that of `less`."""
    both = np.concatenate([cells, less])
    for figure in FIGURES:
        both[figure][len(cells) :] *= -1
    return summed(both, by)


def attributed(cells: Records) -> Records:
    """Return the cells without the purchases that no reply led to."""
    own: Records = cells[(cells["origin"] != NO_ORIGIN) | (cells["shown"] > 0)]
    own["purchases"][own["origin"] == NO_ORIGIN] = 0
    own["cents"][own["origin"] == NO_ORIGIN] = 0
    return own


@kernel
def _count(
    starts: Longs,
    entries: Records,
    event_starts: Longs,
    events: Records,
    shown_after: Longs,
    acted_after: Longs,
    n_items: int,
) -> Records:
    """`starts` and `entries` are the histories, and `event_starts` and `events` the part of them that stands."""
    cells = np.empty(len(entries), CELL)
    n_cells = 0
    # For each item, the place among the entries of the user's latest click, and of their latest purchase with an id.
    clicked = np.empty(n_items, np.int64)
    bought = np.empty(n_items, np.int64)
    for user in range(len(starts) - 1):
        end = starts[user + 1]
        for n in range(starts[user], end):
            clicked[entries[n]["item"]] = _NONE
            bought[entries[n]["item"]] = _NONE
        standing = event_starts[user]
        for n in range(starts[user], end):
            entry = entries[n]
            if entry["kind"] == _IMPRESSION and entry["time"] > shown_after[user]:
                at, n_cells = _find_cell(cells, n_cells, user, entry["order"], entry["time"])
                cells[at]["shown"] += 1
            elif entry["kind"] == REFERRAL and entry["rating"] == BY_PURCHASE:
                bought[entry["item"]] = n
            elif entry["kind"] == REFERRAL:
                if entry["time"] > acted_after[user] and _is_new_click(entries, n, clicked[entry["item"]]):
                    at, n_cells = _find_cell(cells, n_cells, user, entry["order"], entry["time"])
                    cells[at]["clicks"] += 1
                clicked[entry["item"]] = n

            # A purchase waits until all referrals of its own time have been met.
            while standing < event_starts[user + 1] and (
                n + 1 == end or events[standing]["time"] < entries[n + 1]["time"]
            ):
                event = events[standing]
                standing += 1
                if event["kind"] == _PURCHASE and event["time"] > acted_after[user]:
                    origin = _origin_of(event["time"], entries, bought[event["item"]], clicked[event["item"]])
                    at, n_cells = _find_cell(cells, n_cells, user, origin, event["time"])
                    cells[at]["purchases"] += 1
                    cells[at]["cents"] += round(np.float64(event["rating"]) * CENTS)
    return cells[:n_cells]


@borrowing
def _is_new_click(entries: Records, n: int, previous: int) -> bool:
    """Whether a referral counts as a click. A view or a cart from the same origin in one visit is no second."""
    if previous == _NONE or entries[previous]["order"] != entries[n]["order"]:
        return True
    are_both_clicks = entries[previous]["rating"] == BY_CLICK and entries[n]["rating"] == BY_CLICK
    return bool(are_both_clicks or entries[n]["time"] - entries[previous]["time"] > VISIT_GAP)


@borrowing
def _origin_of(time: int, entries: Records, bought: int, clicked: int) -> np.uint32:
    """Return the origin of a purchase at this time, from the places of its item's latest referrals."""
    if bought != _NONE and entries[bought]["time"] == time:
        return np.uint32(entries[bought]["order"])
    if clicked != _NONE and time - entries[clicked]["time"] <= ATTRIBUTION_WINDOW:
        return np.uint32(entries[clicked]["order"])
    return np.uint32(NO_ORIGIN)


@borrowing
def _find_cell(cells: Records, n_cells: int, user: int, origin: np.uint32, time: int) -> tuple[int, int]:
    """Return the place of a cell, which is added if it is new, and the number of cells. Calls come in order of time."""
    day = time // DAY
    at = n_cells - 1
    while at >= 0 and cells[at]["user"] == user and cells[at]["day"] == day:
        if cells[at]["origin"] == origin:
            return at, n_cells
        at -= 1
    cell = cells[n_cells]
    cell["user"] = user
    cell["origin"] = origin
    cell["day"] = day
    cell["shown"] = 0
    cell["clicks"] = 0
    cell["purchases"] = 0
    cell["cents"] = 0
    return n_cells, n_cells + 1
