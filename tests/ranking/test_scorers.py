"""What every registered scorer must do. A new value of `rank_by` is tested here with no change to this file."""

import sys
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from recsys_stream.model.model import Model
from recsys_stream.params import Params, RankBy
from recsys_stream.ranking import scorers
from recsys_stream.ranking.scorers.protocol import ScoreSplit
from recsys_stream.ranking.scorers.single_stage import SingleStageScorer
from tests.ranking.clusters import System, clustered

EVENTS = clustered(ratings=(2, 4, 5))


@pytest.fixture(scope="module", params=get_args(RankBy))
def system(request):
    """A system that was trained for one scorer, after live events that bring a new item."""
    system = System(EVENTS, Params(rank_by=request.param))
    for user in range(30):
        system.send(f"fan{user}", "fresh", rating=5)
    system.items.extend(["never-touched"])
    return system


def whole_list(system, user):
    lists = system.ranker.top(system.history(user), len(system.items))
    return lists.items[0, : lists.lengths[0]], lists.scores[0, : lists.lengths[0]]


@pytest.mark.parametrize("user", ["u0000", "fan0", "stranger"])
def test_a_list_has_every_unseen_item_that_has_events_in_the_order_of_its_scores(system, user):
    history = system.history(user)
    items, scores = whole_list(system, user)
    assert sorted(items) == sorted(set(range(len(system.items) - 1)) - set(history.items))
    assert (np.diff(scores) <= 0).all()
    np.testing.assert_array_equal(system.ranker.scores(history, items), scores)


@pytest.mark.parametrize("user", ["u0000", "stranger"])
def test_the_terms_of_an_explanation_account_for_the_score(system, user):
    items, _ = whole_list(system, user)
    explanation = system.ranker.explain(system.history(user), items[:20])
    np.testing.assert_allclose(explanation.parts["remainder"], 0, atol=2e-3)


def test_a_user_with_no_history_gets_what_is_trending(system):
    assert system.top("stranger", 1) == ["fresh"]


def test_ratings_are_predicted_for_known_new_and_unknown_items(system):
    items = system.items.number(["a01", "fresh", "no-such-item"])
    ratings = system.ranker.predict(system.history("u0000"), np.zeros(3, np.int32), items, times=None, scale=None)
    assert ((ratings > 0) & (ratings < 7)).all()


@pytest.mark.parametrize("rank_by", get_args(RankBy))
def test_an_untrained_model_is_served_by_the_blend(rank_by):
    assert scorers.scorer_for(Model.untrained(Params(rank_by=rank_by))) is scorers.scorer_named("blend")


class NewestFirst(SingleStageScorer):
    """The smallest possible scorer: an item's score is its number."""

    def score_items(self, users):
        return np.tile(np.arange(len(self.state.items), dtype=np.float32), (users.data.n_users, 1))

    def split_scores(self, user, items):
        return ScoreSplit(rows=np.zeros((len(items), len(user.data))), parts={"novelty": items.astype(np.float64)})


def test_two_methods_in_one_module_make_a_scorer_that_trains_lists_and_explains(monkeypatch):
    monkeypatch.setitem(sys.modules, f"{scorers.__name__}.newest_first", SimpleNamespace(SCORER=NewestFirst))
    system = System(EVENTS, Params(rank_by="newest-first"))
    system.send("ann", "fresh", rating=5)
    assert system.top("u0000", 1) == ["fresh"]
    assert "fresh" not in system.top("ann")
    explanation = system.ranker.explain(system.history("u0000"), system.items.number(["fresh"]))
    assert explanation.parts["novelty"] == explanation.scores
