"""Bringing Redis and the snapshots into agreement: starting afresh, saving and restoring."""

from typing import NamedTuple

from recsys_stream.artifacts.snapshots import SnapshotStore
from recsys_stream.broker.stream import trim
from recsys_stream.errors import StorageError
from recsys_stream.online.items import ItemIndex
from recsys_stream.online.snapshot import Snapshot
from recsys_stream.online.statistics import Statistics
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.settings import System
from recsys_stream.store.config import Config, decode_config
from recsys_stream.store.connection import Store
from recsys_stream.store.lock import retrain_lock
from recsys_stream.store.setup import check_server, load_read_function, open_state
from recsys_stream.store.snapshots import clear_state, publish_baseline, restore_snapshot, take_snapshot
from recsys_stream.telemetry import log


class Saved(NamedTuple):
    """A snapshot, and the same as a trainer sees it."""

    snapshot: Snapshot
    data: Interactions
    items: ItemIndex
    statistics: Statistics

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Saved":
        items, params = ItemIndex(snapshot.item_ids), decode_config(snapshot.config.encode()).variants[0].params
        data = snapshot.histories.interactions(len(items))
        return cls(snapshot, data, items, Statistics.of(data, items, params))


def prepare(system: System, store: Store, progress: Progress = silent) -> None:
    """Make Redis ready. One that is empty, or older than the newest snapshot, is restored from that."""
    check_server(store)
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
    saved = Saved.of(snapshots.load_newest())
    restore_snapshot(store, saved.snapshot, saved.statistics, progress)
    log.warning("restored Redis from the newest snapshot", users=saved.data.n_users, taken_at=saved.snapshot.taken_at)
    return saved.snapshot


def save(system: System, store: Store, progress: Progress = silent) -> Saved:
    """Write a snapshot, then drop from Redis what it covers. The caller holds the retrain lock."""
    if _is_behind(system, store):
        raise StorageError("Redis holds older data than the newest snapshot: run `recsys-stream rebuild`")
    snapshot, position = take_snapshot(store, progress)
    SnapshotStore(system.snapshots_dir).save(snapshot)
    saved = Saved.of(snapshot)
    publish_baseline(store, saved.statistics, position)
    trim(store.redis, system.namespace, snapshot.offsets)
    return saved


def _is_behind(system: System, store: Store) -> bool:
    newest, stored = SnapshotStore(system.snapshots_dir).newest_number(), store.redis.get(store.keys.config)
    return stored is None or decode_config(stored).snapshot < newest
