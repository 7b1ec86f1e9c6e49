"""Make Redis hold the system's state: start a new system, or restore the newest snapshot from the model store.

Every part calls `prepare` as it starts, so a lost Redis comes back by itself. A snapshot holds the log's offsets, so
the workers then apply whatever came after it. Where the newest snapshot is damaged, or lacks a finished import, the
state is replayed from an earlier one. No restore loses events unless it is given `accept_loss`.
"""

from contextlib import suppress
from dataclasses import replace

import msgspec

from recsys_stream.errors import (
    DamagedError,
    MissingRecordsError,
    ModelError,
    StorageError,
    WrongSystemError,
)
from recsys_stream.jobs.gate import defect
from recsys_stream.jobs.identity import check_same_system, new_id, new_identity, restored_identity
from recsys_stream.jobs.live_models import prune_models
from recsys_stream.jobs.recovery.forgotten import Forgotten
from recsys_stream.jobs.recovery.lost_imports import gaps_in_imports
from recsys_stream.jobs.recovery.past_log import LogPosition, gaps_between
from recsys_stream.jobs.recovery.purge import purged_erasures
from recsys_stream.jobs.recovery.replay import Mistake, Replay
from recsys_stream.jobs.recovery.save import is_behind, ready_to_train
from recsys_stream.monitoring.scrub import report_damage
from recsys_stream.params.variants import Variant
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.settings import System
from recsys_stream.state.offline_state import Erasures, without_erased
from recsys_stream.state.rewriting import renumbered
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.erasures import ErasureNotes
from recsys_stream.storage.artifacts.imports import ImportStore
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.artifacts.segments import SegmentStore
from recsys_stream.storage.artifacts.snapshots import SnapshotInfo, SnapshotStore, folder_name
from recsys_stream.storage.log.log import CONSUMED
from recsys_stream.storage.redis.config import FORMAT, Config, decode_config, encode_config, has_config, read_config
from recsys_stream.storage.redis.connection import Store, without_secrets
from recsys_stream.storage.redis.counts import delete_counts
from recsys_stream.storage.redis.embedded_log import elsewhere_counter
from recsys_stream.storage.redis.lock import retrain_lock
from recsys_stream.storage.redis.offsets import offsets_and_counts
from recsys_stream.storage.redis.read_function import load_read_function
from recsys_stream.storage.redis.restore import clear_state, is_blank, restore_snapshot
from recsys_stream.storage.redis.setup import check_server, open_state
from recsys_stream.storage.redis.snapshots import read_erasures
from recsys_stream.storage.redis.user_registry import has_users
from recsys_stream.storage.redis.variants import with_later_settings
from recsys_stream.telemetry import log
from recsys_stream.training.snapshot import TrainingSnapshot
from recsys_stream.training.spark import Spark


def prepare(system: System, store: Store, progress: Progress = silent, *, accept_loss: bool = False) -> None:
    """Make Redis ready. One that is empty, or older than the newest snapshot, is restored from that."""
    check_server(store, holds_log=system.kafka is None)
    if _needs_restore(system, store):
        with retrain_lock(store):
            if _needs_restore(system, store):  # Whoever held the lock may have just done it.
                restore(system, store, progress, accept_loss=accept_loss)
    load_read_function(store)
    if accept_loss:
        _accept_embedded_gaps(store)
    _ensure_store_id(system)


def replace_state(system: System, store: Store, progress: Progress = silent, *, accept_loss: bool = False) -> None:
    """Restore even a Redis that looks whole, unless it has applied records that the log could not give it again."""
    if has_config(store) and not is_blank(store):
        check_same_system(system, store, replacing=True)
        infos = SnapshotStore(system.snapshots_dir).infos()
        applied = LogPosition(*offsets_and_counts(store))
        if infos and not accept_loss:
            _refuse_gaps(gaps_between(system, store, LogPosition.of(infos[-1]), applied))
    restore(system, store, progress, accept_loss=accept_loss)


def restore(system: System, store: Store, progress: Progress = silent, *, accept_loss: bool = False) -> None:
    """Replace the state with the newest snapshot's, or with none. The caller holds the retrain lock.

    Where the newest is damaged, its state is computed from an earlier one.
    """
    snapshots = SnapshotStore(system.snapshots_dir)
    if not snapshots.numbers():
        _start_afresh(system, store)
        return
    base, damage = _newest_sound(snapshots)
    erasures = Erasures(ErasureNotes(system.erasures_dir).added_to(base.erased), store.erasure_marker)
    erasures.include(purged_erasures(system.snapshots_dir))
    if damage or _has_imports_after(system, base):
        saved = _recompute(system, store, base, erasures, progress, accept_loss)
    else:
        saved = _load_as_saved(system, store, base, erasures)
    if accept_loss:
        saved = saved._replace(snapshot=_without_gap_checks(saved.snapshot))
    put_back(system, store, saved, progress)
    report_damage(store, damage)
    log.warning("restored Redis from a snapshot", users=saved.n_users, taken_at=base.taken_at, damaged=len(damage))


def with_new_models(
    system: System, store: Store, snapshot: Snapshot, config: Config, progress: Progress, spark: Spark | None = None
) -> TrainingSnapshot:
    """Train and save a model for each variant on a replayed snapshot, and give that snapshot a config that names them.

    That takes the memory of a retrain. No earlier model fits the result. A system that had no model gets none.
    """
    config = msgspec.structs.replace(config, numbering=new_id(), importing=False)
    snapshot = replace(snapshot, config=encode_config(config))
    live = {}
    if config.models and len(snapshot.histories.entries):
        with ready_to_train(system, snapshot, progress, spark) as saved:
            if saved.n_events:
                live = {variant.name: _train_and_save(system, store, saved, variant) for variant in config.variants}
    else:
        saved = TrainingSnapshot.streamed(snapshot)
    scale = config.scale or saved.inferred_scale
    config = msgspec.structs.replace(config, models=live, trained_variants=config.variants, scale=scale)
    return saved._replace(snapshot=replace(snapshot, config=encode_config(config)))


def _train_and_save(system: System, store: Store, saved: TrainingSnapshot, variant: Variant) -> str:
    """Returns the new model's name."""
    model = saved.train_whole(variant.params)
    objection = defect(model, len(saved.items))
    if objection:
        raise ModelError(f"the new model is unfit, so nothing was changed: {objection}")
    info = saved.model_info(variant.name, store.clock(), {})
    ModelStore(system.models_dir).save(model, info)
    return info.name


def put_back(system: System, store: Store, saved: TrainingSnapshot, progress: Progress) -> None:
    """Make Redis hold this snapshot, under the config that it carries."""
    config = decode_config(saved.snapshot.config.encode())
    restore_snapshot(store, saved.snapshot, config, saved.statistics, progress)
    prune_models(ModelStore(system.models_dir), config, store.clock())


def _needs_restore(system: System, store: Store) -> bool:
    """Whether Redis is empty or behind the snapshots. Raises `WrongSystemError` if it holds another system."""
    if not has_config(store):
        return True
    try:
        check_same_system(system, store)
    except WrongSystemError:
        # A part that could not see the snapshots has opened an empty Redis, and nothing has been stored in it since.
        if is_blank(store) and read_config(store).snapshot == 0:
            return True
        raise
    return is_behind(system, store)


def _ensure_store_id(system: System) -> str:
    """The model store's id, made if need be. Empty if this part may not write there: the first job then makes it."""
    with suppress(StorageError):
        return Archive(system.snapshots_dir).ensure_store_id()
    return ""


def _start_afresh(system: System, store: Store) -> None:
    """Open a new, empty system, unless Redis holds users that this would delete."""
    if has_users(store):
        raise StorageError(
            f"Redis at {without_secrets(system.redis)} holds users but not the rest of a system, and there is no "
            f"snapshot in {system.snapshots_dir}. Nothing was changed. Give the system's --data-dir or --model-store, "
            f"or delete the keys {system.namespace}:* to start afresh."
        )
    clear_state(store)
    open_state(store, Config(identity=new_identity(), numbering=new_id(), model_store=_ensure_store_id(system)))


def _newest_sound(snapshots: SnapshotStore) -> tuple[Snapshot, dict[str, str]]:
    """The newest snapshot that loads, and what is wrong with each later one, by its folder's name."""
    damage: dict[str, str] = {}
    for number in reversed(snapshots.numbers()):
        try:
            return snapshots.load(number), damage
        except DamagedError as error:
            damage[folder_name(number)] = str(error)
    raise DamagedError(f"no snapshot can be restored: {'; '.join(damage.values())}. Put back a copy of the folder")


def _has_imports_after(system: System, snapshot: Snapshot) -> bool:
    """Whether an import finished, and its job died before it saved the next snapshot."""
    imports = ImportStore(system.snapshots_dir)
    for name in imports.names():
        with suppress(DamagedError):
            info = imports.info(name)
            if info.kind == "events" and info.last_snapshot >= snapshot.number:
                return True
    return False


def _restored_config(system: System, store: Store, snapshot: Snapshot | SnapshotInfo) -> Config:
    """The snapshot's config, with the models that have gone live since."""
    config = decode_config(snapshot.config.encode())
    if config.format == 1:
        # Format 1 saved its snapshot at the end of an import, before it cleared the mark.
        config = msgspec.structs.replace(config, unfinished_import=None)
    if has_config(store) and read_config(store).identity == config.identity:
        config = with_later_settings(config, read_config(store))
    with suppress(DamagedError):
        live = ModelStore(system.models_dir).noted_live()
        if live.follows(snapshot.number, config.identity.system):
            config = msgspec.structs.replace(config, models=live.models)
    return msgspec.structs.replace(
        config,
        format=FORMAT,
        identity=restored_identity(store, snapshot, SnapshotStore(system.snapshots_dir).newest_number()),
        model_store=_ensure_store_id(system),
    )


def _load_as_saved(system: System, store: Store, snapshot: Snapshot, erasures: Erasures) -> TrainingSnapshot:
    """A sound snapshot, ready to restore: without the users erased or forgotten since, and with today's live models."""
    snapshot = Forgotten(system.snapshots_dir, store, snapshot).rest_of_base(system.data_dir)
    snapshot = without_erased(snapshot, erasures, system.data_dir)
    return _with_same_models(snapshot, _restored_config(system, store, snapshot))


def _with_same_models(snapshot: Snapshot, config: Config) -> TrainingSnapshot:
    """Summarise a snapshot a page at a time, and give it this config, whose models fit its items."""
    saved = TrainingSnapshot.streamed(snapshot)
    if config.models:
        config = msgspec.structs.replace(config, scale=config.scale or saved.inferred_scale)
    return saved._replace(snapshot=replace(snapshot, config=encode_config(config)))


def _recompute(
    system: System, store: Store, base: Snapshot, erasures: Erasures, progress: Progress, accept_loss: bool
) -> TrainingSnapshot:
    """Replay from `base` as far as the archive shows that the system had come, and save that as a new snapshot."""
    snapshots = SnapshotStore(system.snapshots_dir)
    latest = snapshots.infos()[-1]
    offsets = dict(latest.offsets)
    for segment in SegmentStore(system.snapshots_dir).infos():
        offsets[segment.topic] = max(segment.end, offsets.get(segment.topic, 0))
    end = LogPosition(offsets, latest.counts)
    if not accept_loss:
        _refuse_gaps(gaps_between(system, store, LogPosition.of(base), end))
        _refuse_gaps(gaps_in_imports(system.snapshots_dir, base.number, Mistake()))
    erasures.include(read_erasures(store))
    number = snapshots.newest_number() + 1
    config = msgspec.structs.replace(_restored_config(system, store, latest), snapshot=number)
    fitting = _numbered_for_live_models(system, base, config)
    replayed = Replay(system, store, fitting or base, erasures, config, Mistake()).run(end, progress)
    snapshot = replace(replayed.snapshot, number=number, taken_at=store.clock(), config=encode_config(config))
    if fitting:
        saved = _with_same_models(snapshot, msgspec.structs.replace(config, importing=False))
    else:
        saved = with_new_models(system, store, snapshot, config, progress)
    snapshots.save(saved.snapshot)
    return saved


def _numbered_for_live_models(system: System, base: Snapshot, config: Config) -> Snapshot | None:
    """`base` with the item numbers of the newest snapshot, which the live models know. None if those are lost."""
    if decode_config(base.config.encode()).numbering != config.numbering:
        return None
    snapshots = SnapshotStore(system.snapshots_dir)
    try:
        item_ids = snapshots.item_ids(snapshots.newest_number())
    except DamagedError:
        return None
    return renumbered(base, item_ids, system.data_dir)


def _without_gap_checks(snapshot: Snapshot) -> Snapshot:
    """What `_accept_embedded_gaps` does to Redis, done to a snapshot that is about to be restored."""
    forgotten = set(map(elsewhere_counter, CONSUMED))
    return replace(snapshot, counts={name: count for name, count in snapshot.counts.items() if name not in forgotten})


def _accept_embedded_gaps(store: Store) -> None:
    """Delete the counts by which a worker notices that the embedded log lacks records, so that it reads on."""
    delete_counts(store, map(elsewhere_counter, CONSUMED))


def _refuse_gaps(gaps: list[str]) -> None:
    if gaps:
        raise MissingRecordsError(
            f"a restore would lose events, so nothing was changed. {' '.join(gaps)} "
            "To go on without them, add --accept-loss"
        )
