"""Baselines for the replay that need no model: the most popular items, and the trending ones.

Lists are arrays of targets × k item codes, best first and padded with -1, as in `replay.py`.
"""

import math
from collections.abc import Callable

import numpy as np

from recsys_stream.evaluation.metrics import gains
from recsys_stream.evaluation.splits import Replay
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Doubles, Floats, Ints

ScoreItems = Callable[[int, Doubles], Doubles | Floats]
"""A function that returns every item's score, given a target's number and the items' decayed counts of events."""

# The half-lives, in events, that the trending baseline tries. A long one needs a file three times as long.
_HALF_LIVES = (100, 300, 1000, 3000, 10_000, 30_000)
_LONG_HALF_LIVES = (100_000, 300_000, 1_000_000)


def popular_lists(run: Replay, k: int, half_life: float = math.inf) -> Ints:
    """List the unseen items with the most events so far. An event's weight halves every `half_life` later events."""
    return scored_lists(run, k, lambda _, counts: counts, half_life)


def trending_lists(run: Replay, k: int) -> tuple[Ints, int]:
    """Return the best trending lists and their half-life.

    The half-life is chosen on these very targets, which flatters the baseline.
    """
    half_lives = [*_HALF_LIVES, *(n for n in _LONG_HALF_LIVES if 3 * n < len(run.events))]
    tried = {half_life: popular_lists(run, k, half_life) for half_life in half_lives}
    best = max(tried, key=lambda half_life: float(gains(run, tried[half_life]).mean()))
    return tried[best], best


def scored_lists(
    run: Replay, k: int, score_items: ScoreItems, half_life: float = math.inf, weights: Floats | None = None
) -> Ints:
    """Each target's best unseen items, among those that have had an event. Ties go to the item that came first.

    `weights` are what each event adds to its item's count. Unset, each adds 1.
    """
    if weights is None:
        weights = np.ones(len(run.events), np.float32)
    items = run.events.items
    n_counted = 0
    counts = np.zeros(len(run.events.item_ids))
    # Added to the scores: minus infinity until an item's first event, and then 0.
    not_yet_known = np.full(len(counts), -np.inf, np.float32)
    tie_order = by_arrival(items)
    lists = np.full((len(run.targets), k), -1, np.int32)
    for row, (user, end) in enumerate(zip(run.users, run.visible, strict=True)):
        if end > n_counted:
            new = slice(n_counted, end)
            ages = np.arange(end - n_counted)[::-1]
            counts *= 0.5 ** ((end - n_counted) / half_life)
            np.add.at(counts, items[new], weights[new] * 0.5 ** (ages / half_life))
            not_yet_known[items[new]] = 0
            n_counted = end
        scores = score_items(row, counts).astype(np.float32) + not_yet_known
        scores[run.history(user, end)] = -np.inf
        best = top_k(scores, min(k, len(scores)), tie_order)
        lists[row, : len(best)] = best
    return lists


def by_arrival(codes: Ints) -> Ints:
    """Return each code's rank in the order of first appearance, for breaking ties."""
    _, first_positions = np.unique(codes, return_index=True)
    return np.argsort(np.argsort(first_positions)).astype(np.int32)
