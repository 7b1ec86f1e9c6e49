"""Quality by the length of the user's history."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recsys_stream.schema.arrays import Doubles, Longs

USER_GROUPS = {0: "new", 1: "light", 20: "heavy"}
"""Each group's shortest history, and its name."""

LENGTH_BANDS = dict.fromkeys((0, 1, 3, 10, 30, 100, 300), "")


@dataclass(frozen=True)
class Group:
    """`count` test rows whose users had `history` events, and each contender's figure on them."""

    name: str
    history: str
    count: int
    figures: dict[str, float]


def grouped(
    groups: Mapping[int, str], lengths: Longs, measures: Mapping[str, Doubles], power: float = 1
) -> list[Group]:
    """Each contender's mean measure, raised to `power`, in every group that has rows."""
    found = []
    for shortest, end in zip(groups, [*list(groups)[1:], None], strict=True):
        rows = (lengths >= shortest) & (lengths < (end or np.inf))
        span = f"{shortest}+" if end is None else f"{shortest}" if end == shortest + 1 else f"{shortest}-{end - 1}"
        if rows.any():
            figures = {name: float(measure[rows].mean() ** power) for name, measure in measures.items()}
            found.append(Group(groups[shortest] or span, span, int(rows.sum()), figures))
    return found
