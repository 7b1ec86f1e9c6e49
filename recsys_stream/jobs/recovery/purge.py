"""Remove erased users from the archive: from earlier snapshots, from imports and from the embedded log's segments.

An erasure deletes a user's history in Redis at once. The next snapshot calls this, so that the backups forget them too.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from recsys_stream.errors import DamagedError, InputError
from recsys_stream.jobs.dead_letters import user_named_in
from recsys_stream.schema.event import decode_event, now
from recsys_stream.schema.kinds import EventTypes, Kind
from recsys_stream.settings import Location
from recsys_stream.state.history import NEVER_ERASED
from recsys_stream.state.offline_state import Erasures, without_erased
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.state.table_pages import row_pages, take_in_pages
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.imports import ImportStore
from recsys_stream.storage.artifacts.segments import SegmentInfo, SegmentStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.log.arrivals import arrival_times
from recsys_stream.storage.log.log import RATINGS, Chunk
from recsys_stream.storage.redis.embedded_log import record_at

_NOTE = "purged"


class Purged(msgspec.Struct, frozen=True):
    """The archive's note of the last purge. It is also the record of erasures that outlives a damaged snapshot."""

    erased: dict[str, int] = {}
    """The time of each erasure, by the user's marker: a hash of their id."""
    folders: frozenset[str] = frozenset()
    """The archive's folders that hold nothing of those users, and need no purge until somebody else is erased."""


def purged_erasures(root: Location) -> Mapping[str, int]:
    """The erasures that the last purge knew of: the time of each, by the user's marker."""
    return _last_purge(root).erased


def purge_archive(root: Location, erasure_marker: Callable[[str], bytes], newest: Snapshot, spill: Path) -> list[str]:
    """Remove the users whom the newest snapshot knows as erased. Returns the folders that were too damaged for it.

    `spill` is a folder for temporary files.
    """
    if not newest.erased:
        return []
    archive = Archive(root)
    last = _last_purge(root)
    clean = last.folders if last.erased == newest.erased else frozenset()
    erasures = Erasures(newest.erased, erasure_marker)
    segments = {info.name: info for info in SegmentStore(root).infos()}
    imports = ImportStore(root).names()
    damaged = []
    for name in archive.names():
        if name in clean:
            continue
        try:
            if name in segments:
                _purge_segment(SegmentStore(root), segments[name], erasures)
            elif name in imports:
                _purge_import(ImportStore(root), name, erasures, spill)
            elif name.isdecimal() and int(name) < newest.number:
                _purge_snapshot(SnapshotStore(root), int(name), erasures, spill)
        except DamagedError:
            damaged.append(name)
    archive.write_note(_NOTE, Purged(newest.erased, frozenset(archive.names()).difference(damaged)))
    return damaged


def _last_purge(root: Location) -> Purged:
    with suppress(DamagedError):
        return Archive(root).read_note(_NOTE, Purged)
    return Purged()


def _purge_snapshot(snapshots: SnapshotStore, number: int, erasures: Erasures, spill: Path) -> None:
    snapshot = snapshots.load(number)
    # A user whom the snapshot already knows as erased has started afresh.
    if (erasures.of(snapshot.user_ids) > erasures.among(snapshot.erased).of(snapshot.user_ids)).any():
        snapshots.save(without_erased(snapshot, erasures, spill))


def _purge_import(imports: ImportStore, name: str, erasures: Erasures, spill: Path) -> None:
    info = imports.info(name)
    if info.kind != "events":
        return
    events = imports.load_events(info)
    erased_at = erasures.of(events.user_ids)
    kept = np.empty(len(events), np.bool_)
    for rows in row_pages(len(events)):
        kept[rows] = np.minimum(events.times[rows], info.arrived) > erased_at[events.users[rows]]
    if not kept.all():
        imports.save_events(info, take_in_pages(events, kept, spill))


def _purge_segment(segments: SegmentStore, info: SegmentInfo, erasures: Erasures) -> None:
    if info.topic != RATINGS:
        return
    segment = segments.load(info)
    records = list(map(record_at, segment.offsets, segment.values))
    arrivals = arrival_times([Chunk(RATINGS, 0, RATINGS, info.start, info.end, records)], {}, now())
    pairs = zip(arrivals.tolist(), segment.values, strict=True)
    values = [b"" if _is_erased(arrived, value, erasures) else value for arrived, value in pairs]
    if values != segment.values:
        segments.save(segment._replace(values=values))


class _AnyType(EventTypes):
    """Takes any other name for an interaction. Whose an event is does not depend on the types that are declared."""

    def kind_of(self, name: str) -> int:
        kind = super().kind_of(name)
        return Kind.INTERACTION if kind is None else kind


_ANY_TYPE = _AnyType()


def _is_erased(arrived: int, value: bytes, erasures: Erasures) -> bool:
    """Whether a record is of an erased user, and arrived or is dated no later than the erasure."""
    try:
        event = decode_event(value, arrived, None, types=_ANY_TYPE)
    except InputError:
        user = user_named_in(value)
        return user is not None and arrived <= erasures.time_of(user)
    erased_at = erasures.time_of(event.user)
    return erased_at != NEVER_ERASED and min(arrived, event.time) <= erased_at
