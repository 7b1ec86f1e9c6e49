from dataclasses import replace

import pytest

from recsys_stream import Recommender
from recsys_stream.schema.query import Query
from recsys_stream.schema.slots import Slot
from recsys_stream.serving.reader import Reader
from recsys_stream.storage.redis import merges
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.dead_letters import newest_dead_letters
from tests.harness import Rig, ids

START = 1_700_000_000
VISITORS = [f"anon-{n}" for n in range(4)]


def bought(user, items, second):
    return [{"user": user, "item": item, "type": "purchase", "timestamp": START + second} for item in items]


def merging(visitor, account, second):
    return {"type": "merge", "user": account, "from": visitor, "timestamp": START + second}


@pytest.fixture(params=[1, 3])
def rig(request, system):
    return Rig(replace(system, redis=f"{system.redis}?shards={request.param}"))


def history(rig, user):
    return [entry.item for entry in Reader(rig.system).history(user).events]


def crowd():
    return [event for n in range(40) for event in bought(f"u{n}", [f"i{(n + m * m) % 15}" for m in range(4)], n)]


def test_an_account_gets_its_visitors_events_from_any_partition_and_keeps_them_through_a_rebuild(rig):
    first = [merging(visitor, "ann", 50) for visitor in VISITORS] + bought("ann", ["i0"], 45) + crowd()
    late = [event for n, visitor in enumerate(VISITORS) for event in bought(visitor, [f"i{n + 1}", "i9"], 41 + n)]
    rig.feed(first)
    rig.feed(late, partition=1)
    assert history(rig, "ann") == history(rig, VISITORS[0]) == ["i1", "i2", "i3", "i4", "i9", "i0"]
    assert rig.state()["counts"]["i9"][0] == sum(event["item"] == "i9" for event in crowd()) + 1

    twin = Recommender()
    twin.update(first)
    twin.update(late)
    reader = Reader(rig.system)
    assert ids(rig.read("ann", 5)) == [entry.item for entry in twin.recommend("ann", 5)]
    served = [entry.item for entry in reader.together(["i1", "i9"], Query(5)).items]
    assert served == [entry.item for entry in twin.together(["i1", "i9"], 5)]

    rig.retrain()
    twin.fit(first + late)
    assert ids(rig.read("ann", 5)) == [entry.item for entry in twin.recommend("ann", 5)]
    served = [entry.item for entry in reader.together(["i1", "i9"], Query(5)).items]
    assert served == [entry.item for entry in twin.together(["i1", "i9"], 5)]
    before = rig.state()
    rig.wipe()
    assert Rig(rig.system).state() == before
    assert history(rig, "ann") == ["i1", "i2", "i3", "i4", "i9", "i0"]


def test_an_account_and_its_visitors_have_one_list_even_where_it_explores(system):
    rig = Rig(system, slots={"default": Slot(explore=0.5)})
    rare = [event for n in range(30) for event in bought(f"other{n}", [f"rare{n}"], n)]
    events = crowd() + rare + bought("ann", ["i0"], 45) + [merging(visitor, "ann", 50) for visitor in VISITORS]
    rig.feed(events)
    twin = Recommender(slots={"default": {"explore": 0.5}})
    twin.update(events)
    expected = [entry.item for entry in twin.recommend("ann", 20)]
    reader = Reader(system)
    for user in ["ann", *VISITORS]:
        assert ids(rig.read(user, 20)) == expected
        assert [entry.item for entry in twin.recommend(user, 20)] == expected
        assert [entry.item for entry in reader.ranked([user], Query(20))[0].items] == expected


def test_a_cycle_is_a_dead_letter(rig):
    rig.feed([merging("anon", "ann", 1), *bought("anon", ["tea"], 2)])
    rig.feed([merging("ann", "anon", 3)])
    ((_, letter),) = newest_dead_letters(rig.store, 10)
    assert "cycle" in letter.reason
    assert history(rig, "ann") == ["tea"]


def test_erasing_an_account_erases_its_visitors(rig):
    rig.feed([event for visitor in VISITORS for event in (merging(visitor, "ann", 5), *bought(visitor, ["tea"], 1))])
    rig.feed([{"type": "erase", "user": "ann"}])
    rig.feed(bought(VISITORS[0], ["jam"], 2))
    assert rig.state() == {"histories": {}, "counts": {}}


def test_visitors_are_erased_even_if_their_shards_missed_the_erasure_of_the_account(system, monkeypatch):
    rig = Rig(replace(system, redis=f"{system.redis}?shards=3"))
    rig.feed([event for visitor in VISITORS for event in (merging(visitor, "ann", 5), *bought(visitor, ["tea"], 1))])
    others = [shard for shard in rig.store.shards if shard is not rig.store.shard_of("ann")]
    chunk = rig.chunk([{"type": "erase", "user": "ann"}])
    send = Commit.send

    def die_after_one_shard(commit, *arguments):
        commit.skip([shard.number for shard in others])
        send(commit, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(Commit, "send", die_after_one_shard)
        rig.worker.handle([chunk])
    restarted = Rig(rig.system)
    restarted.worker.handle([chunk])
    assert restarted.state()["histories"]
    monkeypatch.setattr(merges, "WAIT_SECONDS", 0)
    restarted.settle()
    assert restarted.state()["histories"] == {}
