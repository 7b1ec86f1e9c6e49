"""Scrubbing: reading the archive again and again, so that damage raises an alert before a restore meets it."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from recsys_stream.errors import DamagedError, RecsysError
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.errors import RedisError
from recsys_stream.storage.redis.incidents import Incident, clear_incident, open_incidents, report_incident
from recsys_stream.storage.redis.lock import is_retrain_locked

ALERT = "backup_damaged"
_IDLE_PER_WORK = 200
"""The pause after a pass, as a multiple of its length. Scrubbing so takes half a percent of a core and of the disk."""
_SHORTEST_PAUSE_ON_DISK = 5.0
_SHORTEST_PAUSE_IN_BUCKET = 86400.0
"""A bucket checks its own objects, and charges for each download."""


def damaged_folders(root: Location) -> dict[str, str]:
    """What is wrong with each damaged folder of the archive, by its name."""
    archive = Archive(root)
    problems = {}
    for name in archive.names():
        try:
            archive.verify(name)
        except DamagedError as error:
            problems[name] = str(error)
    return problems


def report_damage(store: Store, problems: dict[str, str]) -> None:
    """Raise an alert for each of these folders, and for no other."""
    for incident in open_incidents(store):
        if incident.alert == ALERT and incident.subject not in problems:
            clear_incident(store, ALERT, incident.subject)
    for name, problem in problems.items():
        message = f"{problem}. Check the disk, and run `recsys-stream backup` to save a sound snapshot."
        report_incident(store, Incident(ALERT, name, "warning", message))


def reported_damage(store: Store) -> list[str]:
    """The names of the folders that have an alert."""
    return [incident.subject for incident in open_incidents(store) if incident.alert == ALERT]


class _WriterState(NamedTuple):
    """What shows whether a job has written to the archive during a pass."""

    is_locked: bool
    folders: list[str]


class Scrubber:
    """Checks the archive in a thread, on a small share of the time."""

    def __init__(self, root: Location, store: Store) -> None:
        self._root = root
        self._store = store
        self._due = 0.0

    def start_if_due(self) -> None:
        """Start a pass over the archive, unless one is running or the pause after the last is not over."""
        if time.monotonic() >= self._due:
            self._due = float("inf")
            threading.Thread(target=self._run, name="scrub", daemon=True).start()

    def _run(self) -> None:
        began = time.monotonic()
        try:
            with suppress(RecsysError, RedisError):
                self._scrub()
        finally:
            shortest = _SHORTEST_PAUSE_ON_DISK if isinstance(self._root, Path) else _SHORTEST_PAUSE_IN_BUCKET
            ended = time.monotonic()
            self._due = ended + max(shortest, _IDLE_PER_WORK * (ended - began))

    def _scrub(self) -> None:
        # A job that holds the lock deletes folders, and one that is half deleted looks damaged.
        before = self._writer_state()
        problems = damaged_folders(self._root)
        if not before.is_locked and before == self._writer_state():
            report_damage(self._store, problems)

    def _writer_state(self) -> _WriterState:
        return _WriterState(is_locked=is_retrain_locked(self._store), folders=Archive(self._root).names())
