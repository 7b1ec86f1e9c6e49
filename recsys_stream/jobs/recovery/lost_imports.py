"""Remember the imports whose damaged copy was deleted from the archive, so that no replay silently goes without them.

An import bypasses the log, so a replay from a snapshot that predates it needs the archive's copy. Once that is gone,
its events are only in Redis and in later snapshots, and such a replay would lose them.
"""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from recsys_stream.errors import DamagedError
from recsys_stream.jobs.recovery.replay import Mistake, undone_mistakes
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.imports import ImportStore, folder_name

_NOTE = "lost-imports"


class _LostImports(msgspec.Struct, frozen=True):
    held_from: dict[str, int] = {}
    """By each import's folder name, the number of the first snapshot that is known to hold all its events."""


def note_lost_imports(root: Location, damaged: Collection[str], newest_snapshot: int) -> None:
    """Note the imports among these damaged folders. Call it before they are deleted, and after saving a snapshot."""
    if not damaged:
        return
    imports = ImportStore(root)
    lost = {}
    for name in set(imports.names()).intersection(damaged):
        try:
            info = imports.info(name)
        except DamagedError:
            lost[name] = newest_snapshot
        else:
            if info.kind == "events":  # A catalogue's records are in the log.
                lost[name] = info.last_snapshot + 1
    if lost:
        archive = Archive(root)
        with suppress(DamagedError):  # A damaged note must not stop the backups.
            lost |= archive.read_note(_NOTE, _LostImports).held_from
        archive.write_note(_NOTE, _LostImports(lost))


def gaps_in_imports(root: Location, base_snapshot: int, mistake: Mistake) -> list[str]:
    """A sentence for each lost import that a replay from this snapshot needs. One that is undone is not needed."""
    lost = Archive(root).read_note(_NOTE, _LostImports).held_from
    undone = {folder_name(info) for each in (*undone_mistakes(root), mistake) for info in each.imports}
    return [
        f"The archive's copy of an import, {name}, was damaged and has been deleted."
        for name, held_from in lost.items()
        if base_snapshot < held_from and name not in undone
    ]
