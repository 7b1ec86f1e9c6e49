"""Erasures that no snapshot holds yet.

The embedded log shares Redis's files. If those are lost, the newest snapshot would bring an erased user back, so
each erasure is also noted beside the snapshots: as an empty file whose name is the marker and the time. A note for
a bucket is written to this machine's disk first, so that the worker never waits for the bucket.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.backend import StorageBackend
from recsys_stream.storage.artifacts.background_load import BackgroundLoad
from recsys_stream.storage.artifacts.open_backend import backend_at


class ErasureNotes:
    def __init__(self, root: Location) -> None:
        self._near = backend_at(root if isinstance(root, Path) else root.local)
        self._far = backend_at(root)
        self._moving = BackgroundLoad(root, self._move, None)

    def add(self, erased: Mapping[str, int]) -> None:
        for marker, time in erased.items():
            self._near.write_file(f"{marker}-{time}", b"")

    def pass_on(self) -> None:
        """Start moving the notes on this machine's disk to the bucket, if there is one."""
        if self._near != self._far:
            self._moving.latest()

    def added_to(self, erased: Mapping[str, int]) -> dict[str, int]:
        """The latest time for each marker, here or in `erased`."""
        latest = dict(erased)
        for _, marker, time in self._notes():
            latest[marker] = max(time, latest.get(marker, time))
        return latest

    def drop_covered(self, erased: Mapping[str, int]) -> None:
        for shelf, marker, time in self._notes():
            if erased.get(marker, -1) >= time:
                shelf.remove_file(f"{marker}-{time}")

    def _move(self) -> None:
        for name in self._near.files():
            self._far.write_file(name, b"")
            self._near.remove_file(name)

    def _notes(self) -> Iterator[tuple[StorageBackend, str, int]]:
        """In the order in which notes move, so that one on its way is not missed."""
        for shelf in dict.fromkeys((self._near, self._far)):
            for marker, _, time in (name.partition("-") for name in shelf.files()):
                if time:
                    yield shelf, marker, int(time)
