"""A snapshot: a system's whole state at one instant. It is what a retrain reads, and the backup of Redis."""

from dataclasses import dataclass, field

from recsys_stream.schema.item import Item
from recsys_stream.state.history import Histories


@dataclass(frozen=True)
class Snapshot:
    """All histories and the catalogue. With the log after `offsets`, this is enough to rebuild Redis."""

    number: int
    taken_at: float
    """In epoch seconds."""
    offsets: dict[str, int]
    """For each partition of the log, where to read on."""
    config: str
    """The shared config, as JSON."""
    counts: dict[str, int]
    """The system's counters, such as that of all events."""
    user_ids: list[str]
    """Sorted. `histories` has the same order."""
    histories: Histories
    item_ids: list[str]
    """In order of item number."""
    catalogue: list[Item]
    erased: dict[str, int]
    """The time of each erasure, by the user's marker (a hash of their id) in hexadecimal."""
    first_arrivals: dict[str, bytes] = field(default_factory=dict)
    """When events that were dated ahead first arrived (see `state.dating`), packed, and by marker as well."""

    @classmethod
    def empty(cls, config: str) -> "Snapshot":
        """Return snapshot 0: a system before its first event."""
        return cls(
            number=0,
            taken_at=0.0,
            offsets={},
            config=config,
            counts={},
            user_ids=[],
            histories=Histories.empty(0),
            item_ids=[],
            catalogue=[],
            erased={},
        )
