"""Cutting observations of events into windows of equal size, and measuring the bad-data monitor's signals in each.

The signals are the shares of a window's events that are a user's first or an item's first, the largest share of any one
user and of any one item, and the mean rating.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Doubles, Longs, Records

WINDOW = 500
"""Events in a window. Chance moves a share of this many by about 2 points, well below the least change that counts."""

MixSignal = Literal["unknown_users", "unknown_items", "top_user", "top_item", "mean_rating"]
"""What the monitor measures. These names are stored."""


class Window(NamedTuple):
    """One signal's value over WINDOW events, and their earliest and latest arrival in epoch milliseconds."""

    value: float
    first: int
    last: int
    subject: int
    """Whom the value is about: for `top_user`, that user's hash bucket. Else 0."""


def measure_events(observations: Records) -> dict[MixSignal, Iterator[Window]]:
    """Return the shares in each whole window. An unknown user or item counts once, at its first event."""
    windows = _cut(observations)
    top_users, user_shares = _commonest(windows["user_bucket"])
    _, item_shares = _commonest(windows["item"])
    return {
        "unknown_users": _with_arrivals(windows["new_user"].mean(axis=1), windows),
        "unknown_items": _with_arrivals(windows["new_item"].mean(axis=1), windows),
        "top_user": _with_arrivals(user_shares, windows, top_users),
        "top_item": _with_arrivals(item_shares, windows),
    }


def measure_ratings(observations: Records) -> Iterator[Window]:
    """Return the mean of each whole window of ratings. They have their own windows, as they may be rare events."""
    windows = _cut(observations)
    return _with_arrivals(windows["rating"].mean(axis=1), windows)


def left_over(observations: Records) -> Records:
    """Return the observations after the last whole window."""
    return observations[len(observations) // WINDOW * WINDOW :]


def _cut(observations: Records) -> Records:
    """Return the whole windows, as [windows, WINDOW]."""
    return observations[: len(observations) // WINDOW * WINDOW].reshape(-1, WINDOW)


def _with_arrivals(values: Doubles, windows: Records, subjects: Longs | None = None) -> Iterator[Window]:
    """Make a `Window` of each value."""
    firsts = windows["arrival"].min(axis=1)
    lasts = windows["arrival"].max(axis=1)
    subjects = np.zeros(len(windows), np.int64) if subjects is None else subjects
    return map(Window, values.tolist(), firsts.tolist(), lasts.tolist(), subjects.tolist())


def _commonest(rows: Records) -> tuple[Longs, Doubles]:
    """Return the commonest value of each row of [windows, WINDOW], and its share of the row."""
    # Sorted, equal values form a run. At each place, count how far back its run began.
    ordered = np.sort(rows, axis=1)
    places = np.arange(1, WINDOW, dtype=np.int16)
    run_starts = np.maximum.accumulate(np.where(ordered[:, 1:] != ordered[:, :-1], places, 0), axis=1)
    repeats = places - run_starts
    commonest = ordered[np.arange(len(rows)), repeats.argmax(axis=1)]
    return commonest, (repeats.max(axis=1) + 1) / WINDOW
