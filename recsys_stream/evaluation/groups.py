"""Breaks a quality measure down by the length of the user's history, to show how new and heavy users fare."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from recsys_stream.schema.arrays import Doubles, Longs

USER_GROUPS = {0: "new", 1: "light", 20: "heavy"}
"""The groups of the tables: each one's shortest history, and its name."""

LENGTH_BANDS = dict.fromkeys((0, 1, 3, 10, 30, 100, 300), "")
"""The finer groups of the plots. They have no names, and are labelled by their ranges."""


@dataclass(frozen=True)
class Group:
    """The `count` test cases whose users had `history` events, such as "1-19", and each contender's figure on them."""

    name: str
    history: str
    count: int
    figures: dict[str, float]


def grouped(
    groups: Mapping[int, str], lengths: Longs, measures: Mapping[str, Doubles], power: float = 1
) -> list[Group]:
    """Average each contender's measure within each group that has test cases.

    `lengths` and each of `measures` hold one value for each test case. The mean is raised to `power`, so that 0.5 turns
    squared errors into RMSE.
    """
    starts = list(groups)
    ends = [*starts[1:], math.inf]
    found = []
    for start, end in zip(starts, ends, strict=True):
        rows = (lengths >= start) & (lengths < end)
        if not rows.any():
            continue
        label = _range_label(start, end)
        figures = {name: float(measure[rows].mean() ** power) for name, measure in measures.items()}
        found.append(Group(name=groups[start] or label, history=label, count=int(rows.sum()), figures=figures))
    return found


def _range_label(start: int, end: float) -> str:
    """Write the lengths from `start` up to but not including `end` as "0", "1-19" or "20+"."""
    if end == math.inf:
        return f"{start}+"
    if end == start + 1:
        return str(start)
    return f"{start}-{end - 1}"
