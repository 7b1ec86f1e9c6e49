"""Several shards on one Redis: they end as one shard does, whatever happens between their transactions."""

import json
import random
from contextlib import contextmanager
from dataclasses import replace

import pytest
import redis

from recsys_stream.errors import InputError, ServiceError, StorageError
from recsys_stream.jobs.imports import bulk_load
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.recovery.save import is_behind, save
from recsys_stream.schema.event import decode_event
from recsys_stream.schema.table import EventTable
from recsys_stream.storage.log.log import RATINGS, Chunk, Record
from recsys_stream.storage.redis import snapshots
from recsys_stream.storage.redis.commit import Commit, OutOfStepError
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.numbering import read_item_ids
from recsys_stream.storage.redis.offsets import claim_offsets, stored_offsets
from recsys_stream.storage.redis.outcomes import read_day_cells, read_user_cells
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.worker.worker import Worker
from tests.harness import Rig, plain_state
from tests.shards import dump_shard, events_of_every_type, put_shard_back, with_shards

LOGGED = 1_700_000_000_000


@pytest.fixture
def rig(system):
    return Rig(with_shards(system, 3))


def ratings(count, seed=0, items=range(30)):
    rng = random.Random(seed)
    return [
        {"user": f"u{rng.randrange(20)}", "item": f"i{rng.choice(items)}", "rating": rng.randint(1, 5), "timestamp": n}
        for n in range(1 + 1000 * seed, 1 + 1000 * seed + count)
    ]


def consume(rig, worker, records, size, partition=0):
    """Read a partition from its stored offset to the end of `records`, as a driver does."""
    name = f"{RATINGS}/{partition}"
    values = [json.dumps(record).encode() if isinstance(record, dict) else record for record in records]
    for start in range(claim_offsets(rig.store, {name: 0})[name], len(records), size):
        page = [Record(n, LOGGED, value) for n, value in enumerate(values[start : start + size], start)]
        worker.handle([Chunk(RATINGS, partition, name, start, start + len(page), page)])


def assert_exactly_once(rig, events, dead_letters=0):
    assert rig.state() == plain_state(events)
    counts = rig.store.counts()
    assert (counts["events"], counts.get("dead_letters", 0)) == (len(events), dead_letters)
    own = rig.worker._handler._cache
    own.read()
    assert dict(zip(own.items.ids, own.statistics.counts.tolist(), strict=True)).items() >= {
        (item, count) for item, (count, _) in plain_state(events)["counts"].items()
    }


@contextmanager
def dying_after_writing(written):
    """The next commit of a batch reaches only the shards with these numbers, and then its connection is lost."""
    send = Commit.send

    def partly(commit, *arguments):
        if not any(b"offsets" in str(command).encode() for command in commit._commands):
            return send(commit, *arguments)
        commit.skip({*commit._skipped, *({0, 1, 2} - written)})
        send(commit, *arguments)
        raise redis.ConnectionError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Commit, "send", partly)
        with pytest.raises(redis.ConnectionError):
            yield


@pytest.mark.parametrize("seed", range(6))
def test_crashes_between_the_shards_transactions_lose_and_repeat_nothing(rig, seed):
    rng = random.Random(seed)
    events = ratings(120, seed)
    records = [*events[:50], b"broken", *events[50:]]
    for _ in range(12):
        with dying_after_writing(set(rng.sample(range(3), rng.randint(1, 2)))):
            consume(rig, rig.worker, records, rng.randint(1, 40))
    consume(rig, rig.worker, records, 25)
    assert_exactly_once(rig, events, dead_letters=1)


@pytest.mark.parametrize("seed", range(4))
def test_crashes_leave_merged_users_and_their_outcomes_as_on_one_shard(rig, system, seed):
    rng = random.Random(seed)
    records = [event for event in events_of_every_type(150, seed) if event["type"] != "erase"]
    for n in range(15):
        merge = {"type": "merge", "user": f"u{n % 5}", "from": f"u{10 + n}", "timestamp": 1 + n}
        records.insert(rng.randrange(len(records)), merge)
    records = [event for event in records if event["type"] != "merge" or event["timestamp"] < 100]
    for _ in range(20):
        with dying_after_writing(set(rng.sample(range(3), rng.randint(1, 2)))):
            consume(rig, rig.worker, records, rng.randint(1, 15))
    consume(rig, rig.worker, records, 25)
    one = Rig(replace(system, namespace=f"{system.namespace}one", data_dir=system.data_dir / "one"))
    consume(one, one.worker, records, 200)
    assert read_day_cells(rig.store).tolist() == read_day_cells(one.store).tolist() != []
    assert sorted(read_user_cells(rig.store).tolist()) == sorted(read_user_cells(one.store).tolist())
    # The statistics count an account and its visitors as one user, and are exact again from the next snapshot.
    save(rig.system, rig.store)
    assert rig.state() == one.state()


@pytest.mark.parametrize("lost", [[0], [1], [0, 2]])
def test_a_shard_that_goes_back_is_noticed_while_idle_and_catches_up(rig, lost):
    events = ratings(60)
    consume(rig, rig.worker, events, 20)
    earlier = {number: dump_shard(rig.store.shards[number]) for number in lost}
    events += ratings(60, seed=1, items=range(60))
    consume(rig, rig.worker, events, 20)
    rig.worker.check({"ratings/0": 120})
    for number, dump in earlier.items():
        put_shard_back(rig.store.shards[number], dump)

    with pytest.raises(OutOfStepError):
        rig.worker.check({"ratings/0": 120})
    # A new worker numbers other items first, and must not give them the numbers that the other shards still use.
    others = ratings(30, seed=2, items=range(100, 130))
    consume(rig, Worker(rig.system), others, 30, partition=1)
    consume(rig, rig.worker, events, 45)
    assert_exactly_once(rig, events + others)


@pytest.mark.parametrize("intruders", [["x"], ["i4", "x", "y", "z", "i3"]])
def test_numbers_that_home_lost_and_gave_again_go_back_to_their_first_items(rig, intruders):
    events = ratings(20, items=range(3))
    rig.feed(events)
    stale = StateCache(rig.store)
    stale.read()
    earlier = dump_shard(rig.store)
    more = ratings(20, seed=1, items=range(3, 6))
    consume(rig, rig.worker, more, 20, partition=1)
    numbered = read_item_ids(rig.store)
    put_shard_back(rig.store, earlier)
    stale.number(intruders)
    assert stale.items.ids[:6] == numbered
    assert [read_item_ids(shard) for shard in rig.store.shards] == [stale.items.ids] * 3
    assert sorted(stale.items.numbers) == sorted({*numbered, *intruders})
    consume(rig, rig.worker, more, 20, partition=1)
    assert_exactly_once(rig, events + more)


def test_a_snapshot_waits_until_the_shards_are_level(rig, monkeypatch):
    events = ratings(60)
    with dying_after_writing({0, 1}):
        consume(rig, rig.worker, events, 60)
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "_LEVEL_SECONDS", 0.05)
        with pytest.raises(ServiceError, match="a shard is behind"):
            save(rig.system, rig.store)
    # While the snapshot has the workers paused, they still bring the shards level.
    with monkeypatch.context() as patch:
        patch.setattr(snapshots.time, "sleep", lambda _: consume(rig, rig.worker, events, 60))
        snapshot = save(rig.system, rig.store).snapshot
    assert (snapshot.offsets, snapshot.counts["events"]) == ({"ratings/0": 60}, 60)
    rig.wipe()
    prepare(rig.system, rig.store)
    assert_exactly_once(rig, events)


def test_a_shard_that_goes_back_past_the_last_snapshot_is_restored(rig):
    events = ratings(90)
    consume(rig, rig.worker, events[:30], 30)
    earlier = dump_shard(rig.store.shards[1])
    consume(rig, rig.worker, events[:60], 30)
    save(rig.system, rig.store)
    put_shard_back(rig.store.shards[1], earlier)
    with pytest.raises(StorageError, match="rebuild"):
        rig.worker.keep_up()
    prepare(rig.system, rig.store)
    assert stored_offsets(rig.store) == {"ratings/0": 60}
    consume(rig, rig.worker, events, 30)
    assert_exactly_once(rig, events)


def test_an_import_that_a_shard_loses_is_not_lost_in_silence(rig, monkeypatch):
    events = ratings(100)
    table = EventTable.of([decode_event(json.dumps(event).encode(), LOGGED * 1000, None) for event in events])
    shard = rig.store.shards[1]
    earlier = dump_shard(shard)
    losses = [earlier]
    monkeypatch.setattr(bulk_load, "_USERS_PER_COMMIT", 10)
    bulk_load.load_events(rig.store, table, lambda *_: losses and put_shard_back(shard, losses.pop()))
    save(rig.system, rig.store)
    assert_exactly_once(rig, events)

    earlier = dump_shard(shard)
    bulk_load.load_events(rig.store, table)
    assert not is_behind(rig.system, rig.store)
    put_shard_back(shard, earlier)
    assert is_behind(rig.system, rig.store)


def test_another_process_gets_the_workers_trends_from_the_shards_journals(rig):
    for seed in range(4):
        rig.feed(ratings(40, seed, items=range(10 * seed + 10)))
    own = rig.worker._handler._cache
    fresh = StateCache(rig.store)
    own.read()
    fresh.read()
    assert fresh.statistics.arrays()["totals"].tolist() == own.statistics.arrays()["totals"].tolist()


def test_a_read_on_the_wrong_shard_is_an_error_and_no_trending_list(rig):
    users = ["u1", "é" * 40, "a{b}", "\U0001f600"]
    rig.feed([{"user": user, "item": "a"} for user in users[:2]])
    function = rig.store.keys.recommend_function
    for user in users:
        own = rig.store.shard_of(user)
        assert json.loads(own.redis.fcall_ro(function, 1, own.keys.prefix, user, 5))["user"] == user
        others = [[shard.keys.prefix] for shard in rig.store.shards if shard is not own]
        for keys in [*others, [], [f"{rig.store.namespace}:{{7}}"]]:
            with pytest.raises(redis.ResponseError, match="WRONGSHARD"):
                own.redis.fcall_ro(function, len(keys), *keys, user, 5)


@pytest.mark.parametrize(("stored", "given"), [(3, 1), (3, 2), (1, 3)])
def test_a_url_with_another_number_of_shards_is_refused(system, stored, given):
    Rig(with_shards(system, stored))
    with pytest.raises(StorageError, match=rf"End the URL with \?shards={stored}"):
        Rig(with_shards(system, given))


@pytest.mark.parametrize("text", ["0", "-1", "x", "", "257", "3.0"])
def test_a_bad_number_of_shards_is_named(system, text):
    with pytest.raises(InputError, match="from 1 to 256"):
        Store.connect(with_shards(system, text).redis)
