"""What a folder on disk and a prefix in a bucket have in common."""

from collections.abc import Callable, Mapping
from typing import IO, Any, Protocol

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
