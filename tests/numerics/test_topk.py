import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_stream.numerics.topk import select_k, top_k, top_k_rows

SHAPES = {
    "smooth": lambda rng, n: rng.normal(size=n),
    "negative": lambda rng, n: -rng.lognormal(0, 10, n),
    "few values": lambda rng, n: rng.integers(-2, 3, n),
    "equal": lambda rng, n: np.ones(n),
    "both zeros": lambda rng, n: rng.choice([0.0, -0.0], n),
    "rising": lambda rng, n: np.arange(n),
    "one strong group": lambda rng, n: rng.random(n) + 9 * (np.arange(n) % 64 == 0),
    "extremes": lambda rng, n: rng.choice([np.inf, np.nan, 3.4028235e38, -3.4028235e38, 1e-45, -1e-45], n),
}


def plain_top_k(scores, k, order):
    ranked = np.lexsort((order, -scores))
    return ranked[scores[ranked] > -np.inf][:k]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(
    n=st.integers(0, 200) | st.integers(0, 5000),
    k=st.integers(0, 120) | st.integers(0, 6000),
    shape=st.sampled_from(sorted(SHAPES)),
    hidden=st.sampled_from([0, 0.3, 0.99, 1]),
    seed=st.integers(0, 999),
)
def test_top_k_equals_a_full_sort(n, k, shape, hidden, seed):
    rng = np.random.default_rng(seed)
    scores = SHAPES[shape](rng, n).astype(np.float32)
    order = rng.permutation(n).astype(np.int32)
    scores[rng.random(n) < hidden] = -np.inf
    expected = plain_top_k(scores, k, order).tolist()
    assert top_k(scores, k, order).tolist() == expected
    assert sorted(select_k(scores, k, order).tolist()) == sorted(expected)


def test_a_million_ties_go_to_the_smallest_orders():
    order = np.arange(1_000_000, dtype=np.int32)[::-1].copy()
    assert order[top_k(np.zeros(len(order), np.float32), 10_000, order)].tolist() == list(range(10_000))


def test_short_lists_are_filled():
    scores = np.array([[1, 3, 2], [-np.inf, 5, -np.inf]], np.float32)
    items, best, lengths = top_k_rows(scores, 2, np.arange(3, dtype=np.int32))
    assert items.tolist() == [[1, 2], [1, -1]]
    assert best.tolist() == [[3, 2], [5, -np.inf]]
    assert lengths.tolist() == [2, 1]


def test_scores_need_not_be_contiguous():
    scores = np.arange(600, dtype=np.float32).reshape(300, 2)
    assert top_k(scores[:, 0], 2, np.arange(300, dtype=np.int32)).tolist() == [299, 298]


def test_a_short_order_is_refused():
    with pytest.raises(ValueError, match="order for every score"):
        top_k(np.zeros(3, np.float32), 1, np.arange(2, dtype=np.int32))
