"""Starting a worker on the log that the system has: Kafka, or else the embedded Redis Stream."""

import sys
import threading

import uvloop

from recsys_stream.settings import System
from recsys_stream.storage.log.partitions import check_cluster
from recsys_stream.storage.redis.offsets import stored_offsets
from recsys_stream.worker.embedded import run_embedded
from recsys_stream.worker.worker import Worker

# How often Python passes the GIL on. Faust's Kafka client runs in a thread, which at the default would wait 5 ms for
# each of its turns while the worker is busy.
_SWITCH_SECONDS = 0.0005


def run_worker(system: System, stop: threading.Event) -> None:
    """Run a worker until `stop` is set or it fails. Either way, its heartbeat is removed at the end."""
    worker = Worker(system)
    try:
        if system.kafka is None:
            # None stands for no Kafka. This refuses a system that has read from Kafka, as --kafka was then forgotten.
            check_cluster(None, stored_offsets(worker.store))
            run_embedded(worker, stop)
        else:
            from recsys_stream.worker.faust_app import run_faust  # Faust takes a second to load.

            sys.setswitchinterval(_SWITCH_SECONDS)
            uvloop.run(run_faust(worker, system.kafka, stop))
    finally:
        worker.leave()
