"""The imports in the archive. An import bypasses the log, so a replay needs its own copy of the events."""

import dataclasses
import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np

from recsys_stream.schema.imports import Import
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.folder import Contents

PREFIX = "import-"


class ImportStore:
    def __init__(self, root: Location) -> None:
        self._archive = Archive(root)

    def names(self) -> list[str]:
        """Oldest first."""
        return self._archive.names(PREFIX)

    def info(self, name: str) -> Import:
        return msgspec.convert(self._archive.manifest(name)["import"], Import)

    def save_events(self, info: Import, events: EventTable) -> None:
        self._archive.write(folder_name(info), _contents_of(info, events))

    def load_events(self, info: Import) -> EventTable:
        contents = self._archive.read(folder_name(info))
        columns = {name: msgspec.json.decode(document) for name, document in contents.documents.items()}
        if "attributes" in columns:
            columns["attributes"] = np.array(columns["attributes"], object)
        return EventTable(**columns, **contents.arrays)  # type: ignore[arg-type]

    def save_catalogue(self, info: Import, records: Iterable[bytes]) -> None:
        """A catalogue goes through the log, so only what tells its records from the apps' own is kept."""
        hashes = np.array([record_hash(record) for record in records], np.uint64)
        self._archive.write(folder_name(info), Contents({"import": info}, {"hashes": hashes}, {}))

    def load_record_hashes(self, info: Import) -> set[int]:
        return set(self._archive.read(folder_name(info)).arrays["hashes"].tolist())


def folder_name(info: Import) -> str:
    return f"{PREFIX}{info.first_snapshot:010d}-{round(info.started * 1e6)}"


def record_hash(record: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(record, digest_size=8).digest())


def _contents_of(info: Import, events: EventTable) -> Contents:
    arrays = {}
    documents = {}
    for field in dataclasses.fields(events):
        column = getattr(events, field.name)
        if isinstance(column, list):
            documents[field.name] = msgspec.json.encode(column)
        elif column is not None and column.dtype.hasobject:
            documents[field.name] = msgspec.json.encode(column.tolist())
        elif column is not None:
            arrays[field.name] = column
    return Contents({"import": info}, arrays, documents)
