"""A single event and a single list take a shorter way through `Recommender`. It must give what the general way does."""

import random

import msgspec
import numpy as np
import pytest

from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.params import Params
from recsys_stream.ranking.one_list import OneList
from recsys_stream.schema.event import SECOND
from recsys_stream.state.one_event import step_one
from tests.model.sequence.twin import random_network

N_ITEMS = 300
PAST = power_law_events(6000, 150, N_ITEMS, seed=3)
START = int(PAST.times.max()) // SECOND
PARAMS = msgspec.convert({"taste": {"sweeps": 2}, "rating": {"sweeps": 1}, "ranking": {"learn": False}}, Params)
USUAL_TYPES = ["rating", "view", "purchase", "dislike", "cart", "retract", "refund", "remove_from_cart"]


def shop_events():
    """Purchases in daily visits, by users who come back to their items."""
    rng = random.Random(0)
    return [
        {"user": f"u{user}", "item": f"i{(user * 7 + rng.randrange(12)) % N_ITEMS}", "type": "purchase"}
        | {"timestamp": START - 86_400 * rng.randrange(1, 30)}
        for user in range(150)
        for _ in range(30)
    ]


def random_event(rng, time):
    """Mostly a usual event, and now and then one that the shorter way must leave to the general one."""
    user = f"u{rng.randrange(140, 170)}"
    item = f"i{rng.randrange(N_ITEMS)}"
    event = {"user": user, "item": item, "type": rng.choice(USUAL_TYPES), "timestamp": time - rng.randrange(5000)}
    if event["type"] == "rating":
        event["rating"] = rng.randint(1, 5)
    elif event["type"] == "purchase":
        event |= {"order": f"o{rng.randrange(3)}", "value": 9.5}
    unusual = [
        event | {"item": f"new {rng.randrange(3)}"},
        event | {"recommendation": "default:default:"},
        {"user": user, "type": "erase", "timestamp": time},
        {"user": user, "type": "profile", "attributes": {"age": 30}, "timestamp": time},
        {"user": user, "type": "merge", "from": f"u{rng.randrange(100)}", "timestamp": time},
    ]
    return rng.choice(unusual) if rng.random() < 0.04 else event


@pytest.fixture(params=["films", "shop"])
def saved(request, tmp_path):
    """The folder of a recommender with variety and hidden items. Films have a network, and the shop has returns."""
    recommender = Recommender(PARAMS, scale=(1, 5)).fit(PAST if request.param == "films" else shop_events())
    recommender.update_items([{"item": f"i{n}", "hidden": True} for n in range(0, N_ITEMS, 9)])
    model = recommender.model
    assert model.returns.in_later_visits == (request.param == "shop")
    object.__setattr__(model.variety, "amount", 0.1)
    if request.param == "films":
        object.__setattr__(model, "network", random_network(np.arange(5, model.n_items)))
    recommender.save(tmp_path / "saved")
    return tmp_path / "saved"


def count_successes(monkeypatch, target, function):
    results = []

    def counted(*arguments):
        results.append(function(*arguments))
        return results[-1]

    monkeypatch.setattr(target, counted)
    return lambda: sum(result is not None for result in results)


def test_single_calls_give_what_the_general_way_gives(saved, monkeypatch):
    n_events = count_successes(monkeypatch, "recsys_stream.in_memory.step_one", step_one)
    n_lists = count_successes(monkeypatch, "recsys_stream.ranking.one_list.OneList.of", OneList.of)
    single = Recommender.load(saved)
    general = Recommender.load(saved)
    rng = random.Random(1)
    for n in range(300):
        event = random_event(rng, START + 600 * n)
        if n == 280:
            event = {"user": "u1", "item": "i1", "type": "impression", "timestamp": START}
        single.update(event)
        general.update(iter([event]))
        k = rng.choice([1, 10, 30, 100])
        assert single.recommend(event["user"], k) == general.recommend_many([event["user"]], k)[0]
    assert 150 < n_events() < 295
    assert 150 < n_lists() < 280
    assert single.together(["i3", "i4"]) == general.together(["i3", "i4"])
    users = [f"u{n}" for n in range(170)]
    assert single.recommend_many(users) == general.recommend_many(users)
    assert single.similar_users("u150") == general.similar_users("u150")


def test_an_event_that_is_dated_ahead_keeps_its_first_arrival_when_it_comes_alone():
    recommender = Recommender(PARAMS).fit([{"user": "ann", "item": item} for item in ("tea", "jam")])
    ahead = {"user": "bob", "item": "tea", "timestamp": recommender._system.store.next_arrival / SECOND + 3600}
    recommender.update(ahead)
    recommender.update({"user": "bob", "item": "tea", "type": "retract"})
    recommender.update(ahead)
    assert {entry.item for entry in recommender.recommend("bob")} == {"tea", "jam"}
