"""What a folder on disk and a prefix in a bucket have in common."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Protocol

from recsys_stream.extras import require
from recsys_stream.settings import Location

MANIFEST = "manifest.json"
Writer = Callable[[Any], object]
"""Writes a file's bytes to a stream."""


class StorageBackend(Protocol):
    """Files and immutable folders, each either whole or absent. A bucket that fails raises `ServiceError`."""

    def files(self) -> list[str]: ...

    def folders(self) -> list[str]:
        """The finished folders, last name first."""

    def open(self, name: str) -> IO[bytes]:
        """A file on this machine, so that it can be mapped. Raises `OSError` if there is none of that name."""

    def write_file(self, name: str, content: bytes) -> None: ...

    def write_folder(self, name: str, files: Mapping[str, Writer]) -> None:
        """The manifest is the last of `files`."""

    def remove_file(self, name: str) -> None: ...

    def keep_only(self, folders: set[str]) -> None:
        """Delete every other folder, unfinished ones too. The caller is the only writer."""


@functools.cache
def backend_at(root: Location) -> StorageBackend:
    if isinstance(root, Path):
        from recsys_stream.storage.artifacts.disk import Disk

        return Disk(root)
    require("s3fs", extra="s3")
    from recsys_stream.storage.artifacts.bucket import Bucket

    return Bucket(root)
