"""Snapshots in the archive: all of a system's state at one instant, as a folder named by its number.

A retrain reads a snapshot, and a restore puts one back into Redis. Number 0 is the empty state with which the system
began. `storage.redis.snapshots` takes them.
"""

import msgspec
import numpy as np

from recsys_stream.errors import DamagedError
from recsys_stream.schema.item import Item
from recsys_stream.settings import Location
from recsys_stream.state.format_1 import upgrade_entries
from recsys_stream.state.history import NEVER_ERASED, Histories
from recsys_stream.state.links import LinksByUser
from recsys_stream.state.outcomes.settled import SettledByUser
from recsys_stream.state.profiles import ProfilesByUser
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.background_load import BackgroundLoad
from recsys_stream.storage.artifacts.folder import Contents

_DOCUMENTS = {"user_ids": list[str], "item_ids": list[str], "catalogue": list[Item], "erased": dict[str, int]}
"""The fields of a `Snapshot` that are saved as JSON files of their own, with their types."""


class SnapshotInfo(msgspec.Struct, frozen=True):
    """The fields of a `Snapshot` that its manifest holds."""

    number: int
    taken_at: float
    offsets: dict[str, int]
    config: str
    counts: dict[str, int]


class SnapshotStore:
    """The archive's snapshots, by number."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self._archive = Archive(root)
        self._newest = BackgroundLoad(root, self.newest_number, 0)

    def save(self, snapshot: Snapshot) -> None:
        """Write a snapshot, in place of any with the same number."""
        manifest = {field: getattr(snapshot, field) for field in SnapshotInfo.__struct_fields__}
        arrays = {"starts": snapshot.histories.starts, "entries": snapshot.histories.entries}
        documents = {document: msgspec.json.encode(getattr(snapshot, document)) for document in _DOCUMENTS}
        documents["profiles"] = msgspec.json.encode(snapshot.histories.profiles)
        documents["links"] = msgspec.json.encode(snapshot.histories.links)
        documents["settled"] = msgspec.json.encode(snapshot.histories.settled)
        documents["first_arrivals"] = msgspec.json.encode(snapshot.first_arrivals)
        self._archive.write(folder_name(snapshot.number), Contents(manifest, arrays, documents))

    def numbers(self) -> list[int]:
        """The snapshots' numbers, oldest first, damaged ones included."""
        return [int(name) for name in self._archive.names() if name.isdecimal()]

    def newest_number(self) -> int:
        """The highest number, or 0 if there is no snapshot."""
        return max(self.numbers(), default=0)

    def newest_seen(self) -> int:
        """`newest_number`, but from a bucket as of the last look, so that it never waits or fails."""
        return self._newest.latest()

    def infos(self) -> list[SnapshotInfo]:
        """The snapshots' manifests, oldest first, leaving out those that are damaged."""
        infos = []
        for number in self.numbers():
            try:
                infos.append(msgspec.convert(self._archive.manifest(folder_name(number)), SnapshotInfo))
            except (DamagedError, msgspec.ValidationError):
                continue
        return infos

    def load(self, number: int) -> Snapshot:
        """Read a snapshot. Raises `DamagedError` if it is missing, or not as it was written."""
        contents = self._archive.read(folder_name(number))
        starts = contents.arrays["starts"]
        entries = contents.arrays["entries"]
        if contents.manifest["format"] == 1:
            entries = upgrade_entries(entries)
        profiles = msgspec.json.decode(contents.documents["profiles"], type=ProfilesByUser)
        # Format 1 has none of these documents.
        links = msgspec.json.decode(contents.documents.get("links", b"{}"), type=LinksByUser)
        settled = msgspec.json.decode(contents.documents.get("settled", b"{}"), type=SettledByUser)
        first_arrivals = msgspec.json.decode(contents.documents.get("first_arrivals", b"{}"), type=dict[str, bytes])
        return Snapshot(
            first_arrivals=first_arrivals,
            histories=Histories(starts, entries, np.full(len(starts) - 1, NEVER_ERASED), profiles, links, settled),
            **{field: contents.manifest[field] for field in SnapshotInfo.__struct_fields__},
            **{name: msgspec.json.decode(contents.documents[name], type=kind) for name, kind in _DOCUMENTS.items()},
        )

    def item_ids(self, number: int) -> list[str]:
        """A snapshot's `item_ids` alone. Raises `DamagedError` if they are damaged, but not if only the rest is."""
        return msgspec.json.decode(self._archive.document(folder_name(number), "item_ids"), type=list[str])

    def load_newest(self) -> Snapshot:
        """Read the snapshot with the highest number."""
        return self.load(self.newest_number())


def folder_name(number: int) -> str:
    """The name of a snapshot's folder. It is padded, so that names sort by number."""
    return f"{number:010d}"
