"""Onboarding: choosing the items to ask a new user about, by greedy expected information gain.

A user's vector has a Gaussian prior with covariance Σ. Their answer on an item with unit vector q gives
log(1 + s·qᵀΣq) of information, and comes only if they know the item, which is likelier the more users have events on
it. Each step takes the item with the largest expected gain, and shrinks Σ as its answer would, so that items like it
then gain little.
"""

import numpy as np

from recsys_stream.schema.arrays import Floats, Ints, Longs

# The s above: the prior variance of an answer over the variance of its noise. It is a judgement. A larger value trusts
# each answer more, and so gives a more varied list.
_SIGNAL_TO_NOISE = 4.0


def most_telling(vectors: Floats, counts: Longs, k: int) -> tuple[Ints, Floats]:
    """At most k rows in the order to ask, with the expected gain of each. Ties go to the earlier row.

    `vectors` [items, rank] are the items' factors, and `counts` [items] how many users have events on each.
    """
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float64)
    covariance = np.eye(vectors.shape[1])
    # qᵀΣq for each item. One with no vector is like no other, so it keeps the whole of its prior variance.
    variances = np.ones(len(units))
    chance_known = counts / counts.max(initial=1)
    n_asked = min(k, len(units))
    rows = np.empty(n_asked, np.int32)
    gains = np.empty(n_asked, np.float32)
    for step in range(n_asked):
        expected_gains = chance_known * np.log1p(_SIGNAL_TO_NOISE * variances)
        expected_gains[rows[:step]] = -np.inf
        best = expected_gains.argmax()
        rows[step] = best
        gains[step] = expected_gains[best]
        # The posterior after one noisy answer is Σ - d dᵀ.
        direction = covariance @ units[best] / np.sqrt(variances[best] + 1 / _SIGNAL_TO_NOISE)
        covariance -= np.outer(direction, direction)
        variances -= (units @ direction) ** 2
    return rows, gains
