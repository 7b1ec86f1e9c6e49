"""Bringing some items' trending scores up to date, where most of the catalogue has no events."""

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.ranking.signals.items import Live, popularity_offset, soften
from recsys_stream.schema.arrays import Floats, Ints, Mask
from recsys_stream.state.statistics.trends import COUNT, LEVELS


@kernel
def update_trending(live: Live, known: Mask, weights: Floats, items: Ints, scores: Floats) -> None:
    """Set `scores[items]` to what `trending_scores` gives for these items."""
    trends = live.tables[0]
    sums = np.zeros(len(items), np.float32)
    excess = np.empty(len(items), np.float32)
    for level in range(LEVELS):
        if weights[level] != 0:
            totals = trends.totals[level]
            offset = popularity_offset(trends, level)
            # Reading first lets the arithmetic vectorise.
            for n in range(len(items)):
                excess[n] = totals[np.uint32(items[n])] - offset
            for n in range(len(items)):
                sums[n] += weights[level] * soften(excess[n])
    for n in range(len(items)):
        item = np.uint32(items[n])
        is_listable = (item < len(known) and known[item]) or trends.tallies[COUNT, item] > 0
        scores[item] = sums[n] if is_listable else -np.inf
