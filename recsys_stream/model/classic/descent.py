"""Gradient descent on J = ½ Σ (r - μ_i - p_u·q_i)² + ½ λ (‖P‖² + ‖Q‖²), where μ_i is the item's mean rating."""

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.model.classic.factors import Factors, random_factors
from recsys_stream.model.rating.plain import converged
from recsys_stream.model.rating.solver import Fixed, residuals
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.methods import DescentParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions

_FIRST_STEP = 1e-3
_MOST_HALVINGS = 60


def cost_and_gradient(rows: SparseRows, factors: Floats, strength: float) -> tuple[float, Floats]:
    """J and its gradient. `factors` has the users' rows, then the items', padded for the kernels."""
    n_users = len(rows.starts) - 1
    users = factors[:n_users]
    items = factors[n_users:]
    errors = residuals(rows, Fixed.certain(items, np.zeros(len(items), np.float32)), users)
    matrix = csr_array((errors, rows.columns, rows.starts), (n_users, len(items)))
    gradient = np.float32(strength) * factors - np.concatenate([matrix @ items, matrix.T @ users])
    return (_inner(errors, errors) + strength * _inner(factors, factors)) / 2, gradient


def fit_descent(data: Interactions, n_items: int, params: DescentParams, seed: int, initial: Floats | None) -> Factors:
    per_user = np.diff(data.starts)
    per_item = np.bincount(data.items, minlength=n_items)
    mean = float(data.ratings.mean(dtype=np.float64))
    biases = (np.bincount(data.items, data.ratings - mean, n_items) / np.maximum(per_item, 1)).astype(np.float32)
    rows = SparseRows(data.starts, data.items, data.ratings - np.float32(mean) - biases[data.items])
    start = random_factors(np.concatenate([per_user, per_item]), params.factors, np.random.default_rng(seed))
    if initial is not None:
        start[data.n_users :, : params.factors] = initial
    factors, objective = _descend(rows, start, params)
    users, items = np.split(factors[:, : params.factors], [data.n_users])
    return Factors(mean, np.zeros(data.n_users, np.float32), biases, users, items, tuple(objective))


def _descend(rows: SparseRows, factors: Floats, params: DescentParams) -> tuple[Floats, list[float]]:
    """A step's length comes from the curvature along the last (Barzilai and Borwein), and halves until J falls."""
    (cost, gradient) = cost_and_gradient(rows, factors, params.regularisation)
    step = _FIRST_STEP
    objective: list[float] = []
    while len(objective) < params.iterations and not converged(objective, params.tolerance):
        for _ in range(_MOST_HALVINGS):
            moved = factors - np.float32(step) * gradient
            new_cost, new_gradient = cost_and_gradient(rows, moved, params.regularisation)
            if new_cost < cost:
                break
            step /= 2
        else:
            break
        change = gradient - new_gradient
        curvature = _inner(gradient, change)
        step *= curvature / _inner(change, change) if curvature > 0 else 2
        factors = moved
        cost = new_cost
        gradient = new_gradient
        objective.append(cost)
    return factors, objective


def _inner(left: Floats, right: Floats) -> float:
    return float(np.einsum("n,n->", left.ravel(), right.ravel(), dtype=np.float64))
