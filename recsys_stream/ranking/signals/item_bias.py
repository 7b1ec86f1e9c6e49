"""The item bias signal: how far above the mean an item is rated, in standard deviations of the ratings.

It is the rating head's trained bias, moved by as much as the item's shrunk average rating has moved since training.
That equals the live bias of `model/rating/live_biases.py` but for the drift of the global mean, which would take a
pass over all items.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.schema.arrays import Floats
from recsys_stream.state.statistics.trends import RATING_COUNT, RATING_SUM


@borrowing
def _item_bias(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    ratings = inputs.ratings
    trends = inputs.trends
    for n in range(len(inputs.items)):
        item = np.uint32(inputs.items[n])
        bias = ratings.unrated_bias
        trained_count = 0
        trained_sum = 0.0
        if item < len(ratings.biases):
            bias = ratings.biases[item]
            trained_count = ratings.counts[item]
            trained_sum = ratings.sums[item]
        live_count = trends.tallies[RATING_COUNT, item]
        live_sum = trends.totals[RATING_SUM, item]
        prior_sum = ratings.shrinkage * (ratings.mean + bias)
        trained_average = (trained_sum + prior_sum) / (trained_count + ratings.shrinkage)
        live_average = (live_sum + prior_sum) / (live_count + ratings.shrinkage)
        signals[row.item_bias, n] = (bias + (live_average - trained_average)) * ratings.unit


ITEM_BIAS = Signal("item_bias", _item_bias, part="item_bias", weight=0.65)
