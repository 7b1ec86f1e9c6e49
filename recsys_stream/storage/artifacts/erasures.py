"""Notes of the erasures that no snapshot holds yet, kept in the model store.

The embedded log shares Redis's files. If those are lost, the newest snapshot would bring an erased user back. So each
erasure is also noted as an empty file named `MARKER-TIME`, where the marker is a hash of the user's id in hexadecimal.
A note for a bucket is written to this machine's disk first, so that the worker never waits for the bucket.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.backend import StorageBackend
from recsys_stream.storage.artifacts.background_load import BackgroundLoad
from recsys_stream.storage.artifacts.open_backend import backend_at


class ErasureNotes:
    """The notes under one root. Every mapping here is from a marker to the time of its erasure."""

    def __init__(self, root: Location) -> None:
        self._local = backend_at(root if isinstance(root, Path) else root.local)
        self._final = backend_at(root)
        self._moving = BackgroundLoad(root, self._move, None)

    def add(self, erased: Mapping[str, int]) -> None:
        """Note these erasures durably, on this machine's disk."""
        for marker, time in erased.items():
            self._local.write_file(f"{marker}-{time}", b"")

    def pass_on(self) -> None:
        """Start moving the notes on this machine's disk to the bucket, if there is one."""
        if self._local != self._final:
            self._moving.latest()

    def added_to(self, erased: Mapping[str, int]) -> dict[str, int]:
        """`erased` together with the noted erasures. Each marker has its latest time."""
        latest = dict(erased)
        for _, marker, time in self._notes():
            latest[marker] = max(time, latest.get(marker, time))
        return latest

    def drop_covered(self, erased: Mapping[str, int]) -> None:
        """Delete each note for which `erased` has the same erasure or a later one."""
        for backend, marker, time in self._notes():
            if erased.get(marker, -1) >= time:
                backend.remove_file(f"{marker}-{time}")

    def _move(self) -> None:
        for name in self._local.files():
            self._final.write_file(name, b"")
            self._local.remove_file(name)

    def _notes(self) -> Iterator[tuple[StorageBackend, str, int]]:
        """Each note's backend, marker and time. Local ones come first, so that one which moves meanwhile is found."""
        backends = [self._local] if self._local == self._final else [self._local, self._final]
        for backend in backends:
            for name in backend.files():
                marker, _, time = name.partition("-")
                if time:
                    yield backend, marker, int(time)
