"""Events dated ahead, through `Recommender`. The items that a user is recommended show what their history lacks."""

import time

import pandas as pd
import pytest

from recsys_stream import Recommender

HOUR = 3600
OTHERS = [{"user": "other", "item": item, "timestamp": 1} for item in "abc"]
ERASE = {"user": "u", "type": "erase"}
RETRACT = {"user": "u", "item": "a", "type": "retract"}


def seen(recommender):
    return set("abc") - {listed.item for listed in recommender.recommend("u")}


@pytest.mark.parametrize("given", [list, pd.DataFrame])
@pytest.mark.parametrize("in_fit", [False, True])
@pytest.mark.parametrize(("later", "expected"), [([RETRACT], set()), ([ERASE, {"user": "u", "item": "b"}], {"b"})])
def test_later_events_outrank_one_dated_ahead_and_its_copies(monkeypatch, given, in_fit, later, expected):
    ahead = [{"user": "u", "item": "a", "timestamp": int(time.time()) + 23 * HOUR}]
    recommender = Recommender().fit(given(OTHERS + ahead * in_fit))
    if not in_fit:
        recommender.update(given(ahead))
    assert seen(recommender) == {"a"}
    recommender.update(later)
    assert seen(recommender) == expected
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + 24 * HOUR * 10**9)
    recommender.update(given(ahead))
    assert seen(recommender) == expected


def test_an_erasure_removes_what_precedes_it_in_the_same_call():
    recommender = Recommender().fit(OTHERS)
    recommender.update([{"user": "u", "item": "a", "timestamp": time.time() + 120}, ERASE, {"user": "u", "item": "b"}])
    assert seen(recommender) == {"b"}


def test_a_clock_that_is_set_back_does_not_defeat_an_erasure(monkeypatch):
    recommender = Recommender().fit([*OTHERS, {"user": "u", "item": "a"}])
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() - HOUR * 10**9)
    recommender.update(ERASE)
    assert seen(recommender) == set()


def test_purchases_outlast_a_flood_of_views():
    recommender = Recommender().fit([*OTHERS, {"user": "u", "item": "a", "type": "purchase", "timestamp": 1}])
    recommender.update([{"user": "u", "item": n, "type": "view"} for n in range(10_000)])
    assert "a" not in {listed.item for listed in recommender.recommend("u")}
