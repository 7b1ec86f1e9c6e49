"""The baseline predictor r̂ = μ + α_u + β_i: the mean rating, plus a bias for the user and one for the item.

It minimises ½ Σ (r - μ - α_u - β_i)² + ½ λ_u ‖α‖² + ½ λ_i ‖β‖². See Koren, "Factorization Meets the Neighborhood",
2008.
"""

import numpy as np

from recsys_stream.model.classic.factors import Factors
from recsys_stream.model.rating.plain import converged
from recsys_stream.params.methods import BaselineParams
from recsys_stream.schema.arrays import Doubles, Longs
from recsys_stream.schema.interactions import Interactions


def fit_baseline(data: Interactions, n_items: int, params: BaselineParams) -> Factors:
    """Fit the baseline by solving in turn for β, α and μ, each exactly. With no iterations it is the global mean."""
    users = data.users().astype(np.intp)
    items = data.items.astype(np.intp)
    per_user = np.diff(data.starts)
    per_item = np.bincount(items, minlength=n_items)
    mean = float(data.ratings.mean(dtype=np.float64))
    user_biases = np.zeros(data.n_users)
    item_biases = np.zeros(n_items)
    errors = data.ratings.astype(np.float64) - mean
    objective: list[float] = []
    while len(objective) < params.iterations and not converged(objective, params.tolerance):
        penalty = _solve_biases(item_biases, items, per_item, errors, params.item_regularisation)
        penalty += _solve_biases(user_biases, users, per_user, errors, params.user_regularisation)
        shift = float(errors.mean())
        mean += shift
        errors -= shift
        objective.append((float(np.einsum("n,n->", errors, errors)) + penalty) / 2)
    return Factors(
        mean=mean,
        user_biases=user_biases.astype(np.float32),
        item_biases=item_biases.astype(np.float32),
        user_factors=np.zeros((data.n_users, 0), np.float32),
        item_factors=np.zeros((n_items, 0), np.float32),
        objective=tuple(objective),
    )


def _solve_biases(biases: Doubles, owners: Longs, counts: Longs, errors: Doubles, regularisation: float) -> float:
    """Set each bias to Σ (error + bias) / (λ + count), update `errors`, and return λ‖biases‖².

    `owners` says which bias each rating has.
    """
    error_sums = np.bincount(owners, errors, len(biases))
    changes = (error_sums - regularisation * biases) / np.maximum(counts + regularisation, 1e-9)
    biases += changes
    errors -= changes[owners]
    return regularisation * float(np.einsum("n,n->", biases, biases))
