"""In a backlog a batch is read before the one ahead of it is written. That must change no result."""

import itertools
import uuid

import pytest
import redis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys_stream.settings import System
from recsys_stream.storage.log.log import ITEMS, MAX_CHUNK
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.worker.handler import Handler
from recsys_stream.worker.worker import Worker
from tests.harness import Rig, ids
from tests.shards import with_shards
from tests.storage.log.on_kafka import OnKafka
from tests.worker.races import assert_each_counted_once, rating_lists

RATINGS = rating_lists(st.integers(0, 12).map(str), "AAABBBCD", max_size=2)


def backlog(rig, events_by_batch):
    """A chunk for each list of events. They follow each other in one partition, and were logged at the same time."""
    whole = rig.chunk([event for events in events_by_batch for event in events])
    cuts = itertools.accumulate(map(len, events_by_batch), initial=0)
    return [
        whole._replace(start=whole.start + first, end=whole.start + end, records=whole.records[first:end])
        for first, end in itertools.pairwise(cuts)
    ]


def apply(rig, chunks):
    rig.worker.apply(map(rig.worker.decode, ([chunk] for chunk in chunks)))


def before_handling(patch, rig, turn, action):
    """Run `action` before the rig's worker handles its batch number `turn`. Returns the counter of its batches."""
    handler = rig.worker._handler
    handle = handler.handle
    turns = itertools.count()

    def interrupted(*arguments):
        if next(turns) == turn:
            action()
        return handle(*arguments)

    patch.setattr(handler, "handle", interrupted)
    return turns


@pytest.fixture
def read_ahead(monkeypatch):
    """The ids of the users who have been read ahead."""
    found = []
    read = Handler.read_ahead

    def noted(*arguments):
        users = read(*arguments)
        found.extend(users.ids if users else [])
        return users

    monkeypatch.setattr(Handler, "read_ahead", noted)
    return found


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(RATINGS, min_size=3, max_size=8), RATINGS, st.integers(0, 8))
def test_a_backlog_beside_another_worker_ends_as_if_taken_in_turn(redis_url, tmp_path, monkeypatch, ours, theirs, turn):
    rig = Rig(System(tmp_path, redis_url, uuid.uuid4().hex))
    other = Worker(rig.system)
    with monkeypatch.context() as patch:
        turns = before_handling(patch, rig, turn, lambda: other.handle([rig.chunk(theirs, partition=9)]))
        apply(rig, backlog(rig, ours))

    sent = [event for events in (*ours, theirs * (next(turns) > turn)) for event in events]
    assert_each_counted_once(rig, sent)


def test_events_of_one_millisecond_keep_their_order_across_batches_that_are_read_ahead(rig, read_ahead):
    rig.feed([{"user": "first", "item": "A"}], partition=1)
    users = "abcdef"

    apply(rig, backlog(rig, [[{"user": user, "item": "A"}] for user in users]))

    histories = rig.state()["histories"]
    times = [histories[user][0][0] for user in users]
    assert read_ahead == list("cdef")
    assert times == list(range(times[0], times[0] + len(users)))


def test_a_visitors_event_late_in_a_backlog_reaches_the_list_of_their_account(rig):
    rig.feed([{"user": "other", "item": item} for item in "ABC"] + [{"type": "merge", "user": "ann", "from": "guest"}])
    events = [("ann", "A"), ("x", "A"), ("y", "A"), ("guest", "B")]

    apply(rig, backlog(rig, [[{"user": user, "item": item}] for user, item in events]))

    assert ids(rig.read("ann")) == ids(rig.read("guest")) == ["C"]


def test_a_change_of_the_catalogue_by_another_worker_reaches_the_rest_of_the_backlog(rig, monkeypatch):
    rig.feed([{"user": "other", "item": item} for item in "ABC"])
    other = Worker(rig.system)
    hiding = rig.chunk([{"item": "B", "hidden": True}], topic=ITEMS)
    before_handling(monkeypatch, rig, 2, lambda: other.handle([hiding]))

    apply(rig, backlog(rig, [[{"user": user, "item": "A"}] for user in "abcdef"]))

    stored = rig.store.redis.get(rig.store.keys.top + "f")
    assert b'"C"' in stored
    assert b'"B"' not in stored


@pytest.mark.parametrize("n_shards", [1, 3])
def test_a_backlog_in_kafka_counts_once_when_a_write_is_cut_off(
    system, kafka_address, monkeypatch, read_ahead, n_shards
):
    shop = OnKafka(with_shards(system, n_shards), kafka_address)
    shop.join()
    shop.send(6 * MAX_CHUNK)
    send = Commit.send
    cuts = []

    def cut_off_once(commit, position, meanwhile=None):
        """The first write after a read ahead reaches only the first shard, and its reply is lost."""
        if cuts or not read_ahead:
            return send(commit, position, meanwhile)
        cuts.append(commit)
        commit.skip(range(1, n_shards))
        send(commit, position, meanwhile)
        raise redis.ConnectionError

    monkeypatch.setattr(Commit, "send", cut_off_once)
    with shop.worker():
        shop.await_all()

    assert len(cuts) == 1
