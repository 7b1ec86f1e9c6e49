"""Implicit ALS: alternate ridge solves for users and items."""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.ridge import solve_rows
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs


class Rows(NamedTuple):
    """A sparse matrix of weights: row r owns the entries `starts[r]:starts[r + 1]`."""

    starts: Longs
    columns: Ints
    weights: Floats


def whitener(gram: Doubles) -> Doubles:
    """W with Wᵀ gram W = I."""
    return np.linalg.inv(np.linalg.cholesky(gram)).T


def solve(rows: Rows, alpha: float, whitened: Floats) -> Floats:
    """The exact ridge solution of every row against whitened factors."""
    vectors = np.zeros((len(rows.starts) - 1, whitened.shape[1]), np.float32)
    solve_rows(*rows, float(alpha), whitened, vectors)
    return vectors
