"""Check that a model store belongs to the system in Redis. Every job that restores, trims or deletes asks first.

Otherwise one wrong `--data-dir` or `--redis` could overwrite a system with another's snapshots. Three ids are compared:

- The system's id, which Redis and every snapshot carry.
- Its timeline. A restore into an empty Redis starts a new one, so a copy of a system, such as a staging system made
  from a backup, is told from the original as soon as it has saved a snapshot.
- The model store's id. Only the store that the workers use may take imports and models, and may trim the log.

Format 1, that of release 0.1, has none of these. Its snapshot is compared with Redis by content, once, and is then
"adopted": Redis gets an identity, which notes when that snapshot was taken.
"""

import uuid

import msgspec

from recsys_stream.errors import DamagedError, WrongSystemError
from recsys_stream.settings import System
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.snapshots import SnapshotInfo, SnapshotStore
from recsys_stream.storage.redis.config import (
    FORMAT,
    Config,
    Identity,
    decode_config,
    has_config,
    read_config,
    update_config,
)
from recsys_stream.storage.redis.connection import Store, without_secrets
from recsys_stream.storage.redis.errors import unless_refused
from recsys_stream.storage.redis.mix import restore_monitor
from recsys_stream.storage.redis.restore import descends_from
from recsys_stream.storage.redis.workers import live_workers


def new_id() -> str:
    """A random id: short enough to read in a message, and long enough never to repeat."""
    return uuid.uuid4().hex[:16]


def new_identity() -> Identity:
    """The identity of a system that starts with no data."""
    return Identity(system=new_id(), timeline=new_id())


def restored_identity(store: Store, snapshot: Snapshot | SnapshotInfo, newest_number: int) -> Identity:
    """The identity that Redis has once it is restored from a snapshot.

    The timeline stays only if Redis is still on the snapshot's own. `newest_number` is that of the store's newest
    snapshot: those up to it are the new timeline's own past, and not a copy's.
    """
    theirs = identity_of(snapshot)
    if not theirs.system:
        return Identity(
            system=_id_of_format_1(snapshot.taken_at),
            timeline=new_id(),
            restored_from=newest_number,
            adopted_snapshot=snapshot.taken_at,
        )
    if has_config(store) and read_config(store).identity == theirs:
        return theirs
    return msgspec.structs.replace(theirs, timeline=new_id(), restored_from=newest_number)


def identity_of(snapshot: Snapshot | SnapshotInfo) -> Identity:
    """The identity of the system that took a snapshot. Its fields are empty in format 1."""
    return decode_config(snapshot.config.encode()).identity


def check_same_system(system: System, store: Store, *, replacing: bool = False) -> None:
    """Raise `WrongSystemError` unless the snapshots, if there are any, are of the state in Redis.

    State of format 1 is given an identity here. With `replacing`, somebody has asked to replace that state, so only
    snapshots that are certainly another system's are refused.
    """
    ours = read_config(store).identity
    snapshots = SnapshotStore(system.snapshots_dir)
    infos = snapshots.infos()
    adopted = ours.adopted_snapshot
    if infos:
        newest = infos[-1]
        theirs = identity_of(newest)
        if theirs.system and ours.system and theirs.system != ours.system:
            raise _mismatch(system, ours, f"system {theirs.system}")
        if replacing:
            return
        if not theirs.system:
            if adopted != newest.taken_at and _is_ancestor(system, store, snapshots, newest):
                adopted = newest.taken_at
        elif not ours.system:
            raise _mismatch(system, ours, f"system {theirs.system}", may_be_same=True)
        elif theirs.timeline != ours.timeline and newest.number > ours.restored_from:
            raise _mismatch(system, ours, f"another copy ({theirs.timeline}) of that system", may_be_same=True)
    if not ours.system or adopted != ours.adopted_snapshot:
        _adopt(store, adopted)


def is_own_store(system: System, store: Store) -> bool:
    """Whether this is the model store that the system runs on, and not just a place for a copy of its snapshots.

    A store takes over when all the workers use it, as after the loss of the one before.
    """
    check_same_system(system, store)
    config = read_config(store)
    archive = Archive(system.snapshots_dir)
    store_id = archive.ensure_store_id()
    if store_id == config.model_store:
        return True
    in_use = {heartbeat.model_store for heartbeat in live_workers(store)} - {""}
    if in_use:
        takes_over = in_use == {store_id}
    else:
        # Nobody is there to ask. The first store to come takes the system, if it has the system's snapshots.
        has_snapshots = bool(SnapshotStore(system.snapshots_dir).numbers())
        takes_over = not config.model_store and (has_snapshots or config.snapshot == 0)
    if takes_over:
        update_config(store, lambda _: {"model_store": store_id})
    return takes_over


def require_own_store(system: System, store: Store) -> None:
    """Raise `WrongSystemError` unless this is the model store that the system runs on."""
    if not is_own_store(system, store):
        raise WrongSystemError(
            f"system {read_config(store).identity.system} in Redis at {without_secrets(system.redis)} does not run on "
            f"the model store that holds {system.snapshots_dir}. Nothing was changed. Give this command the workers' "
            "--data-dir or --model-store. If that store is lost, start the workers on this one first."
        )


def _is_ancestor(system: System, store: Store, snapshots: SnapshotStore, info: SnapshotInfo) -> bool:
    """Whether Redis continues a snapshot of format 1, going by content. Raises if not; False if it is damaged."""
    try:
        snapshot = snapshots.load(info.number)
    except DamagedError:
        return False
    if not descends_from(store, snapshot):
        theirs = f"a system of release 0.1 with {len(snapshot.user_ids):,} users, which Redis does not continue"
        raise _mismatch(system, read_config(store).identity, theirs, may_be_same=True)
    # Format 1 did not monitor the mix of events, so the monitor learns from the snapshot what is normal.
    with unless_refused():
        restore_monitor(store, snapshot)
    return True


def _id_of_format_1(taken_at: float) -> str:
    """The id of the system whose snapshot of format 1 was taken then. It is the same at every restore of that."""
    return f"{round(taken_at * 1e6):016x}"


def _adopt(store: Store, adopted_snapshot: float) -> None:
    """Store the present format, an identity if Redis has none, and the time of its accepted snapshot of format 1."""

    def changes(config: Config) -> dict[str, object]:
        identity = config.identity
        if not identity.system:
            system_id = _id_of_format_1(adopted_snapshot) if adopted_snapshot else new_id()
            identity = Identity(system=system_id, timeline=new_id())
        return {"format": FORMAT, "identity": msgspec.structs.replace(identity, adopted_snapshot=adopted_snapshot)}

    # A Redis that takes no writes can still be read, and the next job adopts it.
    with unless_refused():
        update_config(store, changes)


def _mismatch(system: System, ours: Identity, theirs: str, *, may_be_same: bool = False) -> WrongSystemError:
    """The error for snapshots of another system. With `may_be_same`, it says how to restore from them anyway."""
    held = f"system {ours.system}" if ours.system else "a system of release 0.1"
    remedy = "Check --redis, --namespace, --data-dir and --model-store."
    if may_be_same:
        remedy += " To replace what Redis holds with these snapshots, run `recsys-stream rebuild --force`."
    return WrongSystemError(
        f"Redis at {without_secrets(system.redis)} holds {held}, but {system.snapshots_dir} belongs to {theirs}. "
        f"Nothing was changed. {remedy}"
    )
