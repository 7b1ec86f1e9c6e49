import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recsys_stream.numerics import ridge
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.whitening import whiten

WEIGHTS = {
    "ones": lambda rng, n: np.ones(n),
    "mixed": lambda rng, n: rng.choice([-1, 0, 0.5, 1, 4], n),
    "dislikes": lambda rng, n: -np.ones(n),
    "wide": lambda rng, n: rng.lognormal(0, 4, n) * rng.choice([-1, 1], n),
    "one huge": lambda rng, n: np.where(np.arange(n) == 0, rng.choice([-1e6, 1e4, 1e6]), 1),
    "tiny": lambda rng, n: np.full(n, 1e-20),
}


def plain_solve(columns, weights, alpha, factors):
    f = factors[columns].astype(np.float64)
    w = weights.astype(np.float64)
    system = np.eye(f.shape[1]) + f.T @ (alpha * np.abs(w)[:, None] * f)
    return np.linalg.solve(system, f.T @ np.where(w > 0, 1 + alpha * w, 0))


def uneven_factors(rng, n_items, rank, regularisation=1.0):
    """Correlated factors whose lengths follow a power law, like trained ones."""
    factors = (rng.normal(size=(n_items, rank)) + 1) / np.sqrt(1 + np.arange(n_items))[:, None]
    return whiten(factors.astype(np.float32), regularisation).factors


@settings(derandomize=True, deadline=None, max_examples=250)
@given(
    rank=st.sampled_from([1, 7, 16, 50, 64]),
    length=st.integers(0, 80) | st.integers(0, 10_000),
    unseen=st.sampled_from([1, 2000]),
    kind=st.sampled_from(sorted(WEIGHTS)),
    alpha=st.sampled_from([0.01, 3.0, 40.0, 1000.0]),
    regularisation=st.sampled_from([1e-3, 1.0, 1e3]),
    seed=st.integers(0, 999),
)
@example(rank=512, length=700, unseen=2000, kind="mixed", alpha=3.0, regularisation=1.0, seed=0)
@example(rank=64, length=10_000, unseen=2000, kind="ones", alpha=3.0, regularisation=1.0, seed=0)
def test_solve_equals_a_float64_ridge_solve(rank, length, unseen, kind, alpha, regularisation, seed):
    rng = np.random.default_rng(seed)
    factors = uneven_factors(rng, length + unseen, rank, regularisation)
    columns = rng.permutation(len(factors))[:length].astype(np.int32)
    weights = WEIGHTS[kind](rng, length).astype(np.float32)
    [vector] = ridge.solve(SparseRows(np.array([0, length]), columns, weights), alpha, factors)
    expected = plain_solve(columns, weights, alpha, factors)
    assert np.linalg.norm(vector - expected) <= 1e-4 * np.linalg.norm(expected)


def test_ordinary_rows_converge_without_the_float64_path():
    rng = np.random.default_rng(0)
    factors = uneven_factors(rng, 3000, 64)
    lengths = [0, 1, 5, 64, 500, 3000]
    columns = np.concatenate([rng.permutation(3000)[:n] for n in lengths]).astype(np.int32)
    rows = SparseRows(np.cumsum([0, *lengths]), columns, WEIGHTS["mixed"](rng, len(columns)).astype(np.float32))
    assert not ridge.improve(rows, 3.0, factors, np.zeros((len(lengths), 64), np.float32), steps=20).any()


@pytest.mark.parametrize("weight", [1.0, 1e7])
def test_unknown_columns_are_ignored(weight):
    factors = uneven_factors(np.random.default_rng(0), 10, 16)
    rows = SparseRows(
        np.array([0, 2, 7]), np.array([3, 4, 10, 3, -1, 4, 2**31 - 1], np.int32), np.full(7, weight, np.float32)
    )
    known, mixed = ridge.solve(rows, 3.0, factors)
    assert known.any()
    np.testing.assert_allclose(mixed, known, rtol=1e-6)


def test_too_few_weights_are_refused():
    rows = SparseRows(np.array([0, 2]), np.array([0, 1], np.int32), np.ones(1, np.float32))
    with pytest.raises(ValueError, match="one weight for each"):
        ridge.solve(rows, 3.0, np.zeros((2, 16), np.float32))
