"""The steps around an import that make it safe to kill, and possible to undo. The caller holds the retrain lock.

While an import runs, the system's config marks it as unfinished, with a digest of its content. If it is killed, the
mark stays, and blocks retrains and other imports until the same content is imported again or undone. A copy of each
import goes into the archive, from which a replay can apply it or leave it out.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec

from recsys_stream.jobs.identity import require_own_store
from recsys_stream.jobs.imports.bulk_load import UnfinishedImportError, load_events
from recsys_stream.jobs.recovery.save import save_origin
from recsys_stream.jobs.row_times import date_rows, row_time_counters
from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.imports import Import
from recsys_stream.schema.progress import Progress
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import System
from recsys_stream.storage.artifacts.imports import ImportStore
from recsys_stream.storage.redis.config import read_config, update_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.counts import set_counts
from recsys_stream.storage.redis.mix import review_import


def write_import(
    system: System, store: Store, file: str, events: EventTable, untimed: Mask | None, progress: Progress
) -> None:
    """Merge the events into the histories, and archive a copy. `untimed` marks the rows that have no time."""
    info = _begin(system, store, file=file, kind="events", digest=_digest_of(events))
    if events.attributes is not None:
        # A file of users has no times. The reader has dated its rows by this host's clock, which may be wrong.
        events = replace(events, times=events.times - events.times.max() + info.arrived)
    if untimed is not None and untimed.any():
        counts = store.counts()
        began_on_format_1 = bool(read_config(store).identity.adopted_snapshot)
        events, row_times = date_rows(events, untimed, info.digest, counts, began_on_format_1=began_on_format_1)
        info = msgspec.structs.replace(info, row_times=row_times)
        counters = {name: max(time, counts.get(name, 0)) for name, time in row_time_counters(info).items()}
        set_counts(store, counters)
    with _marked_unfinished(store, info):
        review_import(store, events, file)
        load_events(store, events, progress, info.arrived)
        ImportStore(system.snapshots_dir).save_events(info, events)


class CatalogueImport:
    """The import of a catalogue, whose records the caller sends through the log.

    Create it before the first record is sent, with the log's end `offsets`, and call `finish` when all are applied. The
    records and the two sets of offsets let `undo` tell the import from the apps' own updates.
    """

    def __init__(
        self, system: System, store: Store, file: str, records: Sequence[bytes], offsets: Mapping[str, int]
    ) -> None:
        self._store = store
        self._imports = ImportStore(system.snapshots_dir)
        self._records = records
        digest = _digest(*records)
        self._info = _begin(system, store, file=file, kind="catalogue", digest=digest, first_offsets=dict(offsets))
        self._imports.save_catalogue(self._info, records)
        update_config(store, lambda _: {"unfinished_import": self._info})

    def finish(self, offsets: Mapping[str, int]) -> None:
        """Archive the log's end `offsets` after the last record, and clear the mark of an unfinished import."""
        self._imports.save_catalogue(msgspec.structs.replace(self._info, end_offsets=dict(offsets)), self._records)
        update_config(self._store, lambda _: {"unfinished_import": None})


def _begin(system: System, store: Store, **fields: Any) -> Import:
    """Describe a new import, or resume the unfinished one if this is the same content. `fields` are of `Import`."""
    require_own_store(system, store)
    config = read_config(store)
    unfinished = config.unfinished_import
    if unfinished and unfinished.digest == fields["digest"]:
        return msgspec.structs.replace(unfinished, last_snapshot=config.snapshot)
    if unfinished and unfinished.digest:
        raise UnfinishedImportError(f"nothing was imported. {unfinished.trouble}")
    save_origin(system, store)
    return Import(started=store.clock(), first_snapshot=config.snapshot, last_snapshot=config.snapshot, **fields)


@contextmanager
def _marked_unfinished(store: Store, info: Import) -> Iterator[None]:
    """Mark the import as unfinished for the length of the block. The mark stays if the block raises."""
    update_config(store, lambda _: {"unfinished_import": info})
    yield
    update_config(store, lambda _: {"unfinished_import": None})


def _digest_of(events: EventTable) -> str:
    """A hash that is the same whenever the same file is read."""
    parts = [msgspec.json.encode([events.user_ids, events.item_ids])]
    parts += [column.tobytes() for column in (events.users, events.items, events.kinds, events.ratings)]
    if events.attributes is None:
        parts.append(events.times.tobytes())
    else:
        # The profiles of a file of users are dated by the time of reading, which differs from one run to the next.
        parts.append(msgspec.json.encode(events.attributes.tolist()))
    return _digest(*parts)


def _digest(*parts: bytes) -> str:
    digest = hashlib.blake2b(digest_size=12)
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
