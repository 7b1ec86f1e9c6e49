"""Packed histories in a temporary file, for a job that changes more of them than it may hold in memory."""

import tempfile
from collections.abc import KeysView
from pathlib import Path
from typing import NamedTuple

from recsys_stream.state import history_pages
from recsys_stream.state.history import ENTRY

_GROWTH = 2
"""A history that outgrows its place gets this many times its length, which keeps the file within four times theirs."""


class _Place(NamedTuple):
    start: int
    length: int
    capacity: int


class HistoryFile:
    """Packed histories by user. Past the size of a page they move to a file in `folder`, which has no name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        page_bytes = history_pages.PAGE_ENTRIES * ENTRY.itemsize
        self._file = tempfile.SpooledTemporaryFile(page_bytes, dir=str(folder))  # noqa: SIM115
        self._places: dict[str, _Place] = {}
        self._end = 0

    def users(self) -> KeysView[str]:
        """Return all who have been written, even with an empty history."""
        return self._places.keys()

    def length_of(self, user: str) -> int:
        """Return the length of the user's history in bytes."""
        return self._places[user].length

    def read(self, user: str) -> bytes:
        """Return the user's history as it was last written."""
        place = self._places[user]
        self._file.seek(place.start)
        return self._file.read(place.length)

    def write(self, histories: dict[str, bytes]) -> None:
        """Add or replace these users' histories."""
        with history_pages.spilling_to(self._folder):
            for user, packed in histories.items():
                self._file.seek(self._place_for(user, len(packed)).start)
                self._file.write(packed)
            self._file.flush()

    def close(self) -> None:
        """Delete the file."""
        self._file.close()

    def _place_for(self, user: str, length: int) -> _Place:
        old = self._places.get(user)
        if old and length <= old.capacity:
            place = _Place(old.start, length, old.capacity)
        else:
            place = _Place(self._end, length, _GROWTH * length if old else length)
            self._end += place.capacity
        self._places[user] = place
        return place
