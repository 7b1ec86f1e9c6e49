"""Forget idle users, and keep them from coming back out of the archive or the log.

Earlier snapshots, imports and the log still hold a forgotten user's events for some days. So the archive has a note of
who was forgotten when, and an undo or a restore leaves out what those users had then. What they sent afterwards stays,
whatever its date. The note names a user only by their marker, and only while a snapshot from before is kept.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from recsys_stream.errors import DamagedError
from recsys_stream.schema.arrays import Longs, Mask
from recsys_stream.schema.event import SECOND, UNTIMED, Kind
from recsys_stream.schema.imports import Import
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import Location
from recsys_stream.state.history import NEVER_ERASED, Histories
from recsys_stream.state.history_pages import Page
from recsys_stream.state.rewriting import rewritten
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.forgetting import forget_users, idle_users
from recsys_stream.storage.redis.offsets import stored_offsets
from recsys_stream.telemetry import log

_NOTE = "forgotten"


class _Sweep(msgspec.Struct, frozen=True):
    """One time that idle users were forgotten."""

    at: float
    """On Redis's clock."""
    before: int
    """All the events that those users had were older than this time, in microseconds."""
    offsets: dict[str, int]
    """How far the log had been applied."""
    markers: frozenset[str]


class _Sweeps(msgspec.Struct, frozen=True):
    sweeps: tuple[_Sweep, ...] = ()


def forget_idle_users(root: Location, store: Store) -> int:
    """Forget the users who are past `config.forget_after`, and return their number.

    The caller holds the retrain lock, and saves a snapshot next, which takes them out of the item statistics.
    """
    config = read_config(store)
    if config.forget_after is None:
        return 0
    now = store.clock()
    before = round((now - config.forget_after) * SECOND)
    earlier = _read_sweeps(root)

    def note(users: Sequence[str]) -> None:
        sweep = _Sweep(now, before, stored_offsets(store), frozenset(_markers_of(store, users)))
        Archive(root).write_note(_NOTE, _Sweeps((*earlier, sweep)))

    idle = idle_users(store, before)
    if idle:
        note(idle)  # First, as this job may be killed.
    forgotten = forget_users(store, config, idle, before)
    if idle:
        note(forgotten)  # Some may have become active meanwhile.
    return len(forgotten)


def drop_sweeps_before(root: Location, moment: float) -> None:
    """Remove from the note all who were forgotten before this time, which is that of the oldest snapshot."""
    sweeps = _read_sweeps(root)
    kept = tuple(sweep for sweep in sweeps if sweep.at > moment)
    if len(kept) < len(sweeps):
        Archive(root).write_note(_NOTE, _Sweeps(kept))


class Forgotten:
    """Tells what has been forgotten of a snapshot, and of the imports and the log after it."""

    def __init__(self, root: Location, store: Store, base: Snapshot) -> None:
        self._store = store
        self._base = base
        self._sweeps = [sweep for sweep in _read_sweeps(root) if sweep.at > base.taken_at]

    def rest_of_base(self, spill: Path) -> Snapshot:
        """Return the snapshot without what has been forgotten. `spill` is a folder for temporary files."""
        return rewritten(self._base, self._rest_of_page, spill) if self._sweeps else self._base

    def in_import(self, info: Import, events: EventTable, arrivals: Longs) -> Mask:
        """[events]: which of an import's events have been forgotten."""
        is_forgotten = np.zeros(len(events), np.bool_)
        for sweep in self._sweeps:
            if info.started <= sweep.at:
                is_forgotten |= self._in_sweep(sweep, events, arrivals)
        return is_forgotten

    def in_log(self, partition: str, offsets: Longs, events: EventTable, arrivals: Longs) -> Mask:
        """[events]: which of the events at these offsets of a partition have been forgotten."""
        is_forgotten = np.zeros(len(events), np.bool_)
        for sweep in self._sweeps:
            was_applied = offsets < sweep.offsets.get(partition, 0)
            if was_applied.any():
                is_forgotten |= was_applied & self._in_sweep(sweep, events, arrivals)
        return is_forgotten

    def _rest_of_page(self, page: Page) -> Histories:
        markers = _markers_of(self._store, page.ids)
        until = np.full(len(markers), NEVER_ERASED)
        for sweep in self._sweeps:
            until = np.maximum(until, np.where(_are_among(markers, sweep), sweep.before - 1, NEVER_ERASED))
        return page.histories.erased_until(until)

    def _in_sweep(self, sweep: _Sweep, events: EventTable, arrivals: Longs) -> Mask:
        """[events]: those of the sweep's users that were old enough for it. An erasure outlasts forgetting."""
        times = np.where(events.times == UNTIMED, arrivals, np.minimum(events.times, arrivals))
        is_swept = _are_among(_markers_of(self._store, events.user_ids), sweep)[events.users]
        return np.asarray(is_swept & (times < sweep.before) & (events.kinds != Kind.ERASE))


def _markers_of(store: Store, users: Iterable[str]) -> list[str]:
    return [store.erasure_marker(user).hex() for user in users]


def _are_among(markers: Sequence[str], sweep: _Sweep) -> Mask:
    return np.array([marker in sweep.markers for marker in markers], np.bool_)


def _read_sweeps(root: Location) -> tuple[_Sweep, ...]:
    """A damaged note must stop no backup or restore."""
    archive = Archive(root)
    try:
        return archive.read_note(_NOTE, _Sweeps).sweeps
    except DamagedError as error:
        log.warning("an undo or a restore may bring forgotten users back until the next snapshot", cause=str(error))
        return ()
