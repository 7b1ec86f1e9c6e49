"""The rating head's fold-in: one ridge solve for each user's factors and bias, given the trained item factors."""

import numpy as np

from recsys_stream.model.rating.prior_kernels import add_priors
from recsys_stream.model.rating.solver import solve_rows
from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.simd import Width
from recsys_stream.numerics.vectors import first_columns
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs
from recsys_stream.state.row_kernels import rated_rows

RatingTables = tuple[float, Floats, Floats, Floats, Floats, Floats, Floats, float, Floats, Width]
"""The mean, the places and their map (which may have no rows), a `Fixed`, the penalty and the vectors' width."""


@kernel
def fold_in_ratings(starts: Longs, items: Ints, kinds: Bytes, ratings: Floats, tables: RatingTables) -> Floats:
    mean, places, prior, design, doubts, offsets, weights, slope, penalty, width = tables
    rows = rated_rows(starts, items, kinds, ratings, mean, len(offsets) - 1)
    n_users = len(starts) - 1
    vectors = np.zeros((n_users, design.shape[1]), np.float32)
    costs = np.empty(n_users, np.float32)
    if len(prior):
        add_priors(rows[0], rows[1], places, prior, vectors)
    solve_rows(*rows, design, doubts, offsets, weights, slope, penalty, vectors, vectors[:0], costs, width)
    return first_columns(vectors, len(penalty))
