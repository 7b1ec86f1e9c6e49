"""The personal rating signal: the part of a predicted rating that depends on both the user and the item.

It is p·q, the product of their factors in the rating head, in standard deviations of the ratings.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.schema.arrays import Floats

# A candidate's factors are prefetched this many candidates before they are read. Twice the taste signals' distance,
# as each candidate takes less time here.
_PREFETCH_DISTANCE = 16


@borrowing
def _personal_rating(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    items = inputs.items
    factors = inputs.ratings.factors
    unit = inputs.ratings.unit
    user_vector = inputs.rating_vector
    for n in range(len(items)):
        item = np.uint32(items[n])
        fetch_row(factors, np.int64(items[min(n + _PREFETCH_DISTANCE, len(items) - 1)]))
        product = np.float32(0)
        if item < len(factors) and unit != 0:
            for k in range(factors.shape[1]):
                product += factors[item, k] * user_vector[k]
        signals[row.personal_rating, n] = product * unit


# Not learned: explanations rely on the ridge solve entering a score linearly, and with the right sign.
PERSONAL_RATING = Signal("personal_rating", _personal_rating, part="rating_prior", weight=1.2, learned=False)
