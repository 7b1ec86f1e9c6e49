"""The archive: the folder of the model store that holds snapshots, imports and the embedded log.

    0000000007/            a snapshot, by its number
    import-…/  log-…/      an import, and a segment of the embedded log
    store.json             the model store's id
    purged.json            the erasures that have been removed from all of the above
    forgotten.json         the idle users who were forgotten since the oldest snapshot
    undone.json            what `undo` has taken back
    lost-imports.json      the imports that were deleted as damaged

Folders never change. To remove an erased user from one, it is written again as NAME.r1, NAME.r2 and so on, and the
earlier revision is then deleted. Callers know a folder by its name without the revision.
"""

import uuid
from collections.abc import Collection
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from recsys_stream.errors import DamagedError
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.backend import MANIFEST
from recsys_stream.storage.artifacts.folder import (
    Contents,
    read_document,
    read_folder,
    read_folder_document,
    verify_folder,
    write_document,
    write_folder,
)
from recsys_stream.storage.artifacts.open_backend import backend_at

FORMAT = 2
TRAINING_COPY = "parquet"
"""The folder in which a retrain on Spark keeps its copy of a snapshot while it runs. It is no part of the backup."""
_REVISION = ".r"
Note = TypeVar("Note", bound=msgspec.Struct)


class _StoreId(msgspec.Struct):
    id: str = ""


class Archive:
    """The archive under one root: its folders, and its notes, which are the small JSON files beside them.

    Only the holder of the retrain lock writes folders.
    """

    def __init__(self, root: Location) -> None:
        self.root = root
        self._backend = backend_at(root)

    def names(self, prefix: str = "") -> list[str]:
        """The names that start with the prefix, in ascending order."""
        return sorted(name for name in self._revisions() if name.startswith(prefix) and name != TRAINING_COPY)

    def write(self, name: str, contents: Contents) -> None:
        """Add a folder, or replace it with a new revision."""
        revisions = self._revisions()
        self._keep(revisions)  # This frees the space of a write that was cut short.
        revisions[name] = revisions.get(name, -1) + 1
        write_folder(self.root, _folder(name, revisions[name]), FORMAT, contents)
        self._keep(revisions)

    def read(self, name: str) -> Contents:
        """All that the folder holds. Raises `DamagedError` if it is not as it was written."""
        return read_folder(self.root, self._current(name), FORMAT)

    def document(self, name: str, stem: str) -> bytes:
        """One of the folder's documents. Raises `DamagedError` if that or the manifest is not as it was written."""
        return read_folder_document(self.root, self._current(name), stem, FORMAT)

    def manifest(self, name: str) -> dict[str, Any]:
        """The folder's manifest, without reading its other files."""
        return read_document(self.root, f"{self._current(name)}/{MANIFEST}", FORMAT)

    def verify(self, name: str) -> None:
        """Raise `DamagedError` if the folder is not as it was written."""
        verify_folder(self.root, self._current(name), FORMAT)

    def remove(self, names: Collection[str]) -> None:
        """Delete these folders, in all their revisions."""
        if names:
            self._keep({name: revision for name, revision in self._revisions().items() if name not in names})

    def read_note(self, name: str, kind: type[Note]) -> Note:
        """A small JSON file beside the folders. One that does not exist has the defaults of its type."""
        if f"{name}.json" not in self._backend.files():
            return kind()
        return msgspec.convert(read_document(self.root, f"{name}.json", FORMAT), kind)

    def write_note(self, name: str, note: msgspec.Struct) -> None:
        """Replace a note in one step."""
        write_document(self.root, f"{name}.json", FORMAT, msgspec.structs.asdict(note))

    def store_id(self) -> str:
        """The id that tells this model store from others, wherever it is mounted. Empty until it is given one."""
        with suppress(DamagedError):
            return self.read_note("store", _StoreId).id
        return ""

    def ensure_store_id(self) -> str:
        """The model store's id, after giving it a random one if it has none."""
        if not self.store_id():
            self.write_note("store", _StoreId(uuid.uuid4().hex))
        return self.store_id()

    def _revisions(self) -> dict[str, int]:
        """The latest revision of each folder."""
        latest: dict[str, int] = {}
        for folder in self._backend.folders():
            name, separator, revision = folder.rpartition(_REVISION)
            if not (separator and revision.isdecimal()):
                name = folder
                revision = "0"
            latest[name] = max(latest.get(name, 0), int(revision))
        return latest

    def _current(self, name: str) -> str:
        """The name under which the folder's latest revision is stored."""
        return _folder(name, self._revisions().get(name, 0))

    def _keep(self, revisions: dict[str, int]) -> None:
        """Delete every folder but these revisions."""
        self._backend.keep_only({_folder(name, revision) for name, revision in revisions.items()})


def _folder(name: str, revision: int) -> str:
    return f"{name}{_REVISION}{revision}" if revision else name
