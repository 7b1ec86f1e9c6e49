"""The inner loop of SVD, SVD++ and timeSVD++: one pass of stochastic gradient descent, user by user.

`sgd` has the models' equations, whose symbols the fields below name.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.simd import LANES, Width, add_scaled, dot, load, store, zeros
from recsys_stream.schema.arrays import Floats, Ints, Longs

# An item has few ratings in one bin of time, so its bias there counts for less than the others and learns more slowly.
# How the value was chosen is not recorded.
BIN_WEIGHT = np.float32(0.3)


class SgdWeights(NamedTuple):
    """What is learned. The matrices are padded for SIMD, and a term that the method lacks has an empty array."""

    user_biases: Floats
    """α, [users]."""
    item_biases: Floats
    """β, [items]."""
    user_factors: Floats
    """p, [users, padded]."""
    item_factors: Floats
    """q, [items, padded]."""
    implicit_factors: Floats
    """y, [items, padded]: what having rated an item adds to a user's factors."""
    day_biases: Floats
    """α_u,day: one for each day on which a user rated."""
    bin_biases: Floats
    """β_i,bin, [items · bins]."""
    bias_drifts: Floats
    """a, [users]: how a user's bias changes with dev."""
    factor_drifts: Floats
    """d, [users, padded]: how their factors do."""


class TimeFeatures(NamedTuple):
    """What timeSVD++ knows of each rating's time."""

    days: Ints
    """Its place in `day_biases`."""
    bins: Ints
    """Its place in `bin_biases`."""
    devs: Floats
    """dev_u(t): how early or late it is among its user's ratings."""


@kernel
def sgd_pass(
    starts: Longs,
    items: Ints,
    ratings: Floats,
    times: TimeFeatures,
    w: SgdWeights,
    rate: np.float32,
    decay: np.float32,
    width: Width,
) -> float:
    """Take a step at every rating, changing the weights `w` in place. Returns the sum of the squared errors met.

    A step multiplies each weight that it touches by `decay` = 1 - γλ, where γ is the learning `rate`. In SVD++ it gives
    all of the user's implicit factors the same decay and the same increment. So only their sum is followed from step to
    step, and they themselves are updated once, after the user's last rating.

    Shapes: `starts` [users + 1]; `items`, `ratings` (less their mean) and any `times` [ratings].
    """
    padded = LANES * len(width)
    total = 0.0
    timed = len(w.day_biases) > 0
    for user in range(len(starts) - 1):
        first = starts[user]
        end = starts[user + 1]
        # |N(u)|^-½, or 0 where there are no implicit factors to use.
        norm = np.float32(1 / np.sqrt(end - first) if len(w.implicit_factors) and end > first else 0)
        zero = zeros(width)
        implicit_sum = zero
        implicit_increment = zero
        implicit_decay = 1.0
        if norm:
            for row in range(first, end):
                implicit_sum = add_scaled(implicit_sum, norm, load(w.implicit_factors, items[row] * padded, width))
        p = load(w.user_factors, user * padded, width)
        drift = zero
        if timed:
            drift = load(w.factor_drifts, user * padded, width)

        for row in range(first, end):
            item = items[row]
            user_vector = add_scaled(p, 1, implicit_sum)
            q = load(w.item_factors, item * padded, width)
            error = ratings[row] - w.user_biases[user] - w.item_biases[item]
            if timed:
                day = times.days[row]
                time_bin = times.bins[row]
                dev = times.devs[row]
                user_vector = add_scaled(user_vector, dev, drift)
                error -= w.day_biases[day] + BIN_WEIGHT * w.bin_biases[time_bin] + dev * w.bias_drifts[user]
            error -= dot(user_vector, q)
            total = total + error * error

            step = rate * error
            w.user_biases[user] = decay * w.user_biases[user] + step
            w.item_biases[item] = decay * w.item_biases[item] + step
            store(w.item_factors, item * padded, add_scaled(add_scaled(zero, decay, q), step, user_vector))
            p = add_scaled(add_scaled(zero, decay, p), step, q)
            if norm:
                implicit_sum = add_scaled(add_scaled(zero, decay, implicit_sum), step, q)
                implicit_increment = add_scaled(add_scaled(zero, decay, implicit_increment), step * norm, q)
                implicit_decay = implicit_decay * float(decay)
            if timed:
                w.day_biases[day] = decay * w.day_biases[day] + step
                w.bin_biases[time_bin] = decay * w.bin_biases[time_bin] + step * BIN_WEIGHT
                w.bias_drifts[user] = decay * w.bias_drifts[user] + step * dev
                drift = add_scaled(add_scaled(zero, decay, drift), step * dev, q)

        store(w.user_factors, user * padded, p)
        if timed:
            store(w.factor_drifts, user * padded, drift)
        if norm:
            for row in range(first, end):
                place = items[row] * padded
                y = load(w.implicit_factors, place, width)
                store(w.implicit_factors, place, add_scaled(implicit_increment, implicit_decay, y))
    return total
