"""Explanations in terms of ids: which items of a history, and which other signals, make up a listed score."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recsys_stream.ranking.explanation import REMAINDER
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.interactions import Interactions

CAUSES = 20
"""The history items that an explanation names by default."""
OTHER_HISTORY = "other_history"
DISLIKES = "dislikes"
"""What an item gains from the user's dislikes, as by being unlike them. A disliked item is never named as a reason."""
COMBINATION = "combination"
"""What the blend adds for the user's context, whatever the signals are."""
_NEGLIGIBLE = 1e-6
_CELLS = 1 << 21
"""Items times history rows in one block, which bounds the memory."""


class Cause(NamedTuple):
    item: str
    contribution: float


class Explained(NamedTuple):
    """The contributions in `because` and the values of `parts` add up to `score`."""

    item: str
    score: float
    because: list[Cause]
    parts: dict[str, float]


def explained(
    ranker: Ranker, data: Interactions, listed: Sequence[tuple[str, float]], causes: int
) -> Iterator[Explained]:
    """For one user. Each item names its `causes` weightiest history items; the others share one part."""
    history = [ranker.items.ids[item] for item in data.items.tolist()]
    step = max(1, _CELLS // max(len(data), 1))
    is_disliked = ranker.model.weighting.weigh(data) < 0
    for first in range(0, len(listed), step):
        block = listed[first : first + step]
        found = ranker.explain(data, ranker.items.number(item for item, _ in block))
        for n, (item, score) in enumerate(block):
            from_dislikes = found.rows[n].clip(0) * is_disliked
            because, others = _weightiest(found.rows[n] - from_dislikes, history, causes)
            parts = {OTHER_HISTORY: others, DISLIKES: float(from_dislikes.sum())}
            parts |= {name: float(values[n]) for name, values in found.parts.items()}
            parts[COMBINATION] = parts.pop(REMAINDER)
            parts = {name: value for name, value in parts.items() if _NEGLIGIBLE < abs(value) < np.inf}
            # A listed score is rounded, and the statistics have moved on since it was stored.
            parts[REMAINDER] = score - sum(cause.contribution for cause in because) - sum(parts.values())
            yield Explained(item, score, because, parts)


def _weightiest(shares: Doubles, history: list[str], count: int) -> tuple[list[Cause], float]:
    """The largest shares of either sign, most favourable first, and the sum of the others."""
    by_size = np.argsort(-np.abs(shares), kind="stable")
    named = [Cause(history[row], float(shares[row])) for row in by_size[:count].tolist() if shares[row]]
    return sorted(named, key=lambda cause: -cause.contribution), float(shares[by_size[count:]].sum())
