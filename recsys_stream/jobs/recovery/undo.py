"""Take back an import, or what arrived between two times.

The state is computed again from a snapshot that predates the mistake, and a model is trained on the result. Meanwhile
the system serves as before. The result is then saved as the newest snapshot and restored, so an undo that is killed
either has changed nothing or is finished by the next part that starts.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise

import msgspec

from recsys_stream.errors import DamagedError, InputError, MissingRecordsError
from recsys_stream.jobs.recovery.lost_imports import gaps_in_imports
from recsys_stream.jobs.recovery.past_log import LogPosition, gaps_between
from recsys_stream.jobs.recovery.replay import Mistake, Removed, Replay, Replayed, note_undone
from recsys_stream.jobs.recovery.restore import put_back, with_new_models
from recsys_stream.jobs.recovery.save import save
from recsys_stream.schema.imports import Import, titles_name
from recsys_stream.schema.progress import Progress
from recsys_stream.settings import System
from recsys_stream.state.offline_state import Erasures
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts import snapshots
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.imports import ImportStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.redis.config import Config, decode_config, read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.retrains import Outcome, count_metadata, record_outcome
from recsys_stream.training.snapshot import TrainingSnapshot
from recsys_stream.training.spark import Spark

_CLOCK_MARGIN_SECONDS = 300.0
"""Kafka's clock dates a record and Redis's a snapshot. Where there is a choice, they may differ by these seconds."""


@dataclass(frozen=True)
class Preview:
    """What an undo will remove, and how the histories compare before and after it."""

    mistake: Mistake
    removed: Removed
    users_before: int
    users_after: int
    entries_before: int
    entries_after: int


def mistaken_import(system: System, store: Store, file: str) -> Mistake:
    """The newest import of a file with this name, with its titles, and every other import of the same content."""
    imports = _known_imports(system, store)
    named = [info for info in imports if info.file == file]
    if not named:
        known = ", ".join(dict.fromkeys(repr(info.file) for info in imports if info.file)) or "none"
        raise InputError(f"no import of a file named {file!r} is within the undo window. Those that are: {known}")
    digests = {named[-1].digest}
    # The titles from order lines are imported just before their events.
    digests |= {
        before.digest
        for before, info in pairwise(sorted(imports, key=lambda info: info.started))
        if info.digest == named[-1].digest and before.file == titles_name(info.file)
    }
    return Mistake(tuple(info for info in imports if info.digest in digests))


def mistaken_period(system: System, store: Store, start: float, end: float) -> Mistake:
    """All that arrived from one time to another, the imports that began then included."""
    if start > end:
        raise InputError(f"the period starts at {iso_time(start)}, which is after its end at {iso_time(end)}")
    return Mistake(tuple(info for info in _known_imports(system, store) if start <= info.started <= end), start, end)


def undo(
    system: System,
    store: Store,
    mistake: Mistake,
    confirm: Callable[[Preview], bool],
    still_locked: Callable[[], None],
    progress: Progress,
    spark: Spark | None = None,
) -> bool:
    """Take the mistake back if `confirm` agrees, and say whether it did.

    The caller holds the retrain lock, and has checked that the model store is the system's own. `still_locked` raises
    if the lock has been lost. The new model is trained on `spark`, or else in this process.
    """
    began = time.monotonic()
    _require_no_other_unfinished_import(store, mistake)
    present = save(system, store, progress)
    mistake = _with_end_offsets(mistake, present.snapshot.offsets)
    base = _base_snapshot(system, store, mistake, present.snapshot)
    replayed = _replay_without(system, store, mistake, base, present.snapshot, progress)
    if not (mistake.imports or replayed.removed.events or replayed.removed.catalogue_updates):
        raise InputError("nothing arrived between those times. A time without a zone is UTC")
    if not confirm(_preview(mistake, present.snapshot, replayed)):
        return False

    config = _config_after_undo(store, base, present)
    clean = replace(replayed.snapshot, number=config.snapshot, taken_at=present.snapshot.taken_at)
    saved = with_new_models(system, store, clean, config, progress, spark)
    still_locked()
    _archive_result(system, mistake, base, saved.snapshot)
    put_back(system, store, saved, progress)
    _record_models(store, read_config(store), time.monotonic() - began)
    return True


def iso_time(moment: float) -> str:
    """Epoch seconds as ISO 8601."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _require_no_other_unfinished_import(store: Store, mistake: Mistake) -> None:
    """The archive has no copy of an unfinished import, so a replay would drop it along with the mistake."""
    config = read_config(store)
    if config.unfinished_import and not any(map(config.is_unfinished, mistake.imports)):
        raise InputError(f"first see to this: {config.unfinished_import.trouble}")


def _replay_without(
    system: System, store: Store, mistake: Mistake, base: Snapshot, present: Snapshot, progress: Progress
) -> Replayed:
    """The present state as it would be without the mistake."""
    # The records of erased users are purged from the archive, so a replay alone would not note their first arrivals.
    base = replace(base, first_arrivals=base.first_arrivals | present.first_arrivals)
    erasures = Erasures(present.erased, store.erasure_marker)
    replay = Replay(system, store, base, erasures, read_config(store), mistake)
    return replay.run(LogPosition.of(present), progress)


def _preview(mistake: Mistake, present: Snapshot, replayed: Replayed) -> Preview:
    return Preview(
        mistake=mistake,
        removed=replayed.removed,
        users_before=len(present.user_ids),
        users_after=len(replayed.snapshot.user_ids),
        entries_before=len(present.histories.entries),
        entries_after=len(replayed.snapshot.histories.entries),
    )


def _config_after_undo(store: Store, base: Snapshot, present: TrainingSnapshot) -> Config:
    config = msgspec.structs.replace(read_config(store), unfinished_import=None, snapshot=present.snapshot.number + 1)
    if config.scale == present.inferred_scale and decode_config(base.config.encode()).scale is None:
        # The scale may have been inferred from the mistake itself.
        config = msgspec.structs.replace(config, scale=None)
    return config


def _archive_result(system: System, mistake: Mistake, base: Snapshot, result: Snapshot) -> None:
    """Note the mistake, save the result as the newest snapshot, and delete the snapshots that hold the mistake."""
    note_undone(system.snapshots_dir, mistake)
    snapshot_store = SnapshotStore(system.snapshots_dir)
    snapshot_store.save(result)
    spoiled = [number for number in snapshot_store.numbers() if base.number < number < result.number]
    Archive(system.snapshots_dir).remove([snapshots.folder_name(number) for number in spoiled])


def _known_imports(system: System, store: Store) -> list[Import]:
    """The imports that can be undone, oldest first: the archived ones, and any unfinished one."""
    archive = ImportStore(system.snapshots_dir)
    config = read_config(store)
    imports = [info for info in map(archive.info, archive.names()) if not config.is_unfinished(info)]
    unfinished = config.unfinished_import
    return [*imports, unfinished] if unfinished and unfinished.digest else imports


def _with_end_offsets(mistake: Mistake, offsets: Mapping[str, int]) -> Mistake:
    """Give an unfinished import of a catalogue an end: the offsets to which the log has been applied."""
    imports = tuple(
        msgspec.structs.replace(info, end_offsets=dict(offsets)) if info.end_offsets is None else info
        for info in mistake.imports
    )
    return msgspec.structs.replace(mistake, imports=imports)


def _base_snapshot(system: System, store: Store, mistake: Mistake, present: Snapshot) -> Snapshot:
    """The snapshot to replay from: the newest sound one from before the mistake, after which nothing is lost."""
    snapshot_store = SnapshotStore(system.snapshots_dir)
    infos = snapshot_store.infos()
    start = present.taken_at if mistake.start is None else mistake.start
    before = [
        info
        for info in infos
        if info.taken_at <= start and all(info.number <= undone.first_snapshot for undone in mistake.imports)
    ]
    if not before:
        raise InputError(f"that is too long ago to undo: the oldest snapshot is from {iso_time(infos[0].taken_at)}")
    latest_safe = start if mistake.start is None else start - _CLOCK_MARGIN_SECONDS
    problems = ["Every snapshot from before it is damaged."]
    # Those that predate the mistake by the margin come first, and among them the newest.
    for info in sorted(before, key=lambda info: (info.taken_at <= latest_safe, info.number), reverse=True):
        with suppress(DamagedError):
            gaps = gaps_between(system, store, LogPosition.of(info), LogPosition.of(present))
            gaps += gaps_in_imports(system.snapshots_dir, info.number, mistake)
            if not gaps:
                return snapshot_store.load(info.number)
            problems = gaps
    raise MissingRecordsError(f"an undo would lose other events, so nothing was changed. {' '.join(problems)}")


def _record_models(store: Store, config: Config, seconds: float) -> None:
    """Record the new models as a retrain's, as the schedule and the status count from the last one."""
    events = store.counts().get("events", 0)
    for variant, model in config.models.items():
        outcome = Outcome(
            result="published",
            at=store.clock(),
            seconds=seconds,
            events=events,
            variant=variant,
            model=model,
            described=count_metadata(store),
        )
        record_outcome(store, outcome)
