from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as changed

from recsys_stream.params import Params
from recsys_stream.params.ranking import RankingParams
from recsys_stream.ranking.fold_in import FoldInSolver, Heads
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.ranking.signals.registry import ROW
from recsys_stream.schema.event import Event, Kind
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics
from tests.ranking.clusters import LATER, System, clustered
from tests.small_model import ITEMS, small_model

USERS = ["u0000", "u0005", "stranger", "mixed", "fan0"]


@pytest.fixture(scope="module")
def system():
    """A learned blend with fewer candidates than items, after live events that bring a new item."""
    system = System(clustered(800, 30, ratings=(1, 3, 4, 5, 5)), Params(ranking=RankingParams(candidates=40)))
    assert system.model.blend_examples
    for user in range(6):
        system.send(f"fan{user}", f"a0{user}", "a11", "fresh", rating=5)
    system.send("mixed", "a01", "b01", rating=5)
    system.send("mixed", "c01", rating=1)
    system.send("mixed", "a02", kind=Kind.VIEW)
    system.items.extend(["never-touched"])
    return system


@pytest.fixture(scope="module", params=["blend", "taste", "rating"])
def ranker(request, system):
    model = replace(system.model, params=changed(system.params, rank_by=request.param))
    return Ranker(model, system.statistics, system.items)


def listed(ranker, data, k=1000, allowed=None):
    items, scores, lengths = ranker.top(data, k, allowed)
    return items[0, : lengths[0]], scores[0, : lengths[0]]


@pytest.mark.parametrize("user", USERS)
def test_a_long_list_has_every_unseen_item_once_with_falling_scores(system, ranker, user):
    data = system.history(user)
    items, scores = listed(ranker, data)
    assert sorted(items) == sorted(set(range(len(system.items) - 1)) - set(data.items))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) <= 0).all()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from(USERS), st.integers(1, 130), st.sampled_from([0, 0.1, 0.7, 1]), st.integers(0, 9))
def test_neither_k_nor_a_filter_changes_the_order(system, ranker, user, k, share, seed):
    data = system.history(user)
    allowed = np.random.default_rng(seed).random(len(system.items)) < share
    items, scores = listed(ranker, data)
    found, found_scores = listed(ranker, data, k, allowed)
    np.testing.assert_array_equal(found, items[allowed[items]][:k])
    np.testing.assert_array_equal(found_scores, scores[allowed[items]][:k])


def test_a_list_does_not_depend_on_the_batch(system, ranker):
    users = [*USERS, *(f"u{n:04}" for n in range(40))]
    together = ranker.top(system.history(*users), 50)
    for row, user in enumerate(users):
        np.testing.assert_allclose(together.scores[row], listed(ranker, system.history(user), 50)[1], atol=1e-4)


@pytest.mark.parametrize("user", USERS)
def test_scores_of_a_callers_items_are_those_of_the_list(system, ranker, user):
    data = system.history(user)
    items, scores = listed(ranker, data)
    np.testing.assert_array_equal(ranker.scores(data, items[::-1]), scores[::-1])
    assert np.isfinite(ranker.scores(data, data.items)).all()
    assert np.isneginf(ranker.scores(data, system.items.number(["never-touched", "no-such-item"]))).all()


@pytest.mark.parametrize("user", USERS)
def test_an_explanation_adds_up_to_the_listed_score(system, ranker, user):
    data = system.history(user)
    items, scores = listed(ranker, data)
    found = ranker.explain(data, items)
    np.testing.assert_array_equal(found.scores, scores)
    np.testing.assert_allclose(found.rows.sum(axis=1) + sum(found.parts.values()), scores, atol=1e-9)


@pytest.mark.parametrize("rank_by", ["blend", "taste", "rating"])
def test_a_linear_score_leaves_no_remainder(system, rank_by):
    linear = replace(system.model.blend, output=0 * system.model.blend.output)
    model = replace(system.model, blend=linear, params=changed(system.params, rank_by=rank_by))
    ranker = Ranker(model, system.statistics, system.items)
    data = system.history("mixed")
    items = listed(ranker, data, 40 if rank_by == "blend" else 1000)[0]
    np.testing.assert_allclose(ranker.explain(data, items).parts["remainder"], 0, atol=2e-3)


def test_an_explanation_credits_the_liked_item_of_the_same_cluster(system):
    data = system.history("mixed")
    rows = system.ranker.explain(data, system.items.number(["a20", "b20"])).rows
    assert [system.items.ids[item][0] for item in data.items[rows.argmax(axis=1)]] == ["a", "b"]


def test_a_ranker_that_followed_the_statistics_equals_a_fresh_one(system):
    data = system.history(*USERS)
    before = system.ranker.top(data, 60)
    changes = system.changes([Event(f"u000{n}", "fresh", Kind.LIKE, 0, 2 * LATER) for n in range(1, 5)])
    undo = system.statistics.apply(changes, len(system.items))
    fresh = Ranker(system.model, Statistics.from_arrays(system.statistics.arrays()), system.items).top(data, 60)
    np.testing.assert_allclose(system.ranker.top(data, 60).scores, fresh.scores, atol=1e-5)
    assert not np.allclose(fresh.scores, before.scores, atol=1e-5)
    system.statistics.revert(undo)
    np.testing.assert_allclose(system.ranker.top(data, 60).scores, before.scores, atol=1e-5)


def test_the_bias_signal_is_the_live_item_bias(system):
    scorer = BlendScorer(ScoringState(system.model, system.statistics, system.items))
    items = np.arange(len(system.items), dtype=np.int32)
    signals = scorer.candidates(scorer.fold_in(system.history("stranger")), items[None]).signals
    live = scorer.state.live_biases()
    drift = abs(live.mean - system.model.rating.mean)
    np.testing.assert_allclose(signals[0, ROW.item_bias] * system.model.rating.spread, live.items, atol=drift + 1e-5)


def test_an_item_index_behind_the_model_is_refused(system):
    with pytest.raises(ValueError, match="item index is behind"):
        Ranker(system.model, Statistics.empty(), ItemIndex(["a00"])).top(system.history("stranger"), 5)


@pytest.mark.parametrize(
    ("ratings", "vector", "expected"),
    [
        ({"A": 5}, [1, 0], {"C": 5, "E": 4, "B": 3, "D": 3}),
        ({"A": 5, "B": 1}, [1, -1], {"C": 5, "E": 3, "D": 1}),
    ],
)
def test_lists_of_the_model_that_can_be_checked_by_hand(ratings, vector, expected):
    system = System([], Params(rank_by="rating"), small_model())
    system.items.extend(ITEMS)
    for item, rating in ratings.items():
        system.send("ann", item, rating=rating)
    np.testing.assert_allclose(
        FoldInSolver(system.model, Heads.RATING).fold_in(system.history("ann")).rating[0, :2], vector, atol=1e-5
    )
    assert system.top("ann", 50) == list(expected)
    np.testing.assert_allclose(listed(system.ranker, system.history("ann"))[1], list(expected.values()), atol=1e-5)
    assert system.top("ann", 2, np.array([item != "C" for item in ITEMS])) == list(expected)[1:3]
