"""Choosing the items that tell the most about a new user.

A user's vector has a Gaussian prior with covariance Σ. Their answer on an item with unit vector q is worth
log(1 + s·qᵀΣq) of information, and comes only if they know the item, which is likelier the more users have events on
it. Each step takes the item with the largest expected worth, and shrinks Σ as its answer would, so that items like it
are then worth little.
"""

import numpy as np

from recsys_stream.schema.arrays import Floats, Ints, Longs

_SIGNAL_TO_NOISE = 4.0


def most_telling(vectors: Floats, counts: Longs, k: int) -> tuple[Ints, Floats]:
    """At most k rows in the order to ask, with the expected worth of each. Ties go to the earlier row."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float64)
    covariance = np.eye(vectors.shape[1])
    # An item with no vector is like no other, so it keeps the whole of its prior variance.
    variances = np.ones(len(units))
    known = counts / counts.max(initial=1)
    rows = np.empty(min(k, len(units)), np.int32)
    worths = np.empty(min(k, len(units)), np.float32)
    for step in range(len(rows)):
        worth = known * np.log1p(_SIGNAL_TO_NOISE * variances)
        worth[rows[:step]] = -np.inf
        rows[step] = worth.argmax()
        worths[step] = worth.max()
        learned = covariance @ units[rows[step]] / np.sqrt(variances[rows[step]] + 1 / _SIGNAL_TO_NOISE)
        covariance -= np.outer(learned, learned)
        variances -= (units @ learned) ** 2
    return rows, worths
