"""Snapshots, restores and erasure."""

import asyncio
import json
import shutil

import pytest

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import StorageError
from recsys_stream.jobs.dead_letters import replay_dead_letters
from recsys_stream.jobs.on_demand import erase_now, rebuild_now, roll_back_now
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.recovery.save import save
from recsys_stream.schema.scale import Scale
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.log.log import ITEMS
from recsys_stream.storage.redis.config import MissingStateError, read_config
from recsys_stream.storage.redis.dead_letters import newest_dead_letters
from recsys_stream.worker.worker import Worker
from tests.harness import eventually, ids, messages, plain_state

EVENTS = messages(power_law_events(3000, 1200, 100, seed=4))
SECRET = "forget me"


def restart(rig):
    prepare(rig.system, rig.store)
    rig.worker = Worker(rig.system)
    rig.settle()


def traces_of(rig, user):
    """The keys and files that hold this id."""
    redis = rig.store.redis
    readers = {b"string": redis.get, b"hash": redis.hgetall, b"stream": redis.xrange, b"set": redis.smembers}
    readers |= {b"zset": lambda key: redis.zrange(key, 0, -1), b"list": lambda key: redis.lrange(key, 0, -1)}
    keys = redis.scan_iter(f"{rig.system.namespace}:*", 10_000)
    files = [path for path in rig.system.data_dir.rglob("*") if path.is_file()]
    found = [key for key in keys if user in f"{key}{readers[redis.type(key)](key)}"]
    return found + [path for path in files if user.encode() in path.read_bytes()]


def test_a_snapshot_is_of_one_instant_though_workers_write_during_it(rig):
    rig.feed(EVENTS[:2000])
    later = [EVENTS[first : first + 200] for first in range(2000, 3000, 200)]
    saved = save(rig.system, rig.store, lambda *_: later and rig.feed(later.pop(0)))
    assert len(later) < 3
    assert (saved.n_events, saved.snapshot.offsets) == (2000, {"ratings/0": 2000})
    assert rig.state() == plain_state(EVENTS[: 3000 - 200 * len(later)])


def test_a_worker_outlives_a_restore_that_ends_just_after_its_read_but_not_a_state_that_stays_missing(rig):
    rig.feed(EVENTS[:200])
    rig.retrain()
    worker = rig.worker
    for _ in range(2):
        rig.wipe()
        with worker.retry_transient():
            try:
                worker.keep_up()
            finally:
                restart(rig)
        assert worker.waiting
        worker.keep_up()
        worker.report(partitions=1, lag=0)
        assert not worker.waiting
    rig.wipe()
    with worker.retry_transient():
        worker.keep_up()
    with pytest.raises(MissingStateError), worker.retry_transient():
        worker.keep_up()


def test_an_empty_redis_is_restored_from_the_snapshot_and_the_log_after_it(rig):
    rig.feed(EVENTS[:2000])
    hidden = ids(rig.read("stranger"))[0]
    rig.feed([{"item": hidden, "hidden": True, "title": "Gone"}], topic=ITEMS)
    [outcome] = rig.retrain()
    tail = rig.chunk(EVENTS[2000:])
    rig.worker.handle([tail])
    rig.wipe()
    with pytest.raises(MissingStateError):
        rig.worker.keep_up()
    restart(rig)
    rig.worker.handle([tail])
    assert rig.state() == plain_state(EVENTS)
    assert rig.store.counts()["events"] == len(EVENTS)
    assert read_config(rig.store).scale == Scale(0, 5)
    assert {rig.read(event["user"])["model"] for event in EVENTS[::50]} == {outcome.model}
    assert hidden not in ids(rig.read("stranger"))


def test_a_redis_older_than_the_snapshot_never_overwrites_it(rig):
    rig.feed(EVENTS)
    rig.retrain()
    rig.configure(snapshot=0)
    for step in (lambda: save(rig.system, rig.store), lambda: rig.worker.check({})):
        with pytest.raises(StorageError, match="older data"):
            step()
    assert len(SnapshotStore(rig.system.snapshots_dir).load_newest().histories.entries) == len(EVENTS)


def test_rebuild_without_a_snapshot_touches_nothing(rig):
    rig.feed(EVENTS[:10])
    with pytest.raises(StorageError, match="no snapshot"):
        rebuild_now(rig.system, force=True)
    assert rig.state() == plain_state(EVENTS[:10])


def test_the_embedded_log_is_trimmed_only_up_to_the_snapshot(rig):
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=EVENTS[:100])
    log = f"{rig.system.namespace}:ratings"
    rig.store.redis.xadd(log, {"value": json.dumps(EVENTS[100])})
    assert rig.store.redis.xlen(log) == 101
    save(rig.system, rig.store)
    assert [json.loads(fields[b"value"]) for _, fields in rig.store.redis.xrange(log)] == [EVENTS[100]]


def test_an_erased_user_does_not_come_back(rig):
    old = {"user": SECRET, "item": EVENTS[0]["item"], "rating": 5, "timestamp": 1000}
    rig.feed([*EVENTS, old, json.dumps(old).encode()[:-9]])
    rig.retrain()
    with rig.http() as http:
        erase_now(rig.system, SECRET)
        http.post("/v1/events?wait=true", json=old | {"item": "late"})
        assert http.get("/v1/history", params={"user": SECRET}).json()["events"] == []
    assert (rig.state(), rig.read(SECRET)["source"]) == (plain_state(EVENTS), "trending")

    before = rig.system.data_dir.with_suffix(".before")
    shutil.copytree(rig.system.data_dir, before)
    assert traces_of(rig, SECRET)
    rig.retrain()
    assert traces_of(rig, SECRET) == []
    assert newest_dead_letters(rig.store, 1) == []
    with rig.http():
        roll_back_now(rig.system, None, None)
    assert rig.state() == plain_state(EVENTS)

    # Redis and its log are lost, and the newest snapshot is from before the erasure.
    shutil.rmtree(rig.system.data_dir)
    before.rename(rig.system.data_dir)
    rig.wipe()
    restart(rig)
    rig.feed([old])
    assert rig.state() == plain_state(EVENTS)
    rig.feed([{"user": SECRET, "item": "afresh"}])
    assert [entry[1] for entry in rig.state()["histories"][SECRET]] == ["afresh"]


def test_dead_letters_that_became_acceptable_are_replayed_once(rig):
    rig.configure(scale=Scale(1, 5))
    rig.feed([{"user": "u", "item": "a", "rating": 8}, b"broken"])
    rig.configure(scale=Scale(1, 10))
    with rig.http():
        assert [asyncio.run(replay_dead_letters(rig.system)) for _ in range(2)] == [(1, 1), (0, 1)]
    assert rig.state()["counts"] == {"a": (1, 8)}


def test_an_erased_user_leaves_no_bytes_in_the_streams(rig):
    redis = rig.store.redis
    log = f"{rig.system.namespace}:ratings"
    redis.config_set("rdbcompression", "no")
    for record in ({"user": SECRET, "item": "a"}, {"user": SECRET}, {"user": "other"}):
        redis.xadd(log, {"value": json.dumps(record)})
    with rig.http():
        erase_now(rig.system, SECRET)
    for event in EVENTS[:600]:
        redis.xadd(log, {"value": json.dumps(event)})
    streams = log, rig.store.keys.dead_letters
    assert [SECRET.encode() in redis.dump(key) for key in streams] == [True, True]
    save(rig.system, rig.store)
    assert [SECRET.encode() in redis.dump(key) for key in streams] == [False, False]
    assert len(newest_dead_letters(rig.store, 5)) == 1
    with rig.http():
        eventually(lambda: rig.state() == plain_state(EVENTS[:600]))
