"""The whole state at one instant."""

from dataclasses import dataclass, field

from recsys_stream.schema.item import Item
from recsys_stream.state.history import Histories


@dataclass(frozen=True)
class Snapshot:
    """With the log after `offsets`, this is enough to rebuild Redis. Users are sorted by id."""

    number: int
    taken_at: float
    offsets: dict[str, int]
    config: str
    """The shared config, as JSON."""
    counts: dict[str, int]
    user_ids: list[str]
    histories: Histories
    item_ids: list[str]
    catalogue: list[Item]
    erased: dict[str, int]
    """The time of each erasure, by its marker in hexadecimal."""
    first_arrivals: dict[str, bytes] = field(default_factory=dict)
    """The packed notes of `state.dating`, by marker as well."""

    @classmethod
    def empty(cls, config: str) -> "Snapshot":
        """Snapshot 0: a system before its first event."""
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
