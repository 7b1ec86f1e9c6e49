"""Cutting observations into windows of equal size, and measuring each."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Doubles, Longs, Records

WINDOW = 500
"""Events in a window. Chance moves a share of this many by about 2 points, well below the least change that counts."""

Signal = Literal["unknown_users", "unknown_items", "top_user", "top_item", "mean_rating"]


class Window(NamedTuple):
    """One signal's value over WINDOW events, and their earliest and latest arrival in epoch milliseconds."""

    value: float
    first: int
    last: int
    subject: int
    """For `top_user`, that user's bucket. Else 0."""


def measure_events(observations: Records) -> dict[Signal, Iterator[Window]]:
    """The shares in each whole window. An unknown user or item counts once, at its first event."""
    windows = _cut(observations)
    top_users, user_shares = _commonest(windows["user_bucket"])
    _, item_shares = _commonest(windows["item"])
    return {
        "unknown_users": _dated(windows["new_user"].mean(axis=1), windows),
        "unknown_items": _dated(windows["new_item"].mean(axis=1), windows),
        "top_user": _dated(user_shares, windows, top_users),
        "top_item": _dated(item_shares, windows),
    }


def measure_ratings(observations: Records) -> Iterator[Window]:
    """The mean of each whole window of ratings. They have windows of their own, as they may be rare among events."""
    windows = _cut(observations)
    return _dated(windows["rating"].mean(axis=1), windows)


def left_over(observations: Records) -> Records:
    """The observations after the last whole window."""
    return observations[len(observations) // WINDOW * WINDOW :]


def _cut(observations: Records) -> Records:
    return observations[: len(observations) // WINDOW * WINDOW].reshape(-1, WINDOW)


def _dated(values: Doubles, windows: Records, subjects: Longs | None = None) -> Iterator[Window]:
    firsts = windows["arrival"].min(axis=1)
    lasts = windows["arrival"].max(axis=1)
    subjects = np.zeros(len(windows), np.int64) if subjects is None else subjects
    return map(Window, values.tolist(), firsts.tolist(), lasts.tolist(), subjects.tolist())


def _commonest(rows: Records) -> tuple[Longs, Doubles]:
    """The commonest value of each row, and its share of the row."""
    ordered = np.sort(rows, axis=1)
    places = np.arange(1, WINDOW, dtype=np.int16)
    run_starts = np.maximum.accumulate(np.where(ordered[:, 1:] != ordered[:, :-1], places, 0), axis=1)
    repeats = places - run_starts
    return ordered[np.arange(len(rows)), repeats.argmax(axis=1)], (repeats.max(axis=1) + 1) / WINDOW
