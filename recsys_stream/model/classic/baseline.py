"""The baseline μ + α_u + β_i, which minimises ½ Σ (r - μ - α_u - β_i)² + ½ λ_u ‖α‖² + ½ λ_i ‖β‖²."""

import numpy as np

from recsys_stream.model.classic.factors import Factors
from recsys_stream.model.rating.plain import converged
from recsys_stream.params.methods import BaselineParams
from recsys_stream.schema.arrays import Doubles, Longs
from recsys_stream.schema.interactions import Interactions


def fit_baseline(data: Interactions, n_items: int, params: BaselineParams) -> Factors:
    """Solve in turn for β, α and μ, each exactly. With no iterations this is the global mean."""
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
        penalty = _improve(item_biases, items, per_item, errors, params.item_regularisation)
        penalty += _improve(user_biases, users, per_user, errors, params.user_regularisation)
        shift = float(errors.mean())
        mean += shift
        errors -= shift
        objective.append((float(np.einsum("n,n->", errors, errors)) + penalty) / 2)
    no_factors = (np.zeros((n, 0), np.float32) for n in (data.n_users, n_items))
    biases = user_biases.astype(np.float32), item_biases.astype(np.float32)
    return Factors(mean, *biases, next(no_factors), next(no_factors), tuple(objective))


def _improve(biases: Doubles, owners: Longs, counts: Longs, errors: Doubles, strength: float) -> float:
    """Set each bias to Σ (error + bias) / (λ + count), update `errors`, and return λ‖biases‖²."""
    changes = (np.bincount(owners, errors, len(biases)) - strength * biases) / np.maximum(counts + strength, 1e-9)
    biases += changes
    errors -= changes[owners]
    return strength * float(np.einsum("n,n->", biases, biases))
