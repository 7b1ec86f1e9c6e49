"""Training on Spark: one task for each block of users runs the same trainers as one machine does.

The histories reach the tasks as `parquet` files. Spark only starts the tasks (`cluster`): they exchange arrays over a
`mesh` of direct connections. This module itself imports no Spark, which is an optional extra.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from recsys_stream.extras import require
from recsys_stream.schema.progress import Progress
from recsys_stream.settings import Location

if TYPE_CHECKING:
    from recsys_stream.state.snapshot import Snapshot
    from recsys_stream.training.engine import Engine


@dataclass(frozen=True)
class Spark:
    """A cluster to train on. Making one fails at once if the `spark` extra is not installed."""

    master: str
    """Spark's master URL."""
    blocks: int | None = None
    """How many blocks to divide the users into. By default one for each task slot, as far as the data is worth it."""

    def __post_init__(self) -> None:
        for module in ("pyspark", "pyarrow"):
            require(module, extra="spark")

    def holding(self, snapshot: "Snapshot", root: Location, progress: Progress) -> AbstractContextManager["Engine"]:
        """The engine for this snapshot. Its Parquet copy lies under `root`, and goes when the context ends."""
        from recsys_stream.training.spark.engine import on_spark

        return on_spark(self.master, self.blocks, snapshot, root, progress)
