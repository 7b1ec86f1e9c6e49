"""Storing the drift monitor, which raises an alert when the mix of events changes suddenly (see `state.mix`).

An observation is a few facts about one event, such as whether its user was known. Each commit appends its events'
observations to a Redis list, so that they count exactly once, whichever worker applies them. Off the hot path, any
worker then moves them from the list into the one monitor that all share.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from recsys_stream.schema.arrays import Mask, Records
from recsys_stream.schema.table import EventTable
from recsys_stream.state.mix.monitor import REMEMBERED_EVENTS, Monitor
from recsys_stream.state.mix.observations import OBSERVATION, observe_file, observe_newest
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.redis.commit import Commit, ConflictError
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.user_registry import list_times

_USERS_PER_READ = 10_000


def write_observations(commit: Commit, observations: Records) -> None:
    """Add a batch's observations to its commit."""
    if len(observations):
        commit.add("RPUSH", commit.store.keys.observations, observations.tobytes())


def review_observations(store: Store) -> None:
    """Pass the waiting observations to the monitor. Of workers that do so at once, one succeeds."""
    keys = store.keys
    if not store.redis.exists(keys.observations):
        return
    pipe = store.redis.pipeline()
    pipe.get(keys.position)
    pipe.get(keys.mix)
    pipe.lrange(keys.observations, 0, -1)
    position, stored, batches = pipe.execute()
    monitor = _decode(stored)
    observations = np.frombuffer(b"".join(batches), OBSERVATION)
    # A trickle of events is left to gather, which saves writing the monitor again for each.
    if position is None or not monitor.needs(observations):
        return
    monitor.add(observations, store.clock())
    commit = Commit(store)
    commit.expect(stored or b"", "GET", keys.mix)
    commit.add("SET", keys.mix, msgspec.msgpack.encode(monitor))
    commit.add("LTRIM", keys.observations, len(batches), -1)
    with suppress(ConflictError):
        commit.send(position)


def review_import(store: Store, events: EventTable, name: str) -> None:
    """Compare a file's mix of events with the system's. Call this before its events are merged."""
    cache = StateCache(store)
    cache.read()
    numbers = cache.items.number(events.item_ids)
    known_items = np.isin(numbers, np.flatnonzero(cache.statistics.counts))
    observations = observe_file(events, _known_users(store, events.user_ids), known_items)
    now = store.clock()
    verdict = read_monitor(store).judge_import(observations, now)

    def attempt(pipe: Any) -> None:
        monitor = _decode(pipe.get(store.keys.mix))
        monitor.add_import(name, verdict, now)
        pipe.multi()
        pipe.set(store.keys.mix, msgspec.msgpack.encode(monitor))

    store.redis.transaction(attempt, store.keys.mix)


def restore_monitor(store: Store, snapshot: Snapshot) -> None:
    """Start a monitor that takes the snapshot's newest events as normal, so that it can judge the very next ones."""
    monitor = Monitor()
    observations = observe_newest(snapshot.histories, snapshot.user_ids, snapshot.item_ids, REMEMBERED_EVENTS)
    monitor.learn(observations, store.clock())
    store.redis.set(store.keys.mix, msgspec.msgpack.encode(monitor))


def read_monitor(store: Store) -> Monitor:
    """The stored monitor, or a new one."""
    return _decode(store.redis.get(store.keys.mix))


def _decode(stored: bytes | None) -> Monitor:
    return Monitor() if stored is None else msgspec.msgpack.decode(stored, type=Monitor)


def _known_users(store: Store, user_ids: Sequence[str]) -> Mask:
    """Whether each of these users has a history."""
    known = np.zeros(len(user_ids), np.bool_)
    for first in range(0, len(user_ids), _USERS_PER_READ):
        page = slice(first, first + _USERS_PER_READ)
        known[page] = [made_at is not None for made_at in list_times(store, user_ids[page])]
    return known
