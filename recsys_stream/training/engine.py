"""Where training runs. A job is written for one block of users, and an engine runs it on every block."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.state.snapshot import Snapshot

Result = TypeVar("Result")


class Block(NamedTuple):
    """What a job gets: the rows of some of the snapshot's users, and the way to the other blocks."""

    data: Interactions
    blocks: Blocks = ONE_BLOCK
    progress: Progress = silent


class Engine(Protocol):
    @property
    def sample(self) -> Interactions:
        """The users that this process holds itself: all, or an even sample of them."""

    def run(self, job: Callable[[Block], Result], /) -> Result:
        """The first block's result. The job may run in other processes, so it must not refer to a connection."""


@dataclass(frozen=True)
class OneMachine:
    sample: Interactions
    progress: Progress = silent

    @classmethod
    def of(cls, snapshot: Snapshot, progress: Progress = silent) -> "OneMachine":
        return cls(snapshot.histories.interactions(len(snapshot.item_ids)), progress)

    def run(self, job: Callable[[Block], Result]) -> Result:
        return job(Block(self.sample, progress=self.progress))
