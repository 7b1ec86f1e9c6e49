"""One pass of stochastic gradient descent for SVD, SVD++ and timeSVD++, user by user."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.simd import LANES, Width, add_scaled, dot, load, store, zeros
from recsys_stream.schema.arrays import Floats, Ints, Longs

# An item has few ratings in one bin of time, so its bias there counts for less than the others and learns more slowly.
BIN_WEIGHT = np.float32(0.3)


class Weights(NamedTuple):
    """What is learned. The matrices are `aligned`, and a term that the method lacks has an empty array."""

    user_biases: Floats
    item_biases: Floats
    user_factors: Floats
    item_factors: Floats
    implicit_factors: Floats
    day_biases: Floats
    bin_biases: Floats
    bias_drifts: Floats
    factor_drifts: Floats


class TrainingExamples(NamedTuple):
    """For each rating: its place in `day_biases` and in `bin_biases`, and how late it is in its user's history."""

    days: Ints
    bins: Ints
    lateness: Floats


@kernel
def sgd_pass(
    starts: Longs,
    items: Ints,
    targets: Floats,
    at: TrainingExamples,
    w: Weights,
    rate: np.float32,
    keep: np.float32,
    width: Width,
) -> float:
    """Take a step at every rating, and return the sum of the squared errors met.

    A step multiplies each weight that it touches by `keep` = 1 - γλ. In SVD++ it gives all of the user's implicit
    factors the same shrinking and the same increment, so only their sum is followed until the user's last rating.
    """
    size = LANES * len(width)
    total = 0.0
    timed = len(w.day_biases) > 0
    for user in range(len(starts) - 1):
        first = starts[user]
        end = starts[user + 1]
        norm = np.float32(1 / np.sqrt(end - first) if len(w.implicit_factors) and end > first else 0)
        rated = gained = drift = nothing = zeros(width)
        if norm:
            for row in range(first, end):
                rated = add_scaled(rated, norm, load(w.implicit_factors, items[row] * size, width))
        p = load(w.user_factors, user * size, width)
        kept = 1.0
        if timed:
            drift = load(w.factor_drifts, user * size, width)
        for row in range(first, end):
            item = items[row]
            taste = add_scaled(p, 1, rated)
            q = load(w.item_factors, item * size, width)
            error = targets[row] - w.user_biases[user] - w.item_biases[item]
            if timed:
                day = at.days[row]
                period = at.bins[row]
                late = at.lateness[row]
                taste = add_scaled(taste, late, drift)
                error -= w.day_biases[day] + BIN_WEIGHT * w.bin_biases[period] + late * w.bias_drifts[user]
            error -= dot(taste, q)
            total = total + error * error
            step = rate * error
            w.user_biases[user] = keep * w.user_biases[user] + step
            w.item_biases[item] = keep * w.item_biases[item] + step
            store(w.item_factors, item * size, add_scaled(add_scaled(nothing, keep, q), step, taste))
            p = add_scaled(add_scaled(nothing, keep, p), step, q)
            if norm:
                rated = add_scaled(add_scaled(nothing, keep, rated), step, q)
                gained = add_scaled(add_scaled(nothing, keep, gained), step * norm, q)
                kept = kept * float(keep)
            if timed:
                w.day_biases[day] = keep * w.day_biases[day] + step
                w.bin_biases[period] = keep * w.bin_biases[period] + step * BIN_WEIGHT
                w.bias_drifts[user] = keep * w.bias_drifts[user] + step * late
                drift = add_scaled(add_scaled(nothing, keep, drift), step * late, q)
        store(w.user_factors, user * size, p)
        if timed:
            store(w.factor_drifts, user * size, drift)
        if norm:
            for row in range(first, end):
                place = items[row] * size
                store(w.implicit_factors, place, add_scaled(gained, kept, load(w.implicit_factors, place, width)))
    return total
