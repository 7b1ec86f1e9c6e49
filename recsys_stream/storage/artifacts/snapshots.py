"""The snapshots in the archive. Number 0 is the empty state with which the system began."""

import msgspec
import numpy as np

from recsys_stream.errors import DamagedError
from recsys_stream.schema.item import Item
from recsys_stream.settings import Location
from recsys_stream.state.history import NEVER_ERASED, Histories
from recsys_stream.state.profiles import ProfilesByUser
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.background_load import BackgroundLoad
from recsys_stream.storage.artifacts.folder import Contents

_DOCUMENTS = {"user_ids": list[str], "item_ids": list[str], "catalogue": list[Item], "erased": dict[str, int]}


class SnapshotInfo(msgspec.Struct, frozen=True):
    """The fields of a `Snapshot` that its manifest holds."""

    number: int
    taken_at: float
    offsets: dict[str, int]
    config: str
    counts: dict[str, int]


class SnapshotStore:
    def __init__(self, root: Location) -> None:
        self.root = root
        self._archive = Archive(root)
        self._looking = BackgroundLoad(root, self.newest_number, 0)

    def save(self, snapshot: Snapshot) -> None:
        facts = {fact: getattr(snapshot, fact) for fact in SnapshotInfo.__struct_fields__}
        arrays = {"starts": snapshot.histories.starts, "entries": snapshot.histories.entries}
        documents = {document: msgspec.json.encode(getattr(snapshot, document)) for document in _DOCUMENTS}
        documents["profiles"] = msgspec.json.encode(snapshot.histories.profiles)
        documents["first_arrivals"] = msgspec.json.encode(snapshot.first_arrivals)
        self._archive.write(folder_name(snapshot.number), Contents(facts, arrays, documents))

    def numbers(self) -> list[int]:
        """Oldest first, damaged ones included."""
        return [int(name) for name in self._archive.names() if name.isdecimal()]

    def newest_number(self) -> int:
        """0 where there is none."""
        return max(self.numbers(), default=0)

    def newest_seen(self) -> int:
        """The newest number as of the last look. This never waits for a bucket, nor fails with it."""
        return self._looking.latest()

    def infos(self) -> list[SnapshotInfo]:
        """Oldest first, leaving out those whose manifest is damaged."""
        infos = []
        for number in self.numbers():
            try:
                infos.append(msgspec.convert(self._archive.manifest(folder_name(number)), SnapshotInfo))
            except (DamagedError, msgspec.ValidationError):
                continue
        return infos

    def load(self, number: int) -> Snapshot:
        contents = self._archive.read(folder_name(number))
        starts = contents.arrays["starts"]
        profiles = msgspec.json.decode(contents.documents["profiles"], type=ProfilesByUser)
        # Format 1 has no such document.
        first_arrivals = msgspec.json.decode(contents.documents.get("first_arrivals", b"{}"), type=dict[str, bytes])
        return Snapshot(
            first_arrivals=first_arrivals,
            histories=Histories(starts, contents.arrays["entries"], np.full(len(starts) - 1, NEVER_ERASED), profiles),
            **{fact: contents.manifest[fact] for fact in SnapshotInfo.__struct_fields__},
            **{name: msgspec.json.decode(contents.documents[name], type=kind) for name, kind in _DOCUMENTS.items()},
        )

    def load_newest(self) -> Snapshot:
        return self.load(self.newest_number())


def folder_name(number: int) -> str:
    return f"{number:010d}"
