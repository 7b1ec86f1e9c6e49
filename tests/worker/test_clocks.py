"""No sender's clock outranks a later event or defeats an erasure. The tests set the log's clock themselves."""

import asyncio
import json
import random
import time

import pytest

from recsys_stream.jobs.dead_letters import replay_dead_letters
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.jobs.on_demand import Period, import_events, undo_now
from recsys_stream.jobs.recovery.restore import restore
from recsys_stream.jobs.recovery.save import save
from recsys_stream.schema.arguments import events_from
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable
from recsys_stream.state.dating import MAX_NOTES
from recsys_stream.state.history import Histories, item_ids_of, merge
from recsys_stream.storage.log.log import RATINGS, Chunk, Record
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.offsets import claim_offsets
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.users import register_users, write_histories
from tests.jobs.test_undo import agree, between_arrivals

HOUR = 3600
DAY = 24 * HOUR
ERASE = {"user": "u", "type": "erase"}


def rate(item, rating, timestamp=None, user="u"):
    return {"user": user, "item": item, "rating": rating, "timestamp": timestamp}


def profile(country, timestamp=None):
    return {"user": "u", "type": "profile", "attributes": {"country": country}, "timestamp": timestamp}


def log(rig, at, events, partition=0, **record):
    """Apply events that the log took in the one millisecond `at`, in seconds."""
    name = f"{RATINGS}/{partition}"
    start = claim_offsets(rig.store, {name: 0})[name]
    values = [json.dumps(event).encode() for event in events]
    records = [Record(offset, int(at * 1000), value, **record) for offset, value in enumerate(values, start)]
    rig.worker.handle([Chunk(RATINGS, partition, name, start, start + len(records), records)])


def held(rig, user="u"):
    """The rating that stands for each item, and the country if there is one."""
    cache = StateCache(rig.store)
    data = cache.read([user]).histories.interactions(len(cache.items))
    ratings = {cache.items.ids[item]: rating for item, rating in zip(data.items, data.ratings.tolist(), strict=True)}
    return ratings | json.loads(data.attributes.get(0, "{}"))


@pytest.fixture
def start():
    """Two days ago, so that a test can let the stated times pass."""
    return int(time.time()) - 2 * DAY


@pytest.mark.parametrize("erasure_is_dated", [None, 0.5, 2 * DAY])
@pytest.mark.parametrize(("partition", "order"), [(0, 1), (1, 1), (1, -1)])
def test_an_erasure_removes_what_was_dated_ahead(rig, start, erasure_is_dated, partition, order):
    ahead = [rate("a", 5, start + 120), profile("DE", start + 120)]
    erase = ERASE | {"timestamp": erasure_is_dated and start + erasure_is_dated}
    for at, events, place in [(start + 1, ahead, 0), (start + 2, [erase], partition)][::order]:
        log(rig, at, events, place)
    assert held(rig) == {}
    for at in (start + 60, start + 180):
        log(rig, at, ahead)
        assert not rig.store.redis.exists(rig.store.keys.history + "u")
    log(rig, start + 200, [rate("b", 3, start + 199)])
    log(rig, start + 201, [erase] if erasure_is_dated else [])
    assert held(rig) == {"b": 3}


@pytest.mark.parametrize("before", [997, 2500])
@pytest.mark.parametrize("size", [700, 5000])
def test_order_in_a_partition_breaks_ties_at_every_offset(rig, start, before, size):
    views = [{"user": "u", "item": n % 50} for n in range(before + 3)]
    events = [*views, ERASE, rate("a", 5), rate("a", 2)]
    for first in range(0, len(events), size):
        log(rig, start, events[first : first + size])
    log(rig, start + 0.0015, [rate("a", 1)])
    assert rig.state()["histories"] == {"u": [(start * 10**6 + max(999 + len(events), 1999), "a", 1, 0)]}


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([rate("a", 1), profile("FR")], {"a": 1, "country": "FR"}),
        ([{"user": "u", "item": "a", "type": "retract"}], {"country": "DE"}),
        ([ERASE, rate("b", 2)], {"b": 2}),
    ],
)
def test_what_arrives_later_outranks_an_event_dated_ahead_and_its_copies(rig, start, later, expected, timed):
    ahead = [rate("a", 5, start + 23 * HOUR), profile("DE", start + 23 * HOUR)]
    log(rig, start, ahead)
    for at, event in enumerate(later, start + 1):
        log(rig, at + 0.1, [event | {"timestamp": at if timed else None}])
    assert held(rig) == expected
    state = rig.state()
    for at in (start + HOUR, start + 24 * HOUR):
        log(rig, at, ahead)
        assert (held(rig), rig.state()) == (expected, state)


def test_first_arrivals_survive_a_restore(rig, start):
    ahead = [rate("a", 5, start + HOUR), rate("a", 5, start + HOUR, "gone")]
    log(rig, start, [*ahead, rate("a", 1), ERASE | {"user": "gone"}, *[rate("b", 5)] * 1500])
    save(rig.system, rig.store)
    restore(rig.system, rig.store)
    log(rig, start, [rate("b", 2)])
    log(rig, start + 2 * HOUR, ahead)
    assert (held(rig), held(rig, "gone")) == ({"a": 1, "b": 2}, {})


def test_notes_are_bounded_and_only_an_erased_users_outlast_a_week(rig, start):
    keys = rig.store.keys
    start = start - 7 * DAY
    flood = [rate(n % 5, 5, start + 60 + n, "fast") for n in range(MAX_NOTES + 50)]
    log(rig, start, [*flood, rate("a", 5, start + 60), ERASE, rate("a", 5, start, "right"), rate("a", 5, None, "none")])
    sizes = {marker: len(notes) for marker, notes in rig.store.redis.hgetall(keys.first_arrivals).items()}
    assert sizes == {keys.marker("fast"): 20 * MAX_NOTES, keys.marker("u"): 20}
    save(rig.system, rig.store)
    assert rig.store.redis.hkeys(keys.first_arrivals) == [keys.marker("u")]


@pytest.mark.parametrize("seed", range(4))
def test_batching_and_copies_do_not_matter_whatever_the_clocks(rig, start, seed):
    rng = random.Random(seed)
    events = []
    for n in range(60):
        kind = rng.choice(["rating"] * 6 + ["view", "retract", "retract", "profile", "erase"])
        fields = {"rating": rate(rng.choice("abc"), rng.randint(1, 5)), "profile": profile(str(n))}
        timestamp = rng.choice([None, start - n, start + n, start + HOUR - n])
        events.append(fields.get(kind, {"item": rng.choice("abc")}) | {"type": kind, "timestamp": timestamp})
    log(rig, start, [event | {"user": "whole"} for event in events], 0)
    for first in range(0, len(events), 7):
        log(rig, start, [event | {"user": "u"} for event in events[first : first + 7]], 1)
    copies = [event | {"user": "u"} for event in events if event["timestamp"]]
    for at in (start + 30, start + DAY):
        log(rig, at, rng.sample(copies, len(copies)), 1)
    histories = rig.state()["histories"]
    assert (histories.get("u"), held(rig)) == (histories.get("whole"), held(rig, "whole"))


def store_as_stated(rig, events):
    """As format 1 did."""
    table = EventTable.of(events_from(events, None))
    cache = StateCache(rig.store)
    cache.number(item_ids_of(table))
    users = cache.read(table.user_ids)
    commit = Commit(rig.store)
    if all(write_histories(commit, users, merge(Histories.empty(1), table, cache.items))):
        register_users(commit, users.ids, 0)
    commit.send(cache.position)


@pytest.mark.parametrize(
    ("erased", "later", "expected"),
    [
        (False, [rate("a", 1), profile("FR")], {"old": 4, "a": 1, "country": "FR"}),
        (False, [ERASE], {}),
        (True, [rate("b", 2)], {"b": 2}),
    ],
)
def test_times_that_format_1_stored_ahead_yield_to_new_events(rig, erased, later, expected):
    now = int(time.time())
    stored = [rate("old", 4, now - 60), rate("a", 5, now + 23 * HOUR), profile("DE", now + 23 * HOUR)]
    store_as_stated(rig, stored + [ERASE | {"timestamp": now + 23 * HOUR}] * erased)
    rig.feed(later)
    assert held(rig) == expected
    rig.feed(stored)
    assert held(rig) == expected


def test_an_imported_row_dated_ahead_yields_to_later_events_and_to_their_copies(rig):
    now = time.time()
    rows = EventTable.of(events_from([rate("a", 2, now + 2 * HOUR), rate("a", 5, now + HOUR)], None))
    load_events(rig.store, rows)
    assert held(rig) == {"a": 2}
    rig.feed([rate("a", 1)])
    load_events(rig.store, rows)
    assert held(rig) == {"a": 1}


def test_a_replayed_dead_letter_keeps_its_place_in_the_order_of_arrival(rig, start):
    rig.configure(scale=Scale(1, 5))
    log(rig, start, [rate("a", 9, start + HOUR), rate("a", 1), rate("b", 1), rate("b", 9)])
    rig.configure(scale=Scale(1, 10))
    with rig.http():
        assert asyncio.run(replay_dead_letters(rig.system)) == (2, 0)
    assert held(rig) == {"a": 1, "b": 9}


@pytest.mark.parametrize("skew", [2 * DAY, -2 * DAY])
def test_the_clock_of_the_apis_host_decides_nothing(rig, monkeypatch, skew):
    now = time.time()
    real = time.time_ns
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=[rate("a", 5, now), rate("b", 5, now + 120)])
        monkeypatch.setattr(time, "time_ns", lambda: real() + skew * 10**9)
        assert http.post("/v1/events?wait=true", json=[rate("a", 1), rate("c", 3, now)]).status_code == 200
        assert http.post("/v1/events", json=rate("d", 1, now + 2 * DAY)).status_code == 422
        assert held(rig) == {"a": 1, "b": 5, "c": 3}
        http.post("/v1/events", json=[rate("e", 5, now + 120), profile("DE", now + 120)])
        assert http.delete("/v1/users?user=u&wait=true").status_code == 200
        assert held(rig) == {}
        http.post("/v1/events?wait=true", json=rate("f", 2))
    assert held(rig) == {"f": 2}


def test_an_undo_leaves_the_other_events_as_they_were_dated(rig):
    now = time.time()
    ahead = [rate("a", 5, now + HOUR), rate("a", 5, now + HOUR, "gone")]
    with rig.http() as http:
        import_events(rig.system, EventTable.of(events_from([rate("c", 5, now + HOUR)], None)), train=False)
        burst = [*[rate("b", 5)] * 1500, rate("b", 2), ERASE | {"user": "gone"}, rate("new", 3, None, "gone")]
        http.post("/v1/events?wait=true", json=[*ahead, rate("a", 1), rate("c", 1), *burst])
        state = rig.state()
        start = between_arrivals()
        http.post("/v1/events?wait=true", json=rate("wrong", 1))
        assert undo_now(rig.system, Period(start, between_arrivals()), agree)
        assert rig.state() == state
        http.post("/v1/events?wait=true", json=ahead)
    assert (held(rig), held(rig, "gone")) == ({"a": 1, "b": 2, "c": 1}, {"new": 3})
