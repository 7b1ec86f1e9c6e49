"""What both kinds of log have in common."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

RATINGS = "ratings"
ITEMS = "items"
DEAD_LETTERS = "dead-letters"
CONSUMED = (RATINGS, ITEMS)
MAX_CHUNK = 2048
"""Records in one batch. It bounds a worker's memory, and how long a commit holds Redis."""


class Record(NamedTuple):
    offset: int
    milliseconds: int
    value: bytes | None
    dated_by_producer: bool = False
    """Whether `milliseconds` is from the sender's clock and not the log's, as on a Kafka topic with CreateTime."""

    @property
    def arrived(self) -> int:
        """The last microsecond of its millisecond. `arrivals.arrival_times` tells apart the records that share it."""
        return self.milliseconds * 1000 + 999


class Chunk(NamedTuple):
    """One partition's records from offset `start` up to `end`. Its offset is stored under `name`."""

    topic: str
    partition: int
    name: str
    start: int
    end: int
    records: Sequence[Record]


class Log(Protocol):
    """The writing end."""

    async def append(self, topic: str, records: Sequence[tuple[str, bytes]]) -> dict[str, int]:
        """Add keyed records, durably. Returns the offset that each touched partition has once they are applied."""

    async def ends(self) -> dict[str, int]:
        """The offset that each partition has once all its records are applied."""

    async def ping(self) -> None:
        """Raise if the log cannot take records now."""

    async def close(self) -> None: ...
