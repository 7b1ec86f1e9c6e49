"""A Spark application that lasts for one retrain, and runs each job as one barrier stage.

In a barrier stage Spark starts all tasks together, which they need in order to exchange arrays. Spark's failures are
reported as a `ServiceError` of one line.
"""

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

# These three are judgements.
# How long a stage waits for the cluster to have a free slot for every task.
_SLOT_SECONDS = 120
# How long a task that has lost a peer waits before it fails, so that Spark reports the peer's own error first.
_PEER_ERROR_SECONDS = 5
# How often a stage is run before the loss of a task is final.
_ATTEMPTS = 3
_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.maxResultSize": "0",  # No limit: the result is a whole model.
    "spark.scheduler.barrier.maxConcurrentTasksCheck.interval": "1s",
    "spark.scheduler.barrier.maxConcurrentTasksCheck.maxFailures": str(_SLOT_SECONDS),
}


@dataclass(frozen=True)
class Application:
    """A running Spark application."""

    context: SparkContext

    def slots(self) -> int:
        """How many tasks can run at once. This waits for a first executor, and checks what it has installed."""
        executor_version, cores_per_task = self.run(1, lambda _: (version("recsys-stream"), cores()))
        own_version = version("recsys-stream")
        if executor_version != own_version:
            raise ServiceError(f"Spark's executors have recsys-stream {executor_version}: install {own_version} there")
        return max(self.context.defaultParallelism // cores_per_task, 1)

    def run(self, tasks: int, work: Callable[[Blocks], Result]) -> Result:
        """Run connected tasks at once, and return the first one's result. If one fails, all start again."""
        key = secrets.token_bytes(32)
        stage = self.context.parallelize(range(tasks), tasks).barrier().mapPartitions(lambda _: _task(work, key))
        for _ in range(_ATTEMPTS - 1):
            try:
                return stage.collect()[0]
            except Py4JError as error:
                # Spark itself never repeats a job's last stage if that is a barrier. Our own errors would only recur.
                task_failed = "failed barrier ResultStage" in str(error)
                is_own_error = RecsysError.__module__ in str(error)
                if is_own_error or not task_failed:
                    raise
        return stage.collect()[0]


@contextmanager
def application(master: str) -> Iterator[Application]:
    """Start an application at this master URL. It stops, and frees its executors, when the context ends."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master.startswith("local") or is_loopback(urlsplit(master).hostname or ""):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with _as_service_error(master), _start_context(master) as context:
        yield Application(context)


def _start_context(master: str) -> SparkContext:
    interrupt = signal.getsignal(signal.SIGINT)
    context = SparkContext(master, "recsys-stream", conf=SparkConf().setAll(list(_SETTINGS.items())))
    # Put back the Ctrl-C handler that Spark replaces: its own fails once its application has stopped.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, interrupt)
    return context


def _task(work: Callable[[Blocks], Result], key: bytes) -> list[Result]:
    """Runs on an executor: connect to the other tasks, and do the work. Only the first task returns its result."""
    task = BarrierTaskContext.get()
    index = task.partitionId()
    os.environ["RECSYS_THREADS"] = str(task.cpus())
    host = task.getTaskInfos()[index].address.partition(":")[0]
    try:
        with connected(index, host, key, task.allGather) as blocks:
            result = work(blocks)
    except ConnectionError:
        # Spark reports the first task that fails, which should be the one that knows why.
        time.sleep(_PEER_ERROR_SECONDS)
        raise
    return [] if index else [result]


@contextmanager
def _as_service_error(master: str) -> Iterator[None]:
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
