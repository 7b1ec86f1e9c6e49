"""Save a snapshot of all histories from Redis into the model store's archive, and delete what that makes needless.

Every retrain, import, backup and undo saves one. It is both the backup and the data that a retrain reads.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from recsys_stream.errors import StorageError
from recsys_stream.jobs.dead_letters import drop_letters_of_erased
from recsys_stream.jobs.identity import is_own_store
from recsys_stream.jobs.recovery.forgotten import forget_idle_users
from recsys_stream.jobs.recovery.lost_imports import note_lost_imports
from recsys_stream.jobs.recovery.past_log import archive_log
from recsys_stream.jobs.recovery.purge import purge_archive
from recsys_stream.jobs.recovery.retention import prune_archive
from recsys_stream.monitoring.scrub import report_damage, reported_damage
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.settings import System
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.archive import TRAINING_COPY, Archive
from recsys_stream.storage.artifacts.erasures import ErasureNotes
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.redis.compaction import compact_storage
from recsys_stream.storage.redis.config import encode_config, read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.counts import set_counts
from recsys_stream.storage.redis.dead_letters import expire_dead_letters
from recsys_stream.storage.redis.embedded_log import trim_log
from recsys_stream.storage.redis.first_arrivals import expire_first_arrivals
from recsys_stream.storage.redis.restore import is_whole
from recsys_stream.storage.redis.snapshots import publish_baseline, take_snapshot
from recsys_stream.training.engine import OneMachine
from recsys_stream.training.snapshot import TrainingSnapshot
from recsys_stream.training.spark import Spark

_NOT_SHED = -1
"""No count of erasures equals this, so Redis's files are then rewritten as after an erasure."""


def save(system: System, store: Store, progress: Progress = silent) -> TrainingSnapshot:
    """Write a snapshot, then drop from Redis what it covers. The caller holds the retrain lock.

    The histories' entries pass through memory a page at a time.
    """
    with _saving(system, store, progress, system.data_dir, _streamed) as saved:
        return saved


def saving(
    system: System, store: Store, progress: Progress = silent, spark: Spark | None = None
) -> AbstractContextManager[TrainingSnapshot]:
    """As `save`, but give the snapshot with an engine, for training on it within the block.

    Without `spark`, this process holds all rows. With it, the cluster does, and this process maps the entries from a
    file. It still holds every user's id, and where there are merges it joins all entries in memory.
    """
    summarised = partial(ready_to_train, system, progress=progress, spark=spark)
    return _saving(system, store, progress, system.data_dir if spark else None, summarised)


@contextmanager
def ready_to_train(
    system: System, snapshot: Snapshot, progress: Progress, spark: Spark | None
) -> Iterator[TrainingSnapshot]:
    """The snapshot with an engine that holds its rows within the block: `spark`, or else this process."""
    with spark.holding(snapshot, system.snapshots_dir, progress) if spark else nullcontext() as on_spark:
        yield TrainingSnapshot.of(snapshot, on_spark or OneMachine.of(snapshot, progress))


def _streamed(snapshot: Snapshot) -> AbstractContextManager[TrainingSnapshot]:
    return nullcontext(TrainingSnapshot.streamed(snapshot))


@contextmanager
def _saving(
    system: System,
    store: Store,
    progress: Progress,
    spill: Path | None,
    summarised: Callable[[Snapshot], AbstractContextManager[TrainingSnapshot]],
) -> Iterator[TrainingSnapshot]:
    """In a model store that the system does not run on, the snapshot is only a copy, and Redis keeps everything."""
    root = system.snapshots_dir
    is_own = is_own_store(system, store)
    if is_behind(system, store):
        raise StorageError("Redis holds older data than the newest snapshot: run `recsys-stream rebuild`")
    Archive(root).remove([TRAINING_COPY])  # A retrain that was killed leaves it behind.
    save_origin(system, store)
    if is_own and forget_idle_users(root, store):
        set_counts(store, {"erasures_shed": _NOT_SHED})
    snapshot, position = take_snapshot(store, progress, spill)
    if is_own:
        archive_log(system, store, snapshot.offsets)
    SnapshotStore(root).save(snapshot)
    with summarised(snapshot) as saved:
        publish_baseline(store, saved.statistics, position)
        _clean_archive(system, store, snapshot, damaged=reported_damage(store) if is_own else [])
        if is_own:
            report_damage(store, {})
            trim_log(store, snapshot.offsets)
            set_counts(store, {"item_updates_saved": snapshot.counts.get("item_updates", 0)})
            _remove_erased_and_expired(system, store, snapshot)
        yield saved


def save_origin(system: System, store: Store) -> None:
    """Before a system's first snapshot or import, save its empty state, from which both can be replayed."""
    config = read_config(store)
    snapshots = SnapshotStore(system.snapshots_dir)
    if config.snapshot == 0 and not snapshots.numbers():
        snapshots.save(Snapshot.empty(encode_config(config)))


def is_behind(system: System, store: Store) -> bool:
    """Whether Redis lacks a part of the state, or holds older data than the newest snapshot."""
    return not is_whole(store) or read_config(store).snapshot < SnapshotStore(system.snapshots_dir).newest_number()


def _clean_archive(system: System, store: Store, newest: Snapshot, damaged: list[str]) -> None:
    """Delete from the archive the `damaged` folders, whatever is past the undo window, and the erased users."""
    root = system.snapshots_dir
    note_lost_imports(root, damaged, newest.number)
    prune_archive(root, read_config(store), store.clock(), damaged)
    # What is damaged cannot be purged, so it goes whole.
    unpurged = purge_archive(root, store.erasure_marker, newest, system.data_dir)
    note_lost_imports(root, unpurged, newest.number)
    Archive(root).remove(unpurged)


def _remove_erased_and_expired(system: System, store: Store, snapshot: Snapshot) -> None:
    """Remove from Redis the last traces of users who were erased before this snapshot, and whatever has expired."""
    erasures = snapshot.counts.get("erasures", 0)
    if erasures != snapshot.counts.get("erasures_shed", 0):
        drop_letters_of_erased(store, snapshot.erased)
        compact_storage(store)
        set_counts(store, {"erasures_shed": erasures})
    expire_dead_letters(store)
    expire_first_arrivals(store, snapshot.first_arrivals, snapshot.erased)
    ErasureNotes(system.erasures_dir).drop_covered(snapshot.erased)
