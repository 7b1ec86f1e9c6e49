import numpy as np
import pytest

from recsys_stream.evaluation.groups import USER_GROUPS, grouped
from recsys_stream.evaluation.metrics import list_scores, means, rating_scores
from recsys_stream.evaluation.splits import replay_of
from recsys_stream.schema.event import Event, Kind
from recsys_stream.schema.table import EventTable


def test_list_measures_match_a_calculation_by_hand():
    pairs = [(user, item) for user in "pq" for item in "abcd"] + [("r", "a"), ("r", "e")]
    run = replay_of(EventTable.of([Event(*pair, Kind.VIEW, 0, time) for time, pair in enumerate(pairs)]), None)
    a, b, c, e = (run.events.item_ids.index(item) for item in "abce")
    scores = list_scores(run, np.array([[e, b, a], [b, c, -1]]))
    assert scores.ndcg.value == pytest.approx((1 / np.log2(4) + 0) / 2)
    assert scores.hit_rate.value == 1 / 2
    assert scores.precision.value == pytest.approx((2 / 3 + 0) / 2)
    assert scores.recall.value == (2 / 2 + 0) / 2
    assert scores.coverage == 4 / 5
    assert scores.novelty == pytest.approx(np.mean(np.log2([3 / 1, 3 / 2, 3 / 3, 3 / 2, 3 / 2])))


def test_rating_measures_match_a_calculation_by_hand():
    scores = rating_scores(np.array([0, 1]), np.array([1.0, -7.0]))
    assert (scores.rmse.value, scores.mae.value) == (5, 4)


def test_an_interval_is_as_wide_as_the_number_of_users_says_however_many_rows_they_have():
    values = np.random.default_rng(0).normal(size=400)
    users = np.arange(400)
    [estimate] = means(users.repeat(25), values.repeat(25))
    assert estimate.low < estimate.value < estimate.high
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 / 400**0.5, rel=0.15)


def test_groups_split_at_their_bounds_and_empty_ones_are_left_out():
    groups = grouped(USER_GROUPS, np.array([1, 19, 20]), {"model": np.array([1.0, 7.0, 9.0])}, power=0.5)
    assert [(g.name, g.history, g.count, g.figures["model"]) for g in groups] == [
        ("light", "1-19", 2, 2),
        ("heavy", "20+", 1, 3),
    ]
