"""Snapshots on disk. Only the newest is kept, so that an erased user is in none after the next."""

from pathlib import Path

import msgspec
import numpy as np

from recsys_stream.artifacts.folder import Contents, folders_in, read_folder, remove_others, write_folder
from recsys_stream.online.history import NEVER_ERASED, Histories
from recsys_stream.online.snapshot import Snapshot
from recsys_stream.schema.item import Item

FORMAT = 1
_FACTS = ("number", "taken_at", "offsets", "config", "counts")
_DOCUMENTS = {"user_ids": list[str], "item_ids": list[str], "catalogue": list[Item], "erased": dict[str, int]}


class SnapshotStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def save(self, snapshot: Snapshot) -> None:
        name = f"{snapshot.number:010d}"
        facts = {fact: getattr(snapshot, fact) for fact in _FACTS}
        arrays = {"starts": snapshot.histories.starts, "entries": snapshot.histories.entries}
        documents = {document: msgspec.json.encode(getattr(snapshot, document)) for document in _DOCUMENTS}
        remove_others(self.root, {path.name for path in folders_in(self.root)})
        write_folder(self.root / name, FORMAT, Contents(facts, arrays, documents))
        remove_others(self.root, {name})

    def newest_number(self) -> int:
        """0 where there is none."""
        return max((int(path.name) for path in folders_in(self.root) if path.name.isdecimal()), default=0)

    def load_newest(self) -> Snapshot:
        contents = read_folder(self.root / f"{self.newest_number():010d}", FORMAT)
        starts = contents.arrays["starts"]
        return Snapshot(
            histories=Histories(starts, contents.arrays["entries"], np.full(len(starts) - 1, NEVER_ERASED)),
            **{fact: contents.manifest[fact] for fact in _FACTS},
            **{name: msgspec.json.decode(contents.documents[name], type=kind) for name, kind in _DOCUMENTS.items()},
        )
