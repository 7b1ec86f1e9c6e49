"""The classic methods, against textbook examples and dense calculations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import InputError, ModelError
from recsys_stream.methods import Method
from recsys_stream.params.methods import METHODS, search_space

_ = np.nan
EXACT = {"shrinkage": 0, "similarity": "pearson", "prediction": "weighted"}
# The textbook example has a row for each of six items, and a column for each of twelve users.
TEXTBOOK = np.array(
    [
        [1, _, 3, _, _, 5, _, _, 5, _, 4, _],
        [_, _, 5, 4, _, _, 4, _, _, 2, 1, 3],
        [2, 4, _, 1, 2, _, 3, _, 4, 3, 5, _],
        [_, 2, 4, _, 5, _, _, 4, _, _, 2, _],
        [_, _, 4, 3, 4, 2, _, _, _, _, 2, 5],
        [1, _, 3, _, 3, _, _, 2, _, _, 4, _],
    ]
).T
MATRICES = st.lists(st.lists(st.sampled_from([_, 1, 2, 3, 4, 5]), min_size=5, max_size=5), min_size=1, max_size=8)


def events(matrix):
    """Rows are users and columns are items, both numbered from 1."""
    cells = np.ndenumerate(np.array(matrix, float))
    return [{"user": u + 1, "item": i + 1, "rating": r, "timestamp": 0} for (u, i), r in cells if not np.isnan(r)]


@pytest.fixture(scope="module")
def synthetic():
    table = power_law_events(12_000, 300, 150)
    hidden = np.arange(len(table)) % 5 == 4
    return table.take(~hidden), pd.DataFrame(table.take(hidden))


def test_worked_als_step_gives_55_over_42():
    ratings = events([[5, _, 7], [_, 2, _], [7, 1, 4], [4, _, _], [_, 3, 6]])
    als = Method("als", factors=1, regularisation=1, centred=False, iterations=0)
    als.fit(ratings, initial_factors={1: [4], 2: [1], 3: [5]})
    assert als.user_factors(1) == pytest.approx([55 / 42])
    assert als.predict([1], [1]) == pytest.approx([110 / 21])


@pytest.mark.parametrize(("strength", "prediction"), [(0, 4.2), (1, 3.5)])
def test_worked_rank_one_user_is_12_over_5_plus_lambda(strength, prediction):
    als = Method("als", factors=1, regularisation=strength, centred=False, iterations=0)
    als.fit(events([[2, 5, _], [_, _, 3]]), initial_factors={1: [1], 2: [2], 3: [1.75]})
    assert als.user_factors(1) == pytest.approx([12 / (5 + strength)])
    assert als.predict([1], [3]) == pytest.approx([prediction])


def test_worked_item_item_example():
    knn = Method("item-knn", neighbours=2, **EXACT).fit(events(TEXTBOOK))
    assert [knn.similarity(1, item) for item in (3, 4, 5, 6)] == pytest.approx([0.84, -1, -0.87, 1], abs=0.005)
    assert knn.predict([5], [1]) == pytest.approx([2.54], abs=0.005)
    assert [(neighbour.id, neighbour.rating) for neighbour in knn.neighbours(5, 1)] == [("6", 3), ("3", 2)]


def test_worked_user_user_example():
    knn = Method("user-knn", neighbours=2, min_support=3, **EXACT).fit(events(TEXTBOOK))
    assert [knn.similarity(5, user) for user in (3, 11)] == pytest.approx([0.87, -0.95], abs=0.005)
    assert knn.predict([5], [1]) == pytest.approx([3])
    assert [neighbour.id for neighbour in knn.neighbours(5, 1)] == ["3"]


def test_worked_pearson_correlation_uses_only_co_raters():
    first = [1, _, _, 5, 5, 3, _, _, _, 4, 2, _, _, _, _, 4, _, 5, 4, 1, _]
    second = [_, _, 4, 2, 5, _, _, 1, 2, 5, _, _, 2, _, _, 3, _, _, _, 5, 4]
    knn = Method("item-knn", **EXACT).fit(events(np.transpose([first, second])))
    assert knn.similarity(1, 2) == pytest.approx(-0.43, abs=0.005)


def test_mean_normalisation_predicts_each_items_mean_for_a_new_user():
    descent = Method("gradient-descent", regularisation=0.5).fit(events(TEXTBOOK))
    assert descent.predict(["new"] * 6, range(1, 7)) == pytest.approx(np.nanmean(TEXTBOOK, axis=0))


def least_squares_baseline():
    users, items = np.nonzero(~np.isnan(TEXTBOOK))
    design = np.column_stack([np.ones(len(users)), np.eye(12)[users], np.eye(6)[items]])
    weights = np.linalg.solve(
        design.T @ design + np.diag([0] + [15] * 12 + [10] * 6), design.T @ TEXTBOOK[users, items]
    )
    return weights[0] + weights[1:13, None] + weights[13:]


def test_the_baseline_converges_to_the_joint_least_squares_solution():
    users, items = np.indices(TEXTBOOK.shape).reshape(2, -1) + 1
    baseline = Method("baseline", tolerance=0).fit(events(TEXTBOOK))
    assert baseline.predict(users, items) == pytest.approx(least_squares_baseline().ravel(), abs=1e-5)


def dense_similarity(rows, baseline, kind, a, b):
    both = ~np.isnan(rows[a] + rows[b])
    bases = {"adjusted-cosine": np.nanmean(rows, axis=0), "bias-corrected": baseline}
    x, y = (rows - bases.get(kind, 0))[[a, b]][:, both]
    if both.sum() < 2:
        return 0
    if kind == "pearson":
        x = x - x.mean()
        y = y - y.mean()
    value = x @ y / (np.linalg.norm(x) * np.linalg.norm(y) or 1)
    if kind == "jaccard":
        value = both.sum() / (~np.isnan(rows[[a, b]])).any(axis=0).sum()
    return value * (both.sum() - 1) / (both.sum() - 1 + 3)


@pytest.mark.parametrize("side", ["item", "user"])
@pytest.mark.parametrize(
    ("similarity", "prediction", "negatives"),
    [
        ("pearson", "mean-corrected", "absolute"),
        ("cosine", "weighted", "drop"),
        ("adjusted-cosine", "mean-corrected", "drop"),
        ("bias-corrected", "bias-corrected", "absolute"),
        ("jaccard", "mean", "drop"),
    ],
)
def test_knn_equals_a_dense_calculation(side, similarity, prediction, negatives):
    choices = {"similarity": similarity, "prediction": prediction, "negatives": negatives}
    knn = Method(f"{side}-knn", shrinkage=3, tolerance=0, **choices).fit(events(TEXTBOOK))
    rows = TEXTBOOK
    baseline = least_squares_baseline()
    if side == "item":
        rows = rows.T
        baseline = baseline.T
    bases = {"mean-corrected": np.nanmean(rows, axis=1, keepdims=True), "bias-corrected": baseline}
    base = np.broadcast_to(bases.get(prediction, np.nanmean(rows)), rows.shape)
    for a, column in np.argwhere(np.isnan(rows)):
        others = np.flatnonzero(~np.isnan(rows[:, column]))
        weights = np.round([dense_similarity(rows, baseline, similarity, a, b) for b in others], 9)
        weights = weights.clip(0) if negatives == "drop" else weights
        weights = np.sign(weights) if prediction == "mean" else weights
        expected = base[a, column] + weights @ (rows - base)[others, column] / (np.abs(weights).sum() or 1)
        pair = ([column + 1], [a + 1]) if side == "item" else ([a + 1], [column + 1])
        assert knn.predict(*pair) == pytest.approx([np.clip(expected, 0, 5)], abs=1e-4)


@pytest.mark.parametrize("matrix", [TEXTBOOK, TEXTBOOK.T])
def test_knn_compares_along_the_short_side(matrix):
    assert Method("knn", **EXACT).fit(events(matrix)).similarity(1, 3) == pytest.approx(0.84, abs=0.005)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(MATRICES, st.sampled_from(["als", "biased-als", "gradient-descent"]), st.integers(1, 6), st.floats(0.01, 10))
def test_the_objective_never_rises(matrix, name, factors, strength):
    method = Method(name, factors=factors, regularisation=strength, iterations=15, tolerance=0)
    assert np.all(np.diff(method.fit(events([[3, 4, _, _, _], *matrix])).objective) < 1e-4)


def test_als_reports_the_objective_of_its_factors():
    als = Method("als", factors=2, regularisation=1, centred=False, iterations=300, tolerance=1e-7).fit(
        events(TEXTBOOK)
    )
    p = np.array([als.user_factors(u + 1) for u in range(12)])
    q = np.array([als.item_factors(i + 1) for i in range(6)])
    cost = np.nansum((TEXTBOOK - p @ q.T) ** 2) + np.sum(p**2) + np.sum(q**2)
    assert als.objective[-1] == pytest.approx(cost / 2, rel=1e-4)


@pytest.mark.parametrize("name", ["baseline", "als", "biased-als", "gradient-descent", "svd", "svd++", "timesvd++"])
def test_iterations_stop_on_convergence(synthetic, name):
    objective = Method(name, iterations=500, tolerance=1e-3).fit(synthetic[0]).objective
    assert 1 < len(objective) < 500
    assert objective[-1] < objective[0]


@pytest.mark.parametrize("name", [name for name in METHODS if name != "global-mean"])
def test_every_method_beats_the_global_mean_and_lists_unseen_items(synthetic, name):
    train, test = synthetic
    method = Method(name).fit(train)
    assert np.std(method.predict(test.user, test.item, test.time / 1e6) - test.rating) < 0.95 * test.rating.std()
    listed = method.recommend(test.user[0], k=1000)
    seen = {e.item for e in train if e.user == test.user[0]}
    assert sorted(match.item for match in listed) == sorted(set(train.item_ids) - seen)
    assert np.all(np.diff([match.score for match in listed]) <= 0)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_fits_one_rating_and_answers_for_strangers(name):
    method = Method(name).fit(events([[4]]))
    assert method.predict([1, "new", "new"], ["new", 1, "new"], [0, 0, 0]) == pytest.approx(4, abs=0.1)
    assert [match.item for match in method.recommend("new")] == ["1"]
    assert method.predict([], [], []).tolist() == method.recommend(1) == []


@pytest.mark.parametrize("name", METHODS)
def test_the_ends_of_every_search_range_are_valid_settings(name):
    for end in (0, -1):
        chosen = {key: values[end] for key, values in search_space(name).items()}
        assert {key: getattr(Method(name, **chosen).params, key) for key in chosen} == chosen


@pytest.mark.parametrize("metric", ["cosine", "distance"])
def test_twins_are_each_others_nearest(metric):
    twins = np.block([[TEXTBOOK, TEXTBOOK[:, [0]]], [TEXTBOOK[[2]], TEXTBOOK[[2]][:, [0]]]])
    als = Method("biased-als", factors=3, regularisation=0.5).fit(events(twins))
    assert als.similar_items(1, k=1, metric=metric) == [("7", pytest.approx(float(metric == "cosine"), abs=1e-4))]
    assert als.similar_users(3, k=1, metric=metric)[0].id == "13"


def test_item_knn_lists_from_a_file_with_no_ratings(tmp_path):
    rows = ["user,item", "a,tea", "a,cup", "b,tea", "b,cup", "c,tea", "d,jam", "e,jam", "f,jam"]
    path = tmp_path / "orders.csv"
    path.write_text("\n".join(rows))
    knn = Method("item-knn").fit(path)
    assert [match.item for match in knn.recommend("c")] == ["cup", "jam"]
    with pytest.raises(ModelError, match="no ratings"):
        knn.predict(["c"], ["cup"])
    with pytest.raises(InputError, match="needs ratings"):
        Method("svd").fit(path)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Method("magic"), "choose one of global-mean"),
        (lambda: Method("svd", neighbours=3), "it takes factors"),
        (lambda: Method("item-knn", neighbours=0), "neighbours"),
        (lambda: Method("svd").predict([1], [1]), "call fit first"),
        (lambda: Method("svd", learning_rate=1).fit(events(TEXTBOOK * 100)), "diverged"),
        (lambda: Method("als").fit(events(TEXTBOOK), initial_factors={1: [1]}), "24 finite numbers"),
        (lambda: Method("baseline").fit(events(TEXTBOOK), initial_factors={1: [1]}), "no initial factors"),
        (lambda: Method("baseline").fit(events(TEXTBOOK)).predict([1, 2], [1]), "equally long"),
        (lambda: Method("baseline").fit(events(TEXTBOOK)).similar_items(1), "has no factors"),
        (lambda: Method("knn").fit(events(TEXTBOOK)).similarity(1, "new"), "not in the fitted events"),
    ],
)
def test_a_mistake_gets_a_clear_message(mistake, message):
    with pytest.raises((InputError, ModelError), match=message):
        mistake()
