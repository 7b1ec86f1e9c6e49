"""Training on a Spark standalone cluster with two executors, against MLlib's ALS, on MovieLens 1M.

MLlib is at its best where it finds libblas.so.3 and liblapack.so.3, as in Debian's package libopenblas0-pthread.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, SparkSession

from benchmarks import als_peer
from benchmarks.als_peer import LONG_RUN, PARAMS, fewest_iterations, loss
from benchmarks.results import QUICK, Results
from benchmarks.timing import in_turns, record_times
from benchmarks.workloads import events_of
from recsys_stream.model.taste.head import fit_taste
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.progress import silent
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import histories_of
from recsys_stream.training.engine import Block
from recsys_stream.training.spark.cluster import application
from recsys_stream.training.spark.engine import OnSpark
from recsys_stream.training.spark.parquet import exported
from tests.training.spark.standalone import standalone

_BLOCKS = 2
# Our target is exactly MLlib's loss after these, so it runs none too many.
_ITERATIONS = 1 if QUICK else 5
_ROUNDS = 1 if QUICK else 3
# MLlib multiplies λ by each row's count and we do not, so the objectives are the same only where λ is negligible.
_LAMBDA = 0.01
# Each executor has one core, so a BLAS that started threads would only slow MLlib.
_SETTINGS = {"spark.executor.memory": "3g", "spark.driver.memory": "2g", "spark.executorEnv.OPENBLAS_NUM_THREADS": 1}


@contextmanager
def cluster_holding(events: EventTable) -> Iterator[OnSpark]:
    """Our engine on a new cluster, with all users as its sample."""
    histories, items = histories_of(events)
    with (
        TemporaryDirectory() as folder,
        standalone(Path(folder), _SETTINGS) as url,
        application(url) as spark,
        exported(histories, Path(folder) / "snapshots", _BLOCKS) as parts,
    ):
        yield OnSpark(spark, parts, len(items), histories.interactions(len(items)), silent)


def cached_rows(engine: OnSpark) -> DataFrame:
    """The same events as MLlib wants them, held in the executors' memory."""
    files = SparkSession(engine.spark.context).read.parquet(*map(str, sorted(engine.parts.root.rglob("*.parquet"))))
    numbered = files.selectExpr("item", "_metadata.file_name AS file", "_metadata.row_index AS place")
    firsts = ", ".join(map(str, engine.parts.cuts))
    user = f"int(place + array({firsts})[int(regexp_extract(file, '([0-9]+)'))]) AS user"
    rows = numbered.selectExpr(user, "explode(array_distinct(item)) AS item", "float(1) AS rating").cache()
    assert rows.count() == len(engine.sample)
    return rows


def fit_mllib(engine: OnSpark, rows: DataFrame) -> ALSModel:
    scaled_lambda = _LAMBDA * engine.sample.n_users / len(engine.sample)
    peer = ALS(rank=PARAMS.factors, maxIter=_ITERATIONS, implicitPrefs=True, alpha=PARAMS.alpha, regParam=scaled_lambda)
    return peer.setSeed(0).setNumBlocks(_BLOCKS).fit(rows)


def mllib_loss(engine: OnSpark, model: ALSModel) -> float:
    users = np.zeros((engine.sample.n_users, PARAMS.factors), np.float32)
    items = np.zeros((engine.n_items, PARAMS.factors), np.float32)
    for table, factors in ((users, model.userFactors), (items, model.itemFactors)):
        for number, vector in factors.collect():
            table[number] = vector
    return loss(engine.sample, users, items, regularisation=0)


def our_params(sweeps: int) -> TasteParams:
    return TasteParams(regularisation=_LAMBDA, sweeps=sweeps)


def our_loss(engine: OnSpark, sweeps: int) -> float:
    """This trains on the driver, which gives the factors of the blocks up to rounding."""
    return loss(
        engine.sample, *als_peer.our_factors(engine.sample, engine.n_items, our_params(sweeps)), regularisation=0
    )


def fit_ours(engine: OnSpark, sweeps: int) -> None:
    params = our_params(sweeps)
    n_items = engine.n_items

    def job(block: Block) -> object:
        return fit_taste(block.data, np.ones(len(block.data), np.float32), n_items, params, 0, blocks=block.blocks)

    engine.run(job)


def mllib_libraries(engine: OnSpark) -> str:
    """The implementations that MLlib's solver loads on this host."""
    netlib = engine.spark.context._jvm.dev.ludovic.netlib
    loaded = netlib.blas.BLAS.getInstance(), netlib.lapack.LAPACK.getInstance()
    names = " and ".join(library.getClass().getSimpleName() for library in loaded)
    mapped = Path(f"/proc/{engine.spark.context._jvm.ProcessHandle.current().pid()}/maps").read_text()
    openblas = re.search(r"libopenblas[\w.-]*", mapped)
    return f"{names}, on {openblas[0]}" if openblas else names


def main() -> None:
    with Results("spark") as results, cluster_holding(events_of("ml-1m")) as engine:
        rows = cached_rows(engine)
        target = mllib_loss(engine, fit_mllib(engine, rows))
        sweeps = fewest_iterations(partial(our_loss, engine), target)
        fit_ours(engine, sweeps)  # Each side has now run once, and is warm.
        contenders = partial(fit_ours, engine, sweeps), partial(fit_mllib, engine, rows)
        record_times(results, "training", *in_turns(*contenders, rounds=_ROUNDS, warm_up=False), "s")
        results.record_text("sweeps", sweeps)
        results.record_text("peer's iterations", _ITERATIONS)
        results.record_score("percent above a long run", 100 * (target / our_loss(engine, LONG_RUN) - 1), decimals=1)
        results.record_text("peer's BLAS", mllib_libraries(engine))


if __name__ == "__main__":
    main()
