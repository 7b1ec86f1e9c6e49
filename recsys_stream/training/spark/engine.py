"""The engine that runs each job on the blocks of a Parquet copy of the snapshot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress
from recsys_stream.settings import Location
from recsys_stream.state.history import Histories
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.training.engine import Block, Result
from recsys_stream.training.spark.cluster import Application, application
from recsys_stream.training.spark.parquet import Parts, exported

_SAMPLE_ENTRIES = 2_000_000
# A smaller block spends more time on exchanges than on solves.
_SMALLEST_BLOCK = 1_000_000


@dataclass(frozen=True)
class OnSpark:
    spark: Application
    parts: Parts
    n_items: int
    sample: Interactions
    progress: Progress

    def run(self, job: Callable[[Block], Result]) -> Result:
        parts = self.parts
        n_items = self.n_items

        def work(blocks: Blocks) -> Result:
            return job(Block(parts.read(blocks.index).interactions(n_items), blocks))

        self.progress(f"Training on Spark in {len(parts)} blocks", 0, 0)
        return self.spark.run(len(parts), work)


@contextmanager
def on_spark(
    master: str, blocks: int | None, snapshot: Snapshot, root: Location, progress: Progress
) -> Iterator[OnSpark]:
    histories = snapshot.histories
    n_items = len(snapshot.item_ids)
    progress("Waiting for Spark", 0, 0)
    with application(master) as spark:
        slots = spark.slots()
        blocks = blocks or min(slots, max(len(histories.entries) // _SMALLEST_BLOCK, 2))
        progress("Writing Parquet", 0, 0)
        with exported(histories, root, blocks) as parts:
            yield OnSpark(spark, parts, n_items, _sample(histories).interactions(n_items), progress)


def _sample(histories: Histories) -> Histories:
    """An even sample of all users, and another of those with a profile, who may be few."""
    lengths = np.diff(histories.starts)
    chosen = set[int]()
    for users in (np.arange(len(lengths)), np.array(sorted(histories.profiles), np.int64)):
        chosen.update(users[:: 1 + lengths[users].sum() // _SAMPLE_ENTRIES].tolist())
    return Histories.unpack([histories.between(user, user + 1).pack()[0] for user in sorted(chosen)])
