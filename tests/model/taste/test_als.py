from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys_stream.model.taste import als
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.whitening import gram, whiten
from recsys_stream.params.taste import TasteParams

PARAMS = TasteParams(factors=6, regularisation=0.5, alpha=3.0, sweeps=15)


def clustered_weights(n_users=120, n_items=80):
    rng = np.random.default_rng(0)
    together = np.arange(n_users)[:, None] % 6 == np.arange(n_items) % 6
    chosen = rng.random(together.shape) < np.where(together, 0.6, 0.05)
    return (chosen * rng.choice([-1, 0.5, 1, 1, 2], together.shape)).astype(np.float32)


def rows_of(weights):
    matrix = csr_array(weights)
    return SparseRows(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)


def loss(weights, users, items):
    users = users.astype(np.float64)
    items = items.astype(np.float64)
    errors = (1 + PARAMS.alpha * np.abs(weights)) * ((weights > 0) - users @ items.T) ** 2
    return errors.sum() + PARAMS.regularisation * ((users**2).sum() + (items**2).sum())


def plain_half_sweep(weights, fixed):
    confidences = 1 + PARAMS.alpha * np.abs(weights)
    ridge = PARAMS.regularisation * np.eye(fixed.shape[1])
    systems = np.einsum("ri,ia,ib->rab", confidences, fixed, fixed, optimize=True) + ridge
    return np.linalg.solve(systems, (confidences * (weights > 0) @ fixed)[..., None])[..., 0]


def trained(weights, params=PARAMS):
    *_, factors = als.sweeps(rows_of(weights), weights.shape[1], params, seed=0)
    return factors


def test_every_sweep_lowers_the_loss():
    weights = clustered_weights()
    losses = [loss(weights, *factors) for factors in als.sweeps(rows_of(weights), 80, PARAMS, seed=0)]
    assert all(after < before * (1 + 1e-6) for before, after in pairwise(losses))


def test_training_reaches_the_loss_of_a_long_plain_als():
    weights = clustered_weights()
    items = np.random.default_rng(0).normal(size=(80, 6))
    for _ in range(100):
        users = plain_half_sweep(weights, items)
        items = plain_half_sweep(weights.T, users)
    assert loss(weights, *trained(weights)) < 1.002 * loss(weights, users, items)


def test_repeated_half_sweeps_on_a_block_reach_its_ridge_solutions():
    weights = clustered_weights()
    items = np.random.default_rng(0).normal(size=(80, 6)).astype(np.float32)
    block = rows_of(weights).between(30, 70)
    fixed = whiten(items, PARAMS.regularisation)
    users = np.zeros((40, 6), np.float32)
    for _ in range(10):
        users = als.half_sweep(block, users, fixed, PARAMS.alpha)
    np.testing.assert_allclose(users, plain_half_sweep(weights[30:70], items), atol=1e-4)


def test_balancing_keeps_the_scores_and_equalises_the_sides():
    rng = np.random.default_rng(0)
    users = 9 * rng.normal(size=(50, 6)).astype(np.float32)
    items = rng.random((30, 6), np.float32)
    scores = users @ items.T
    als.balance(users, items)
    np.testing.assert_allclose(users @ items.T, scores, atol=1e-3)
    np.testing.assert_allclose(gram(users), gram(items), atol=0.02)


def test_threads_do_not_change_the_scores(monkeypatch):
    weights = clustered_weights(2500, 100)
    scores = []
    for threads in "13":
        monkeypatch.setenv("RECSYS_THREADS", threads)
        users, items = trained(weights)
        scores.append(users @ items.T)
    np.testing.assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("regularisation", [1e-9, 30.0, 1e9])
@pytest.mark.parametrize("weights", [np.ones((1, 1)), np.ones((300, 3)), np.eye(5), -np.eye(5), 1e6 * np.eye(5)])
def test_data_of_lower_rank_than_the_model_gives_finite_factors(weights, regularisation):
    factors = trained(weights.astype(np.float32), TasteParams(regularisation=regularisation, sweeps=20))
    assert all(np.isfinite(side).all() for side in factors)
