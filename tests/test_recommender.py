"""`Recommender`, the in-process Python interface."""

import doctest
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from recsys_stream import Recommender, recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.errors import InputError
from tests.harness import messages

FRAME = pd.DataFrame(messages(power_law_events(2000, 80, 120, seed=6)))
USER = FRAME.user[0]
ITEM = FRAME.item[0]


@pytest.fixture
def fitted():
    return Recommender().fit(FRAME)


def test_the_docstring_example_runs():
    assert doctest.testmod(recommender) == (0, 2)


def test_equal_events_give_equal_results_in_any_order_and_form(fitted, tmp_path):
    FRAME.sample(frac=1, random_state=0).to_csv(tmp_path / "ratings.csv", index=False)
    for source in (tmp_path / "ratings.csv", FRAME[::-1].to_dict("records")):
        assert Recommender().fit(source).recommend(USER, 50) == fitted.recommend(USER, 50)


def test_it_works_from_a_single_event():
    rec = Recommender().fit(pd.DataFrame({"user": ["u"], "item": ["a"], "rating": [4]}))
    assert (rec.recommend("u"), [r.item for r in rec.recommend("v")]) == ([], ["a"])
    assert rec.predict(["u", "v"], ["a", "b"]) == pytest.approx([4, 4], abs=0.1)


def test_a_list_holds_unseen_items_best_first(fitted):
    listed = fitted.recommend(USER, 1000)
    assert {r.item for r in listed} == set(FRAME.item) - set(FRAME.item[FRAME.user == USER])
    assert [r.score for r in listed] == sorted((r.score for r in listed), reverse=True)


def test_predictions_stay_within_the_scale(fitted):
    fitted.update([{"user": "fan", "item": item, "rating": 5} for item in set(FRAME.item)])
    ratings = fitted.predict(["fan"] * len(FRAME), FRAME.item, FRAME.timestamp)
    assert ratings.max() == 5
    assert ratings.min() > 4


def test_events_may_hold_numpy_numbers_and_dates(fitted):
    times = datetime(2026, 1, 1, tzinfo=UTC), pd.Timestamp("2026-01-01"), np.datetime64("2026-01-01"), 1767225600
    fitted.update(
        [
            {"user": np.int64(n), "item": ITEM, "rating": np.float32(5), "timestamp": t}
            for n, t in enumerate(times, 9000)
        ]
    )
    assert len({tuple(fitted.recommend(str(n))) for n in range(9000, 9004)}) == 1
    assert fitted.recommend(9000) != fitted.recommend("stranger")


@pytest.mark.parametrize(
    "bad", [{"rating": float("nan")}, {"rating": 50}, {"rating": True}, {"timestamp": "2099-01-01"}]
)
def test_one_bad_event_is_named_and_none_is_applied(fitted, bad):
    event = {"user": "new", "item": ITEM, "rating": 5}
    before = fitted.recommend("new")
    with pytest.raises(InputError, match="event 1: "):
        fitted.update([event, event | bad])
    assert fitted.recommend("new") == before


def test_an_erased_user_is_a_stranger_again(fitted):
    fitted.update([{"type": "erase", "user": USER}, FRAME.iloc[0].to_dict()])
    assert fitted.recommend(USER) == fitted.recommend("stranger")


def test_a_list_right_after_an_update_equals_one_from_the_stored_history():
    rec = Recommender().fit([{"user": user, "item": item} for user in "uvw" for item in ("a", "b", user)])
    rec.update([{"user": "u", "item": "v"}, {"user": "u", "item": "a", "type": "retract"}])
    at_once = rec.recommend("u")
    assert {entry.item for entry in at_once} == {"a", "w"}
    assert rec.recommend_many(["u", "w"])[0] == at_once
    rec.fit([{"user": "u", "item": "a"}, {"user": "w", "item": "b"}])
    assert [entry.item for entry in rec.recommend("u")] == ["b"]
