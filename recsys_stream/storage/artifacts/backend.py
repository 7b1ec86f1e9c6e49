"""The interface to where the model store's files are. `disk` and `bucket` implement it."""

from collections.abc import Callable, Mapping
from typing import IO, Any, Protocol

MANIFEST = "manifest.json"
"""The file that describes a folder. It is written last, so a folder that has it is finished."""
Writer = Callable[[Any], object]
"""Writes a file's bytes to a stream."""


class StorageBackend(Protocol):
    """Files and immutable folders, each either whole or absent. A bucket that fails raises `ServiceError`."""

    def files(self) -> list[str]:
        """The names of the files directly under the root."""

    def folders(self) -> list[str]:
        """The finished folders, last name first."""

    def open(self, name: str) -> IO[bytes]:
        """A file on this machine, so that it can be mapped. Raises `OSError` if there is none of that name."""

    def write_file(self, name: str, content: bytes) -> None:
        """Create or replace a small file in one step."""

    def write_folder(self, name: str, files: Mapping[str, Writer]) -> None:
        """Write a new folder, given a writer for each file's name. The manifest must be the last of `files`."""

    def remove_file(self, name: str) -> None:
        """Delete a file, if it exists."""

    def keep_only(self, folders: set[str]) -> None:
        """Delete every other folder, unfinished ones too. The caller is the only writer."""
