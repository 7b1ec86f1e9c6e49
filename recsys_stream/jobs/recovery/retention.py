"""Which snapshots, imports and log segments the archive keeps, and deleting the rest.

It keeps enough to replay the undo window, the time that `undo` reaches back, and to do without any one snapshot.
"""

from collections.abc import Sequence
from contextlib import suppress

from recsys_stream.errors import DamagedError
from recsys_stream.jobs.recovery.forgotten import drop_sweeps_before
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts import snapshots
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.imports import ImportStore
from recsys_stream.storage.artifacts.segments import SegmentStore
from recsys_stream.storage.artifacts.snapshots import SnapshotInfo, SnapshotStore
from recsys_stream.storage.redis.config import Config

_NEWEST_KEPT = 2
"""The newest snapshot, and one to fall back on if that is damaged."""
_STEPS_PER_WINDOW = 2
"""Older snapshots are kept this many to a window. Each is a whole copy, and fewer only make a replay longer."""


def snapshots_to_keep(infos: Sequence[SnapshotInfo], config: Config, now: float) -> list[SnapshotInfo]:
    """Of snapshots given oldest first: the last one from before the window, a few within it, and the newest.

    The last one from before an unfinished import stays however old it is.
    """
    before_window = [info for info in infos if info.taken_at <= now - config.undo_window]
    kept = [before_window[-1] if before_window else infos[0]]
    for info in infos:
        if info.taken_at >= kept[-1].taken_at + config.undo_window / _STEPS_PER_WINDOW:
            kept.append(info)
    kept += infos[-_NEWEST_KEPT:]
    if config.unfinished_import:
        kept += [info for info in infos if info.number <= config.unfinished_import.first_snapshot][-1:]
    return [info for info in infos if info in kept]


def prune_archive(root: Location, config: Config, now: float, damaged: Sequence[str]) -> None:
    """Delete the snapshots not to keep, the `damaged` folders, and the imports and log that the oldest kept covers."""
    snapshot_store = SnapshotStore(root)
    sound = [info for info in snapshot_store.infos() if snapshots.folder_name(info.number) not in damaged]
    kept = snapshots_to_keep(sound, config, now)
    oldest = kept[0]
    numbers = set(snapshot_store.numbers()) - {info.number for info in kept}
    names = {*damaged, *map(snapshots.folder_name, numbers)}
    names |= {info.name for info in SegmentStore(root).infos() if info.end <= oldest.offsets.get(info.topic, 0)}
    import_store = ImportStore(root)
    for name in import_store.names():
        with suppress(DamagedError):
            info = import_store.info(name)
            if info.last_snapshot < oldest.number and not config.is_unfinished(info):
                names.add(name)
    Archive(root).remove(names)
    drop_sweeps_before(root, oldest.taken_at)
