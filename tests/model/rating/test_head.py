import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_stream.model.rating import RatingHead

A, B, C, D, E = range(5)
BY_HAND = RatingHead.plain([[1, 0], [0, 1], [2, 0], [0, 2], [1, 1]], regularisation=1, mean=3)
# Items from 150 on are unknown to the head.
PAIRS = st.dictionaries(st.integers(0, 160), st.none() | st.floats(0.5, 5, width=32), max_size=60).map(dict.items)


def numpy_fold_in(head, pairs):
    rank = head.rank
    rated = [(item, rating) for item, rating in pairs if rating is not None]
    known = [item for item, _ in rated if item < len(head.item_biases)]
    embedding = head.item_places[known].sum(axis=0, dtype=np.float64)
    embedding = embedding / np.sqrt(np.mean(embedding**2)) if known else embedding
    prior = np.append(embedding, [np.log1p(len(rated)), 1]) @ head.user_prior
    variances = np.append(head.item_variances[known].sum(axis=0), 0)
    system = head.penalty + np.diag(variances).astype(np.float64)
    right = head.penalty @ prior
    right[rank - 1] -= head.spread * variances[rank - 1]
    for item, rating in rated:
        x = np.append(head.item_factors[item] if item in known else np.zeros(rank), 1)
        system += np.outer(x, x)
        right += x * (rating - head.mean - (head.item_biases[item] if item in known else head.unrated_bias))
    return np.linalg.solve(system, right)


@pytest.mark.parametrize(("pairs", "factors"), [([(A, 5)], [1, 0]), ([(A, 5), (B, 1)], [1, -1]), ([], [0, 0])])
def test_a_head_built_by_hand_gives_the_vectors_worked_by_hand(history, pairs, factors):
    assert BY_HAND.fold_in(history(*pairs))[0] == pytest.approx([*factors, 0], abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(pairs=PAIRS)
def test_fold_in_equals_a_numpy_ridge_solve(head, history, pairs):
    assert head.fold_in(history(*pairs))[0] == pytest.approx(numpy_fold_in(head, pairs), rel=1e-3, abs=3e-4)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(pairs=PAIRS)
def test_contributions_add_up_to_the_personal_term(head, history, pairs):
    data = history(*pairs)
    items = np.array([3, 77, 149], np.int32)
    rows, prior = head.contributions(data, items)
    assert rows.sum(axis=1) + prior == pytest.approx(head.item_factors[items] @ head.fold_in(data)[0, :-1], abs=1e-3)


def test_each_rating_contributes_to_the_items_like_its_own(history):
    rows, prior = BY_HAND.contributions(history((A, 5), (E, None), (B, 1)), np.array([C, D, -1], np.int32))
    assert rows == pytest.approx(np.array([[2, 0, 0], [0, 0, -2], [0, 0, 0]]))
    assert not prior.any()


def test_a_vector_does_not_depend_on_the_rest_of_the_batch(head, world):
    assert head.fold_in(world.data.between(7, 8))[0] == pytest.approx(head.fold_in(world.data)[7], abs=1e-5)


def test_ratings_of_unknown_items_inform_the_users_bias(head, history):
    low, high = (head.fold_in(history(*[(1000 + n, rating) for n in range(10)]))[0, -1] for rating in (1, 5))
    assert high - low > 2


def test_no_penalty_and_too_few_ratings_still_fit_those_ratings(history):
    head = RatingHead.plain(np.random.default_rng(0).normal(size=(5, 20)), regularisation=0)
    factors = head.fold_in(history((A, 5), (B, 1)))[0, :-1]
    assert head.item_factors[[A, B]] @ factors == pytest.approx([5, 1], abs=1e-2)
