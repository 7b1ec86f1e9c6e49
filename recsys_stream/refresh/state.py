"""Bringing Redis and the snapshots into agreement: starting afresh, saving and restoring."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import redis

from recsys_stream.artifacts.erasures import ErasureNotes
from recsys_stream.artifacts.models import ModelStore
from recsys_stream.artifacts.snapshots import SnapshotStore
from recsys_stream.broker.stream import trim
from recsys_stream.errors import InputError, StorageError
from recsys_stream.model.scale import inferred_scale
from recsys_stream.online.engine import Block, Engine, OneMachine
from recsys_stream.online.history import NEVER_ERASED
from recsys_stream.online.items import ItemIndex
from recsys_stream.online.snapshot import Snapshot
from recsys_stream.online.statistics import Statistics
from recsys_stream.params import Params
from recsys_stream.refresh.dead_letters import shed_erased
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.scale import Scale
from recsys_stream.settings import System
from recsys_stream.spark import Spark
from recsys_stream.store.config import Config, decode_config
from recsys_stream.store.connection import SENTINEL_SCHEME, Store
from recsys_stream.store.dead_letters import expire_dead_letters
from recsys_stream.store.lock import retrain_lock
from recsys_stream.store.setup import check_server, load_read_function, open_state
from recsys_stream.store.snapshots import clear_state, publish_baseline, restore_snapshot, take_snapshot
from recsys_stream.telemetry import log


class Saved(NamedTuple):
    """A snapshot, the engine that holds it as a trainer sees it, and what follows from all of its rows."""

    snapshot: Snapshot
    engine: Engine
    items: ItemIndex
    statistics: Statistics
    inferred_scale: Scale | None
    newest_event: int

    @classmethod
    def of(cls, snapshot: Snapshot, engine: Engine) -> "Saved":
        items, params = ItemIndex(snapshot.item_ids), decode_config(snapshot.config.encode()).variants[0].params
        return cls(snapshot, engine, items, *engine.run(partial(_survey, items, params)))

    @property
    def n_users(self) -> int:
        return len(self.snapshot.user_ids)

    @property
    def n_events(self) -> int:
        return int(self.statistics.counts.sum())


def _survey(items: ItemIndex, params: Params, block: Block) -> tuple[Statistics, Scale | None, int]:
    data, blocks = block.data, block.blocks
    scale = inferred_scale(data, blocks)
    newest = blocks.sum(int(data.times.max(initial=0)), np.maximum)
    return Statistics.of(data, items, params, blocks=blocks), scale, newest


def prepare(system: System, store: Store, progress: Progress = silent) -> None:
    """Make Redis ready. One that is empty, or older than the newest snapshot, is restored from that."""
    if system.kafka is None and system.redis.startswith(SENTINEL_SCHEME):
        raise InputError("a failover can lose Redis's last writes, so with Sentinel the log must be Kafka: add --kafka")
    check_server(store, holds_log=system.kafka is None)
    load_read_function(store)
    if _is_behind(system, store):
        with retrain_lock(store):
            if _is_behind(system, store):
                restore(system, store, progress)


def restore(system: System, store: Store, progress: Progress = silent) -> Snapshot | None:
    """Replace the state with the newest snapshot's, or with none. The caller holds the retrain lock."""
    snapshots = SnapshotStore(system.snapshots_dir)
    if not snapshots.newest_number():
        clear_state(store)
        open_state(store, Config())
        return None
    snapshot = _without_erased(snapshots.load_newest(), system, store)
    saved = Saved.of(snapshot, OneMachine.of(snapshot))
    config = decode_config(saved.snapshot.config.encode())
    if live := ModelStore(system.models_dir).noted_live():
        config = msgspec.structs.replace(config, models=live, scale=config.scale or saved.inferred_scale)
    restore_snapshot(store, saved.snapshot, config, saved.statistics, progress)
    log.warning("restored Redis from the newest snapshot", users=saved.n_users, taken_at=saved.snapshot.taken_at)
    return saved.snapshot


def save(system: System, store: Store, progress: Progress = silent) -> Saved:
    """Write a snapshot, then drop from Redis what it covers. The caller holds the retrain lock."""
    with saving(system, store, progress) as saved:
        return saved


@contextmanager
def saving(system: System, store: Store, progress: Progress = silent, spark: Spark | None = None) -> Iterator[Saved]:
    """As `save`. Spark, if given, holds the snapshot meanwhile, and this process never has all of it in memory."""
    if _is_behind(system, store):
        raise StorageError("Redis holds older data than the newest snapshot: run `recsys-stream rebuild`")
    snapshot, position = take_snapshot(store, progress, system.data_dir if spark else None)
    SnapshotStore(system.snapshots_dir).save(snapshot)
    with spark.holding(snapshot, system.snapshots_dir, progress) if spark else nullcontext() as on_spark:
        saved = Saved.of(snapshot, on_spark or OneMachine.of(snapshot, progress))
        publish_baseline(store, saved.statistics, position)
        trim(store.redis, system.namespace, snapshot.offsets)
        _shed(system, store, snapshot)
        yield saved


def _shed(system: System, store: Store, snapshot: Snapshot) -> None:
    """Remove the last traces of the users who were erased before this snapshot."""
    erasures = snapshot.counts.get("erasures", 0)
    if erasures != snapshot.counts.get("erasures_shed", 0):
        shed_erased(store, snapshot.erased)
        # Redis's own file holds every past write until it is rewritten. A managed Redis refuses, and does it itself.
        with suppress(redis.ResponseError):
            if store.redis.info("persistence")["aof_enabled"]:
                store.redis.bgrewriteaof()
        store.redis.hset(store.keys.counts, "erasures_shed", erasures)
    expire_dead_letters(store)
    ErasureNotes(system.erasures_dir).drop_covered(snapshot.erased)


def _without_erased(snapshot: Snapshot, system: System, store: Store) -> Snapshot:
    erased = ErasureNotes(system.erasures_dir).added_to(snapshot.erased)
    floors = np.array([erased.get(store.keys.marker(user).hex(), NEVER_ERASED) for user in snapshot.user_ids], np.int64)
    return replace(snapshot, histories=snapshot.histories.erased_until(floors), erased=erased)


def _is_behind(system: System, store: Store) -> bool:
    newest, stored = SnapshotStore(system.snapshots_dir).newest_number(), store.redis.get(store.keys.config)
    if stored is None or decode_config(stored).snapshot < newest:
        return True
    return bool(store.redis.exists(store.keys.journal, store.keys.position, store.keys.baseline) < 3)
