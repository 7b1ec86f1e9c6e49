"""A touched item returns only through a ranked list, even with `repeat_purchases`. Every top-up leaves it out."""

import random

import pytest
import redis

from recsys_stream.params.variants import Variant
from recsys_stream.ranking.queries import QueryService
from recsys_stream.ranking.ranked import unpacked
from recsys_stream.schema.query import Query
from recsys_stream.serving.reader import Reader
from recsys_stream.state.statistics.live import Statistics
from tests.harness import Rig, ids
from tests.shards import with_shards

ITEMS = [f"i{n}" for n in range(12)]
REPEATING = (Variant(overrides={"ranking": {"repeat_purchases": True}}),)


def shop(system):
    """Every item is trending, and a stored list has one item."""
    rig = Rig(system, variants=REPEATING, list_length=1)
    rig.settle()
    rig.feed([{"user": f"other{n}", "item": item} for n in range(3) for item in ITEMS])
    return rig


def test_the_redis_function_and_python_top_up_with_the_same_untouched_items(system):
    rig = shop(system)
    draw = random.Random(0)
    users = [f"u{n}" for n in range(40)]
    types = ["purchase", "purchase", "view", "like", "dislike", "retract"]
    # Few distinct times, so that events tie with retractions and arrive out of order.
    events = [
        {"user": user, "item": draw.choice(ITEMS[:8]), "type": draw.choice(types), "timestamp": draw.randint(1, 4)}
        for user in users
        for _ in range(12)
    ]
    rig.feed(events)
    rig.settle()
    reader = Reader(system)
    for user in users:
        touched = {entry.item for entry in reader.history(user).events}
        stored, *topped_up = ids(rig.read(user, 50))
        assert set(topped_up) == set(ITEMS) - touched - {stored}
        with reader.state.current([user]) as histories:
            data = histories.interactions(len(ITEMS))
            ranker = reader.state.active.serving(user).ranker
            # A ranker that knows of no event places nothing, so the whole list is Python's top-up.
            blind = reader.state.active.ranker_of(ranker.model, Statistics.empty())
            blind.statistics.grow(len(ITEMS))
            (padded,) = unpacked(QueryService(ranker, reader.state.cache.catalogue).top(data, Query(50), blind))
        assert {reader.state.cache.items.ids[item] for item in padded.items} == set(ITEMS) - touched


def test_bought_items_return_through_ranked_lists_only(system):
    rig = shop(system)
    rig.feed([{"user": "u", "item": item, "type": "purchase"} for item in ITEMS[:5]])
    rig.settle()
    stored, *topped_up = ids(rig.read("u", 50))
    assert stored in ITEMS[:5]
    assert set(topped_up) == set(ITEMS[5:])
    assert all(f'"{item}"'.encode() in Reader(system).read_continued("u", Query(50)) for item in ITEMS)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_top_up_leaves_out_what_merged_visitors_have_touched(system, shards):
    system = with_shards(system, shards) if shards > 1 else system
    rig = shop(system)
    group = ["ann", "phone", 'a "laptop" with a long id', "first visit"]
    rig.feed([{"user": user, "item": item, "type": "like"} for user, item in zip(group[1:], ITEMS, strict=False)])
    merges = [(group[0], group[1]), (group[0], group[2]), (group[2], group[3])]
    rig.feed([{"user": account, "type": "merge", "from": visitor} for account, visitor in merges])
    rig.feed([{"user": "ann", "type": "profile", "attributes": {"country": "DE"}}])
    rig.settle()
    for user in group:
        reply = rig.read(user, 50)
        if shards == 1:
            assert set(ids(reply)) == set(ITEMS[3:])
        else:
            assert len(ids(reply)) == 1
            assert "the HTTP call goes on" in reply["reason"]
        whole = Reader(system).read(user, Query(50))
        assert [item for item in ITEMS if f'"{item}"'.encode() in whole] == ITEMS[3:]
    with pytest.raises(redis.ResponseError, match="cannot answer seen allow"):
        rig.read("ann", 5, seen="allow")
