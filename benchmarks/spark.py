"""Training on a Spark standalone cluster with two executors: quality against one machine, and speed against MLlib.

Run `python -m benchmarks.spark [quality] [mllib]`; with no name, both run. MLlib takes some minutes. RECSYS_TEST_DATA
names the folder of the real data sets. MLlib is at its best where it finds libblas.so.3 and liblapack.so.3.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession

from benchmarks import datasets
from benchmarks.rating import Split
from benchmarks.timing import Row, show
from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.evaluation.metrics import gains
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import replay_of
from recsys_stream.kernels import als
from recsys_stream.kernels.ridge import Rows
from recsys_stream.model.model import Model
from recsys_stream.model.taste import fit_taste
from recsys_stream.online.engine import Block
from recsys_stream.online.history import histories_of
from recsys_stream.online.training import train
from recsys_stream.params import Params
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.progress import silent
from recsys_stream.schema.table import EventTable
from recsys_stream.spark.cluster import Application, application
from recsys_stream.spark.engine import OnSpark
from recsys_stream.spark.parquet import exported
from tests.spark.standalone import standalone

BLOCKS = 2
# The shape of MovieLens 10M.
EVENTS, USERS, ITEMS = 10_000_054, 69_878, 10_677
# MLlib multiplies λ by each row's count and we do not, so the objectives are the same only where λ is negligible.
RANK, ALPHA, LAMBDA = TasteParams().factors, TasteParams().alpha, 0.01
MOST_SWEEPS = 30


@contextmanager
def cluster() -> Iterator[tuple[Application, Path]]:
    memory = {"spark.executor.memory": "3g", "spark.driver.memory": "2g"}
    with TemporaryDirectory() as folder, standalone(Path(folder), memory) as url, application(url) as spark:
        yield spark, Path(folder) / "snapshots"


@contextmanager
def holding(spark: Application, root: Path, events: EventTable) -> Iterator[OnSpark]:
    """The engine, with all users as its sample."""
    histories, items = histories_of(events.by_user_id())
    with exported(histories, root, BLOCKS) as parts:
        yield OnSpark(spark, parts, len(items), histories.interactions(len(items)), silent)


def same_on_both(engine: OnSpark, measure: Callable[[], float]) -> tuple[float, float]:
    """The figure when `Recommender.fit` gets its model from the engine, which holds the same events; and without."""

    def on_spark(_: object, items: Any, params: Params, *__: object, **___: object) -> Model:
        return engine.run(lambda block: train(block.data, items, params, blocks=block.blocks))

    with patch("recsys_stream.recommender.train", on_spark):
        ours = measure()
    return ours, measure()


def rmse(split: Split) -> float:
    recommender, test = Recommender().fit(split.train), split.test
    users, items = np.array(test.user_ids)[test.users].tolist(), np.array(test.item_ids)[test.items].tolist()
    return split.rmse(recommender.predict(users, items, test.times / 1e6))


def ndcg(run: Any) -> float:
    return float(gains(run, *replay_lists(run, Params(), 10)).mean())


def quality(spark: Application, root: Path) -> Iterator[Row]:
    for name in datasets.RATED:
        split = Split.of(name)
        with holding(spark, root, split.train) as engine:
            ours, peer = same_on_both(engine, partial(rmse, split))
        yield Row(f"{name}: RMSE", ours, peer, "", peer / (peer + 0.003), note=f"{ours:.5f}, one machine {peer:.5f}")
    for name in datasets.NAMES:
        data = datasets.load(name)
        run = replay_of(data.events, data.liked_from)
        with holding(spark, root, run.events.take(slice(run.cut))) as engine:
            ours, peer = same_on_both(engine, partial(ndcg, run))
        yield Row(f"{name}: NDCG@10", ours, peer, "", 0.97, True, f"{ours:.5f}, one machine {peer:.5f}")


def loss(block: Block, users: Floats, items: Floats) -> float:
    """Σ (1 + αp)(p - x·q)² over all pairs, where p is 1 for a pair with an event."""
    data = block.data
    scores = np.concatenate([items[seen] @ users[n] for n, seen in enumerate(np.split(data.items, data.starts[1:-1]))])
    seen = np.sum((1 + ALPHA) * (1 - scores) ** 2 - scores**2, dtype=np.float64)
    return block.blocks.sum(float(seen + np.sum(als.gram(users) * als.gram(items))))


def sweeps_to_reach(target: float, n_items: int, block: Block) -> tuple[TasteParams, float]:
    """A run's last sweep differs from its others, so each count that comes near is run anew."""
    rows = Rows(block.data.starts, block.data.items, np.ones(len(block.data), np.float32))
    longest = als.sweeps(rows, n_items, TasteParams(RANK, LAMBDA, ALPHA, MOST_SWEEPS), 0, block.blocks)
    near = next((n for n, factors in enumerate(longest, 1) if loss(block, *factors) <= target), MOST_SWEEPS)
    for count in range(near, MOST_SWEEPS + 1):
        params = TasteParams(RANK, LAMBDA, ALPHA, count)
        *_, factors = als.sweeps(rows, n_items, params, 0, block.blocks)
        if (reached := loss(block, *factors)) <= target:
            return params, reached
    raise RuntimeError(f"{MOST_SWEEPS} sweeps did not reach the loss of MLlib")


def mllib(engine: OnSpark) -> tuple[float, float, int]:
    """Its seconds, from rows that are already in the executors' memory; its loss; and its default iterations."""
    files = SparkSession(engine.spark.context).read.parquet(*map(str, sorted(engine.parts.root.rglob("*.parquet"))))
    numbered = files.selectExpr("item", "_metadata.file_name AS file", "_metadata.row_index AS place")
    firsts = ", ".join(map(str, engine.parts.cuts))
    user = f"int(place + array({firsts})[int(regexp_extract(file, '([0-9]+)'))]) AS user"
    rows = numbered.selectExpr(user, "explode(array_distinct(item)) AS item", "float(1) AS rating").cache()
    assert rows.count() == len(engine.sample)
    peer = ALS(rank=RANK, implicitPrefs=True, alpha=ALPHA, regParam=LAMBDA * USERS / EVENTS, seed=0)
    began = time.perf_counter()
    model = peer.setNumBlocks(BLOCKS).fit(rows)
    seconds = time.perf_counter() - began
    users, items = np.zeros((engine.sample.n_users, RANK), np.float32), np.zeros((engine.n_items, RANK), np.float32)
    for table, factors in ((users, model.userFactors), (items, model.itemFactors)):
        for number, vector in factors.collect():
            table[number] = vector
    return seconds, loss(Block(engine.sample), users, items), peer.getMaxIter()


def against_mllib(spark: Application, root: Path) -> Iterator[Row]:
    with holding(spark, root, power_law_events(EVENTS, USERS, ITEMS, seed=0)) as engine:
        n_items, (theirs, target, iterations), their_load = engine.n_items, mllib(engine), os.getloadavg()[0]
        params, reached = engine.run(partial(sweeps_to_reach, target, n_items))
        began = time.perf_counter()
        engine.run(
            lambda block: fit_taste(
                block.data, np.ones(len(block.data), np.float32), n_items, params, 0, blocks=block.blocks
            )
        )
        ours = time.perf_counter() - began
    note = f"loss {reached:.5g} after {params.sweeps} sweeps, MLlib {target:.5g} after {iterations}"
    blas = engine.spark.context._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    loads = f"its BLAS is {blas}; load average {os.getloadavg()[0]:.1f} and {their_load:.1f}"
    yield Row(f"{len(engine.sample):,} synthetic events: implicit ALS", ours, theirs, goal=2, note=f"{note}; {loads}")


PARTS = {"quality": quality, "mllib": against_mllib}


def run(*parts: str) -> list[Row]:
    with cluster() as (spark, root):
        return [row for part in parts or PARTS for row in PARTS[part](spark, root)]


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}.")
    show("Spark with two executors", run(*sys.argv[1:]))
