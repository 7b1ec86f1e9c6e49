"""Matrix factorisation by full-batch gradient descent, on all users' and items' factors at once. It minimises

    J = ½ Σ (r - μ_i - p_u·q_i)² + ½ λ (‖P‖² + ‖Q‖²)

where μ_i is the item's mean rating. There is no learning rate to set: the step length is that of Barzilai and Borwein,
"Two-Point Step Size Gradient Methods", 1988.
"""

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.model.classic.factors import Factors, random_factors
from recsys_stream.model.rating.plain import converged
from recsys_stream.model.rating.solver import FixedSide, residuals
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.methods import DescentParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions

# A cautious guess, which only the first step uses.
_FIRST_STEP = 1e-3
# A step that has been halved so often moves nothing in float32, so the descent is over.
_MOST_HALVINGS = 60


def fit_descent(data: Interactions, n_items: int, params: DescentParams, seed: int, initial: Floats | None) -> Factors:
    """Fit the factors to `data`, whose rows all have a rating. `initial` are item factors to start from."""
    per_user = np.diff(data.starts)
    per_item = np.bincount(data.items, minlength=n_items)
    mean = float(data.ratings.mean(dtype=np.float64))
    biases = (np.bincount(data.items, data.ratings - mean, n_items) / np.maximum(per_item, 1)).astype(np.float32)
    rows = SparseRows(data.starts, data.items, data.ratings - np.float32(mean) - biases[data.items])
    start = random_factors(np.concatenate([per_user, per_item]), params.factors, np.random.default_rng(seed))
    if initial is not None:
        start[data.n_users :, : params.factors] = initial
    factors, objective = _descend(rows, start, params)
    return Factors(
        mean=mean,
        user_biases=np.zeros(data.n_users, np.float32),
        item_biases=biases,
        user_factors=factors[: data.n_users, : params.factors],
        item_factors=factors[data.n_users :, : params.factors],
        objective=tuple(objective),
    )


def cost_and_gradient(rows: SparseRows, factors: Floats, regularisation: float) -> tuple[float, Floats]:
    """J and its gradient. `rows` holds r - μ_i. `factors` has the users' rows and then the items', padded for SIMD."""
    n_users = len(rows.starts) - 1
    users = factors[:n_users]
    items = factors[n_users:]
    errors = residuals(rows, FixedSide.certain(items, offsets=np.zeros(len(items), np.float32)), users)
    matrix = csr_array((errors, rows.columns, rows.starts), shape=(n_users, len(items)))
    gradient = np.float32(regularisation) * factors - np.concatenate([matrix @ items, matrix.T @ users])
    cost = (_inner(errors, errors) + regularisation * _inner(factors, factors)) / 2
    return cost, gradient


def _descend(rows: SparseRows, factors: Floats, params: DescentParams) -> tuple[Floats, list[float]]:
    """The final factors, and J after each step.

    A step's length comes from the curvature along the step before it, and halves until J falls.
    """
    cost, gradient = cost_and_gradient(rows, factors, params.regularisation)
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
            return factors, objective
        change = gradient - new_gradient
        curvature = _inner(gradient, change)
        if curvature > 0:
            step *= curvature / _inner(change, change)
        else:
            step *= 2
        factors = moved
        cost = new_cost
        gradient = new_gradient
        objective.append(cost)
    return factors, objective


def _inner(left: Floats, right: Floats) -> float:
    """The sum of the elementwise products, in float64."""
    return float(np.einsum("n,n->", left.ravel(), right.ravel(), dtype=np.float64))
