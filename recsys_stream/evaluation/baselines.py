"""Lists that need no model: most popular, and trending."""

import math
from collections.abc import Callable

import numpy as np

from recsys_stream.evaluation.metrics import gains
from recsys_stream.evaluation.splits import Replay
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Doubles, Floats, Ints

Scorer = Callable[[int, Doubles], Doubles | Floats]
"""Every item's score, from a target's number and the items' decayed counts of events."""

_HALF_LIVES = (100, 300, 1000, 3000, 10_000, 30_000)
_LONG_HALF_LIVES = (100_000, 300_000, 1_000_000)


def popular_lists(run: Replay, k: int, half_life: float = math.inf) -> Ints:
    """The unseen items with the most events so far. An event's weight halves with every `half_life` later ones."""
    return scored_lists(run, k, lambda _, counts: counts, half_life)


def trending_lists(run: Replay, k: int) -> tuple[Ints, int]:
    """The lists and the half-life that do best on these very targets, which flatters the baseline."""
    half_lives = [*_HALF_LIVES, *(n for n in _LONG_HALF_LIVES if 3 * n < len(run.events))]
    tried = [(popular_lists(run, k, half_life), half_life) for half_life in half_lives]
    return max(tried, key=lambda pair: float(gains(run, pair[0]).mean()))


def scored_lists(
    run: Replay, k: int, scorer: Scorer, half_life: float = math.inf, weights: Floats | None = None
) -> Ints:
    """Each target's best unseen items, among those that have had an event. Ties go to the item that came first.

    `weights` are what each event adds to its item's count. Unset, each adds 1.
    """
    weights = np.ones(len(run.events), np.float32) if weights is None else weights
    items = run.events.items
    fed = 0
    counts = np.zeros(len(run.events.item_ids))
    absent = np.full(len(counts), -np.inf, np.float32)
    order = by_arrival(items)
    lists = np.full((len(run.targets), k), -1, np.int32)
    for row, (user, end) in enumerate(zip(run.users, run.visible, strict=True)):
        if end > fed:
            counts *= 0.5 ** ((end - fed) / half_life)
            np.add.at(counts, items[fed:end], weights[fed:end] * 0.5 ** (np.arange(end - fed)[::-1] / half_life))
            absent[items[fed:end]] = 0
            fed = end
        scores = scorer(row, counts).astype(np.float32) + absent
        scores[run.history(user, end)] = -np.inf
        best = top_k(scores, min(k, len(scores)), order)
        lists[row, : len(best)] = best
    return lists


def by_arrival(codes: Ints) -> Ints:
    """Each code's place in the order of first appearance."""
    return np.argsort(np.argsort(np.unique(codes, return_index=True)[1])).astype(np.int32)
