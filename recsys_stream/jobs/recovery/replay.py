"""Compute a later state from an earlier snapshot, by applying the archived imports and the log's past to it offline.

`undo` replays without a mistake, and `restore` replays to get past a damaged snapshot. A history depends only on which
events happened, so the result is what the workers would have stored had the mistake never been sent. Every undone
mistake is noted in the archive, and stays out of later replays.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np

from recsys_stream.jobs.recovery.forgotten import Forgotten
from recsys_stream.jobs.recovery.past_log import LogPosition, read_past
from recsys_stream.jobs.recovery.past_sources import PastReaders, Stretch
from recsys_stream.jobs.row_times import is_row_time_counter, row_time_counters
from recsys_stream.schema.arrays import Longs, Mask
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.imports import Import
from recsys_stream.schema.progress import Progress
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import Location, System
from recsys_stream.state.offline_state import Erasures, OfflineState
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.state.table_pages import pages_with_arrivals
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.imports import ImportStore, folder_name, record_hash
from recsys_stream.storage.log.arrivals import arrival_counter, arrival_times
from recsys_stream.storage.log.batch import Batch, decode_batch
from recsys_stream.storage.log.log import CONSUMED, ITEMS, Chunk, Record
from recsys_stream.storage.redis.config import Config, decode_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.dead_letters import dead_letter_pages
from recsys_stream.storage.redis.embedded_log import applied_counter, is_embedded
from recsys_stream.storage.redis.users import event_counts

_NOTE = "undone"


class Mistake(msgspec.Struct, frozen=True):
    """What one `undo` takes back: some imports, and what arrived from `start` to `end`, in epoch seconds."""

    imports: tuple[Import, ...] = ()
    start: float | None = None
    end: float | None = None

    @property
    def is_in_log(self) -> bool:
        """Whether any of it came through the log."""
        return self.start is not None or any(info.kind == "catalogue" for info in self.imports)

    def covers(self, record: Record) -> bool:
        """Whether a record of the log arrived within the period, its ends included."""
        if self.start is None or self.end is None:
            return False
        return round(self.start * 1000) <= record.milliseconds <= round(self.end * 1000)


class _Undone(msgspec.Struct, frozen=True):
    mistakes: tuple[Mistake, ...] = ()


def undone_mistakes(root: Location) -> tuple[Mistake, ...]:
    """The mistakes that earlier undos took back, oldest first."""
    return Archive(root).read_note(_NOTE, _Undone).mistakes


def note_undone(root: Location, mistake: Mistake) -> None:
    """Keep the mistake out of every later replay."""
    Archive(root).write_note(_NOTE, _Undone((*undone_mistakes(root), mistake)))


@dataclass
class Removed:
    """What a replay has left out because of a mistake."""

    events: int = 0
    users: set[str] = field(default_factory=set)
    items: set[str] = field(default_factory=set)
    catalogue_updates: int = 0

    def add(self, events: EventTable) -> None:
        """Count these events, with their users and items."""
        self.events += len(events)
        self.users.update(events.user_ids)
        self.items.update(filter(None, events.item_ids))


class Replayed(NamedTuple):
    """The state at the end of a replay, and what the replay's own mistake kept out of it."""

    snapshot: Snapshot
    """With the number and the config of the snapshot that the replay started from."""
    removed: Removed


class _MistakeFilter:
    """Tells which imports and records some mistakes take back."""

    def __init__(self, mistakes: Sequence[Mistake], imports: ImportStore) -> None:
        self._mistakes = mistakes
        self.import_names = {folder_name(info) for mistake in mistakes for info in mistake.imports}
        kept = imports.names()
        self._catalogues = [
            (info, imports.load_record_hashes(info))
            for mistake in mistakes
            for info in mistake.imports
            if info.kind == "catalogue" and folder_name(info) in kept
        ]

    def covers(self, chunk: Chunk, record: Record) -> bool:
        """Whether the record arrived in an undone period, or was sent by an undone import of a catalogue."""
        if any(mistake.covers(record) for mistake in self._mistakes):
            return True
        return chunk.topic == ITEMS and any(
            info.first_offsets.get(chunk.name, 0) <= record.offset < (info.end_offsets or {}).get(chunk.name, 0)
            and record_hash(record.value or b"") in hashes
            for info, hashes in self._catalogues
        )


class Replay:
    """One pass from `base` to a later position. The caller has checked that the log between them has no gaps.

    `config` is the system's at that position. `mistake` is taken back as well as those that are already undone.
    """

    def __init__(
        self, system: System, store: Store, base: Snapshot, erasures: Erasures, config: Config, mistake: Mistake
    ) -> None:
        self._system = system
        self._store = store
        self._base = base
        self._forgotten = Forgotten(system.snapshots_dir, store, base)
        self._state = OfflineState(self._forgotten.rest_of_base(system.data_dir), erasures, system.data_dir)
        self._imports = ImportStore(system.snapshots_dir)
        self._new_mistake = _MistakeFilter([mistake], self._imports)
        self._all_mistakes = _MistakeFilter([*undone_mistakes(system.snapshots_dir), mistake], self._imports)
        self._scale = _widest(config.scale, decode_config(base.config.encode()).scale)
        self._types = config.event_types(with_retired=True)
        self._readers = PastReaders(config, system.registry)
        self._removed = Removed()
        self._counts = Counter(base.counts)
        self._now = round(store.clock() * SECOND)

    def run(self, end: LogPosition, progress: Progress) -> Replayed:
        """Apply the imports, and then the log as far as `end`. Nothing is written to Redis or to the archive."""
        with closing(self._state):
            for name in self._imports.names():
                progress("Replaying imports", 0, 0)
                self._replay_import(self._imports.info(name))
            self._replay_log(end, progress)
            snapshot = replace(self._state.snapshot(), offsets=dict(end.offsets), counts=self._final_counts(end))
        return Replayed(snapshot, self._removed)

    def _replay_log(self, end: LogPosition, progress: Progress) -> None:
        dead_letters = {
            (letter.topic, letter.partition, letter.offset, round(letter.timestamp * 1000))
            for page in dead_letter_pages(self._store)
            for _, letter in page
        }
        for chunk in read_past(self._system, self._store, LogPosition.of(self._base), end):
            progress("Replaying the log", 0, 0)
            for stretch in self._readers.stretches(chunk):
                self._replay_stretch(stretch, dead_letters)

    def _replay_import(self, info: Import) -> None:
        """Apply an import of events that the base snapshot lacks, unless it is undone."""
        if info.kind != "events" or info.last_snapshot < self._base.number:
            return
        if folder_name(info) in self._new_mistake.import_names:
            self._removed.add(self._imports.load_events(info))
        if folder_name(info) not in self._all_mistakes.import_names:
            events = self._imports.load_events(info)
            self._state.number_items(events)
            for page, arrivals in pages_with_arrivals(events, info.arrived):
                self._apply(page, arrivals, self._forgotten.in_import(info, page, arrivals))
            for name, time in row_time_counters(info).items():
                self._counts[name] = max(time, self._counts[name])

    def _replay_stretch(self, stretch: Stretch, dead_letters: set[tuple[str, int, int, int]]) -> None:
        """Apply one partition's records, apart from the undone ones and the dead letters.

        A record that became a dead letter stays one, even where the scale has been widened since.
        """
        chunk = stretch.chunk
        if is_embedded(chunk):
            self._counts[applied_counter(chunk.topic)] += len(chunk.records)
        # Every record counts towards the arrivals, so that those which stay keep the times that they had.
        arrivals = arrival_times([chunk], self._counts, self._now)
        records = chunk.records
        accepted = [
            position
            for position, record in enumerate(records)
            if (chunk.topic, chunk.partition, record.offset, record.milliseconds) not in dead_letters
        ]

        positions = [n for n in accepted if not self._all_mistakes.covers(chunk, records[n])]
        kept, times = self._decode(stretch, arrivals, positions)
        offsets = kept.of_events(np.array([records[n].offset for n in positions], np.int64))
        is_forgotten = self._forgotten.in_log(chunk.name, offsets, kept.events, times)
        self._apply(kept.events, times, is_forgotten)
        self._state.describe(kept.updates)

        # An erasure is never undone.
        undone, times = self._decode(
            stretch, arrivals, [n for n in accepted if self._all_mistakes.covers(chunk, records[n])]
        )
        is_erasure = undone.events.kinds == Kind.ERASE
        self._apply(undone.events.take(is_erasure), times[is_erasure])

        # The preview counts only what this undo takes back, and not what earlier ones did.
        removed, _ = self._decode(
            stretch, arrivals, [n for n in accepted if self._new_mistake.covers(chunk, records[n])]
        )
        self._removed.add(removed.events.take(removed.events.kinds != Kind.ERASE))
        self._removed.catalogue_updates += len(removed.updates)

    def _decode(self, stretch: Stretch, arrivals: Longs, positions: list[int]) -> tuple[Batch, Longs]:
        """The stretch's records at these positions, and the arrivals of the events among them."""
        chunk = stretch.chunk._replace(records=[stretch.chunk.records[n] for n in positions])
        batch = decode_batch([chunk], self._scale, stretch.readers, self._types)
        return batch, batch.of_events(arrivals[np.array(positions, np.int64)])

    def _apply(self, events: EventTable, arrivals: Longs, is_forgotten: Mask | None = None) -> None:
        """Merge the events. Those that have been forgotten only count, as they do in Redis."""
        self._counts.update(event_counts(events))
        if is_forgotten is not None and is_forgotten.any():
            events = events.take(~is_forgotten)
            arrivals = arrivals[~is_forgotten]
        self._state.merge(events, arrivals, self._now)

    def _final_counts(self, end: LogPosition) -> dict[str, int]:
        """The counts at the end, with those that the replay has made anew in their place."""
        recounted = {
            *event_counts(EventTable.of([])),
            *map(applied_counter, CONSUMED),
            *map(arrival_counter, end.offsets),
        }
        counts = {name: count for name, count in end.counts.items() if not is_row_time_counter(name)}
        for name, count in self._counts.items():
            if name in recounted or is_row_time_counter(name):
                counts[name] = count
        return counts


def _widest(later: Scale | None, earlier: Scale | None) -> Scale | None:
    """A scale that accepts every rating which was accepted while either was in force."""
    if later is None or earlier is None:
        return later
    return Scale(min(later.low, earlier.low), max(later.high, earlier.high))
