"""What the items that someone has rated say about them, before the ratings are read."""

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.numerics.simd import LANES, add_scaled, dot, load, store, zeros
from recsys_stream.schema.arrays import Floats, Ints, Longs

WHO_RANK = 32
FEATURES = WHO_RANK + 2
_WIDTH = (0,) * (WHO_RANK // LANES)


@kernel
def describe_rows(starts: Longs, columns: Ints, places: Floats, counts: Longs, features: Floats) -> None:
    """Write each row's FEATURES to the front of its row of `features`."""
    for row in range(len(features)):
        _describe(columns[starts[row] : starts[row + 1]], places, counts[row], features[row])


@kernel
def add_priors(starts: Longs, columns: Ints, places: Floats, prior: Floats, vectors: Floats) -> None:
    """Add each row's FEATURES, times the map `prior`, to the front of its vector."""
    features = np.empty(FEATURES, np.float32)
    for row in range(len(vectors)):
        _describe(columns[starts[row] : starts[row + 1]], places, starts[row + 1] - starts[row], features)
        for feature in range(FEATURES):
            for k in range(prior.shape[1]):
                vectors[row, k] += features[feature] * prior[feature, k]


@borrowing
def _describe(columns: Ints, places: Floats, count: int, features: Floats) -> None:
    """The direction of the sum of the columns' `places`, the log count, and a 1."""
    total = zeros(_WIDTH)
    for n in range(len(columns)):
        total = add_scaled(total, 1, load(places, columns[n] * WHO_RANK, _WIDTH))
    scale = np.float32(1) / np.sqrt((dot(total, total) + np.float32(1e-30)) / np.float32(WHO_RANK))
    store(features, 0, add_scaled(zeros(_WIDTH), scale, total))
    features[WHO_RANK] = np.log1p(count)
    features[WHO_RANK + 1] = 1
