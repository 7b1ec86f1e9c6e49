"""Erasures that no snapshot holds yet.

The embedded log shares Redis's files. If those are lost, the newest snapshot would bring an erased user back, so
each erasure is also noted beside the snapshots: as an empty file whose name is the marker and the time.
"""

from collections.abc import Mapping
from pathlib import Path

from recsys_stream.artifacts.folder import flush
from recsys_stream.errors import StorageError


class ErasureNotes:
    def __init__(self, root: Path) -> None:
        self._root = root

    def add(self, erased: Mapping[str, int]) -> None:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            for marker, time in erased.items():
                (self._root / f"{marker}-{time}").touch()
            flush(self._root)
        except OSError as error:
            raise StorageError(f"cannot note an erasure in {self._root}: {error.strerror}") from None

    def added_to(self, erased: Mapping[str, int]) -> dict[str, int]:
        """The latest time for each marker, here or in `erased`."""
        latest = dict(erased)
        for _, marker, time in self._notes():
            latest[marker] = max(time, latest.get(marker, time))
        return latest

    def drop_covered(self, erased: Mapping[str, int]) -> None:
        for path, marker, time in self._notes():
            if erased.get(marker, -1) >= time:
                path.unlink()

    def _notes(self) -> list[tuple[Path, str, int]]:
        return [(path, path.name.split("-")[0], int(path.name.split("-")[1])) for path in self._root.glob("[!.]*-*")]
