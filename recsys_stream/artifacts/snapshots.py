"""The snapshots in the model store. Only the newest is kept, so that an erased user is in none after the next."""

import msgspec
import numpy as np

from recsys_stream.artifacts.errand import Errand
from recsys_stream.artifacts.folder import Contents, read_folder, write_folder
from recsys_stream.artifacts.shelf import shelf_at
from recsys_stream.online.history import NEVER_ERASED, Histories
from recsys_stream.online.profiles import Profiles
from recsys_stream.online.snapshot import Snapshot
from recsys_stream.schema.item import Item
from recsys_stream.settings import Location

FORMAT = 1
_FACTS = ("number", "taken_at", "offsets", "config", "counts")
_DOCUMENTS = {"user_ids": list[str], "item_ids": list[str], "catalogue": list[Item], "erased": dict[str, int]}


class SnapshotStore:
    def __init__(self, root: Location) -> None:
        self.root, self._shelf = root, shelf_at(root)
        self._looking = Errand(root, self.newest_number, 0)

    def save(self, snapshot: Snapshot) -> None:
        name = f"{snapshot.number:010d}"
        facts = {fact: getattr(snapshot, fact) for fact in _FACTS}
        arrays = {"starts": snapshot.histories.starts, "entries": snapshot.histories.entries}
        documents = {document: msgspec.json.encode(getattr(snapshot, document)) for document in _DOCUMENTS}
        documents["profiles"] = msgspec.json.encode(snapshot.histories.profiles)
        self._shelf.keep_only(set(self._shelf.folders()))
        write_folder(self.root, name, FORMAT, Contents(facts, arrays, documents))
        self._shelf.keep_only({name})

    def newest_number(self) -> int:
        """0 where there is none."""
        return max((int(name) for name in self._shelf.folders() if name.isdecimal()), default=0)

    def newest_seen(self) -> int:
        """The newest number as of the last look. This never waits for a bucket, nor fails with it."""
        return self._looking.latest()

    def load_newest(self) -> Snapshot:
        contents = read_folder(self.root, f"{self.newest_number():010d}", FORMAT)
        starts, profiles = contents.arrays["starts"], msgspec.json.decode(contents.documents["profiles"], type=Profiles)
        return Snapshot(
            histories=Histories(starts, contents.arrays["entries"], np.full(len(starts) - 1, NEVER_ERASED), profiles),
            **{fact: contents.manifest[fact] for fact in _FACTS},
            **{name: msgspec.json.decode(contents.documents[name], type=kind) for name, kind in _DOCUMENTS.items()},
        )
