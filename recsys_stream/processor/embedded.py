"""The worker on a Redis Stream."""

import threading
import time

from recsys_stream.broker.log import CONSUMED
from recsys_stream.broker.stream import StreamReader
from recsys_stream.processor.worker import IDLE_SECONDS, RETRY_SECONDS, Worker
from recsys_stream.store.offsets import claim_offsets


def run_embedded(worker: Worker, stop: threading.Event) -> None:
    reader, upkeep_at = StreamReader(worker.store.redis, worker.store.keys.namespace), 0.0
    worker.in_step = False
    while not stop.wait(RETRY_SECONDS if worker.waiting else 0):
        with worker.patiently():
            if not worker.in_step:
                reader.seek(claim_offsets(worker.store, dict.fromkeys(CONSUMED, 0)))
                worker.in_step = True
            if time.monotonic() >= upkeep_at:
                upkeep_at = 0.0 if worker.keep_up() else time.monotonic() + IDLE_SECONDS
            if worker.report_is_due(len(CONSUMED)):
                worker.check(reader.positions)
                worker.report(len(CONSUMED), reader.lag())
            if chunks := reader.read(wait=IDLE_SECONDS if upkeep_at else 0):
                worker.handle(chunks)
