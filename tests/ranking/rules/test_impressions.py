"""Sinking, exploration, and the counts of impressions that they rest on."""

import time

import numpy as np
import pytest

from benchmarks.exploration import World, simulate
from recsys_stream import Recommender
from recsys_stream.state.statistics.live import Statistics
from tests.ranking.rules.outlet import DAY, SHOP


@pytest.fixture
def unshown(recommender):
    """The shop before any impression."""
    fresh = Recommender.of(recommender.model, recommender._system.items.ids)
    fresh.update([event for event in SHOP.events if event["type"] != "impression"])
    fresh.update_items(SHOP.updates)
    return fresh


def listed(recommender, user="u1", k=60, **page):
    return [entry.item for entry in recommender.recommend(user, k, **page)]


def shown(user, items, seconds_ago=(0,)):
    times = [time.time() - seconds for seconds in seconds_ago]
    return [{"user": user, "item": item, "type": "impression", "timestamp": at} for item in items for at in times]


def explored(recommender, user):
    return [
        entry.item for entry in recommender.explain(user, recommender.recommend(user, 100)) if "explore" in entry.parts
    ]


def test_an_item_that_was_often_ignored_sinks_for_that_user_only(unshown):
    unshown.set_slots({"default": {"variety": 0, "explore": 0}})
    before = listed(unshown)
    others = listed(unshown, "u6")
    unshown.update(shown("u1", before[:1], [DAY, 2 * DAY]))
    assert listed(unshown) == before
    unshown.update(shown("u1", before[:1], np.arange(3, 9) * DAY))
    assert before[0] not in listed(unshown, k=20)
    assert listed(unshown, k=20) == before[1:21]
    assert listed(unshown, "u6") == others

    # Taking the item wipes the slate, and so does time.
    unshown.update([{"user": "u1", "item": before[0], "type": "click", "timestamp": time.time() - 3600}])
    unshown.update(shown("u1", before[1:2], np.arange(40, 50) * DAY))
    entries = unshown.explain("u1", unshown.recommend("u1", 300, seen="allow"), seen="allow")
    assert not any("impressions" in entry.parts for entry in entries)


@pytest.mark.parametrize("slot", [{}, {"explore": 0.3}], ids=["by default", "as set"])
def test_impressions_count_only_from_the_next_visit(unshown, slot):
    unshown.set_slots({"default": slot})
    # The first user's are the system's first, and the visit is hours long.
    for user in "u1", "u2":
        whole = listed(unshown, user)
        pages = []
        for offset in range(0, 60, 20):
            page = listed(unshown, user, 20, offset=offset)
            unshown.update(shown(user, page, np.arange(8) * 1500))
            pages += page
        assert pages == whole


def test_lists_explore_only_where_impressions_arrive(unshown):
    assert explored(unshown, "u1") == []
    unshown.update(shown("u2", ["i000"]))
    assert len(explored(unshown, "u1")) == 5
    assert explored(unshown, "u1") != explored(unshown, "u6")


def test_exploration_stops_at_enough_impressions_and_not_within_a_visit(unshown):
    unshown.set_slots({"default": {"filter": 'item == "i279" or price < 50', "explore": 1}})
    unshown.update([event for n in range(49) for event in shown(f"visitor {n}", ["i279"])])
    before = listed(unshown, k=100)
    assert "i279" in explored(unshown, "u1")
    assert "i279" in explored(unshown, "u2")
    unshown.update(shown("u1", ["i279"]))
    assert listed(unshown, k=100) == before
    assert "i279" not in explored(unshown, "u2")


def test_the_counts_of_impressions_follow_the_histories(unshown):
    rng = np.random.default_rng(0)
    users = [f"u{n}" for n in range(6)]
    statistics = unshown._system.ranker.statistics
    for _ in range(20):
        user = str(rng.choice(users))
        unshown.update(shown(user, rng.choice(list(SHOP.entries)[:40], rng.integers(1, 40)), [0, 0]))
        if rng.random() < 0.2:
            unshown.update([{"user": user, "type": "erase"}])
        anew = Statistics.of(unshown._system.interactions_of(users), unshown._system.items)
        assert np.array_equal(statistics.shown, anew.shown)
        assert statistics.n_shown == anew.shown.sum()
    assert statistics.n_shown
    assert np.array_equal(Statistics.from_arrays(statistics.arrays()).shown, statistics.shown)


def test_simulated_users_find_good_new_items_and_stop_seeing_bad_ones():
    world = World(n_users=240, n_old_items=480, n_days=10, arrival_days=(1,), retrain_days=())
    exploring = simulate(world, 0, {})
    without = simulate(world, 0, {"explore": 0})
    assert exploring.good_reach > 0.5 > 0.2 > without.good_reach
    assert exploring.bad_places[-1] < 0.1 * exploring.bad_places.max()
    assert exploring.click_rate >= without.click_rate
