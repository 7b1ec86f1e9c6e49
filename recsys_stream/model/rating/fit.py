"""Training of the rating head by variational Bayes."""

import numpy as np

from recsys_stream.kernels.posterior import solve_rows
from recsys_stream.model.rating.head import RatingHead
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


def fit_rating_head(
    data: Interactions,
    n_items: int,
    params: RatingParams,
    seed: int,
    progress: Progress = silent,
    item_features: Floats | None = None,
    user_features: Floats | None = None,
) -> RatingHead:
    data = data.where(data.has(Kind.RATING))
    size, sizes = params.factors + 1, (data.n_users, n_items)
    counts, sums = np.bincount(data.items, minlength=n_items), np.bincount(data.items, data.ratings, n_items)
    mean, spread = (float(data.ratings.mean(dtype="f8")), float(data.ratings.std())) if len(data) else (0.0, 0.0)
    unit = spread or 1.0
    users, order = data.users(), np.argsort(data.items, kind="stable")
    targets = (data.ratings - np.float32(mean)) / np.float32(unit)
    sides = [(data.starts, data.items, targets), (np.append(0, np.cumsum(counts)), users[order], targets[order])]
    means = [np.random.default_rng(seed).normal(0, 0.1, (n, size)).astype("f4") for n in sizes]
    variances = [np.zeros((n, size), "f4") for n in sizes]
    priors, noise = [np.append(np.full(size - 1, 0.1), 0.2)] * 2, 0.6
    for sweep in range(params.sweeps):
        for side, (starts, others, values) in enumerate(sides):
            design, doubts = means[1 - side].copy(), variances[1 - side] * np.float32(noise)
            residuals = values - design[others, -1]
            design[:, -1], doubts[:, -1], means[side][:] = 1, 0, 0
            penalty = np.diag(noise / priors[side]).astype("f4")
            solve_rows(starts, others, residuals, design, doubts, penalty, means[side], variances[side])
        progress("rating head", sweep + 1, params.sweeps)
    factors, biases = np.ascontiguousarray(means[1][:, :-1]), means[1][:, -1] * np.float32(unit)
    doubts = variances[1][:, :-1] * np.float32(noise)
    return RatingHead(mean, spread, factors, biases, doubts, counts, sums, np.diag(noise / priors[0]).astype("f4"))
