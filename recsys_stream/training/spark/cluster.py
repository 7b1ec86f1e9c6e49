"""A Spark application for the length of one retrain."""

import os
import re
import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from urllib.parse import urlsplit

from py4j.protocol import Py4JError
from pyspark import BarrierTaskContext, SparkConf, SparkContext
from pyspark.errors import PySparkException

from recsys_stream.errors import RecsysError, ServiceError
from recsys_stream.numerics.blocks import Blocks
from recsys_stream.numerics.jit import cores
from recsys_stream.settings import is_loopback
from recsys_stream.training.engine import Result
from recsys_stream.training.spark.mesh import connected

_SLOT_SECONDS = 120
_CULPRIT_SECONDS = 5
_ATTEMPTS = 3
_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.maxResultSize": "0",
    "spark.scheduler.barrier.maxConcurrentTasksCheck.interval": "1s",
    "spark.scheduler.barrier.maxConcurrentTasksCheck.maxFailures": str(_SLOT_SECONDS),
}


@dataclass(frozen=True)
class Application:
    context: SparkContext

    def slots(self) -> int:
        """How many tasks can run at once. This waits for a first executor, and checks what it has installed."""
        theirs, cores_each = self.run(1, lambda _: (version("recsys-stream"), cores()))
        if theirs != (ours := version("recsys-stream")):
            raise ServiceError(f"Spark's executors have recsys-stream {theirs}: install {ours} there")
        return max(self.context.defaultParallelism // cores_each, 1)

    def run(self, tasks: int, work: Callable[[Blocks], Result]) -> Result:
        """Run connected tasks at once, and return the first one's result. If one fails, all start again."""
        key = secrets.token_bytes(32)
        stage = self.context.parallelize(range(tasks), tasks).barrier().mapPartitions(lambda _: _task(work, key))
        for _ in range(_ATTEMPTS - 1):
            try:
                return stage.collect()[0]
            except Py4JError as error:
                # Spark itself never repeats a job's last stage if that is a barrier. Our own errors would only recur.
                if "failed barrier ResultStage" not in str(error) or RecsysError.__module__ in str(error):
                    raise
        return stage.collect()[0]


@contextmanager
def application(master: str) -> Iterator[Application]:
    """The executors are held only meanwhile."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master.startswith("local") or is_loopback(urlsplit(master).hostname or ""):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with _explained(master), _started(master) as context:
        yield Application(context)


def _started(master: str) -> SparkContext:
    interrupt = signal.getsignal(signal.SIGINT)
    context = SparkContext(master, "recsys-stream", conf=SparkConf().setAll(list(_SETTINGS.items())))
    # Spark's own handler fails once its application has stopped.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, interrupt)
    return context


def _task(work: Callable[[Blocks], Result], key: bytes) -> list[Result]:
    task = BarrierTaskContext.get()
    index = task.partitionId()
    os.environ["RECSYS_THREADS"] = str(task.cpus())
    host = task.getTaskInfos()[index].address.partition(":")[0]
    try:
        with connected(index, host, key, task.allGather) as blocks:
            result = work(blocks)
    except ConnectionError:
        # Spark reports the first task that fails, which should be the one that knows why.
        time.sleep(_CULPRIT_SECONDS)
        raise
    return [] if index else [result]


@contextmanager
def _explained(master: str) -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        raise ServiceError(f"Spark at {master} failed: {_cause(str(error))}") from None


def _cause(trace: str) -> str:
    """The one line of a Java and a Python stack trace that says what happened."""
    if "more slots than the total number" in trace:
        return f"it had no free core for every block within {_SLOT_SECONDS} s: add executors, or lower --blocks"
    if re.search("stopped SparkContext|SparkContext was shut down|masters are unresponsive", trace):
        return "its master does not answer, or has ended the application: check --master"
    causes = re.findall(r"(?m)^(?:: |Caused by: )?[\w.]+(?:Error|Exception): (?!Traceback)(.+)$", trace)
    return str(causes[-1] if causes else trace.partition("\n")[0])
