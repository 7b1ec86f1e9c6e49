"""The storage backend for a folder on disk.

Everything is written under a temporary name, flushed to the disk and then renamed. So after a crash, a file or a folder
is either whole or absent.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from recsys_stream.errors import StorageError
from recsys_stream.storage.artifacts.backend import Writer

_PARTIAL = ".partial-"


@dataclass(frozen=True)
class Disk:
    """A `StorageBackend` in one folder, which the first write creates. Names that start with a dot are ignored."""

    root: Path

    def files(self) -> list[str]:
        """The names of the files directly under the root."""
        return [path.name for path in self.root.glob("[!.]*") if path.is_file()]

    def folders(self) -> list[str]:
        """The finished folders, last name first."""
        return sorted((path.name for path in self.root.glob("[!.]*") if path.is_dir()), reverse=True)

    def open(self, name: str) -> IO[bytes]:
        """Open a file for reading. Raises `OSError` if there is none of that name."""
        return (self.root / name).open("rb")

    def write_file(self, name: str, content: bytes) -> None:
        """Create or replace a file in one step."""
        partial = self.root / (_PARTIAL + name)
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            _flush(partial)
            partial.replace(self.root / name)
            _flush(self.root)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            raise StorageError(f"cannot write {self.root / name}: {error.strerror}") from None

    def write_folder(self, name: str, files: Mapping[str, Writer]) -> None:
        """Write a new folder, which appears only once all its files are on the disk."""
        partial = self.root / (_PARTIAL + name)
        try:
            partial.mkdir(parents=True)
            for file, write in files.items():
                with (partial / file).open("wb") as stream:
                    write(stream)
            _flush(*partial.iterdir(), partial)
            partial.rename(self.root / name)
            _flush(self.root)
        except OSError as error:
            shutil.rmtree(partial, ignore_errors=True)
            raise StorageError(f"cannot write {self.root / name}: {error.strerror or error}") from None

    def remove_file(self, name: str) -> None:
        """Delete a file, if it exists."""
        (self.root / name).unlink(missing_ok=True)

    def keep_only(self, folders: set[str]) -> None:
        """Delete every other folder, unfinished ones too."""
        unfinished = [path.name for path in self.root.glob(f"{_PARTIAL}*")]
        for name in {*self.folders(), *unfinished} - folders:
            shutil.rmtree(self.root / name, ignore_errors=True)


def _flush(*paths: Path) -> None:
    """Wait until these files, or these folders' lists of names, are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
