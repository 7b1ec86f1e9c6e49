"""The worker's main loop on the embedded log, which is a Redis Stream and needs no Kafka.

`faust_app.py` is its counterpart on Kafka. Both drive the same `Worker`.
"""

import threading
import time

from recsys_stream.errors import MissingRecordsError
from recsys_stream.storage.log.log import CONSUMED
from recsys_stream.storage.redis.commit import OutOfStepError
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.counts import set_counts
from recsys_stream.storage.redis.embedded_log import StreamReader, applied_counter, elsewhere_counter
from recsys_stream.storage.redis.offsets import claim_offsets, stored_offsets
from recsys_stream.worker.worker import IDLE_SECONDS, RETRY_SECONDS, Worker


def run_embedded(worker: Worker, stop: threading.Event) -> None:
    """Read and apply records until `stop` is set, and between reads do background work and report."""
    reader = StreamReader(worker.store)
    background_due_at = 0.0
    worker.in_step = False
    while not stop.wait(RETRY_SECONDS if worker.waiting else 0):
        with worker.retry_transient():
            if not worker.in_step:
                _resume(reader, worker.store)
                worker.in_step = True
            if time.monotonic() >= background_due_at:
                more_is_waiting = worker.keep_up()
                background_due_at = 0.0 if more_is_waiting else time.monotonic() + IDLE_SECONDS
            if worker.report_is_due(len(CONSUMED)):
                worker.check(reader.positions)
                worker.report(len(CONSUMED), reader.lag())
            # The read blocks only while no background work is waiting.
            chunks = reader.read(wait=IDLE_SECONDS if background_due_at else 0)
            if chunks is None:
                worker.in_step = False
            elif chunks:
                worker.handle(chunks)


def _resume(reader: StreamReader, store: Store) -> None:
    """Seek to the stored offsets. Raises `MissingRecordsError` if entries after them have been removed."""
    offsets = claim_offsets(store, dict.fromkeys(CONSUMED, 0))
    counts = store.counts()
    reader.seek(offsets)
    read_config(store)  # This raises during a restore, when the offsets and the counts may not fit together.
    # Another worker may have moved the offsets while the counts were read.
    if not offsets.items() <= stored_offsets(store).items():
        raise OutOfStepError
    for topic in CONSUMED:
        _check_nothing_removed(store, topic, counts, reader.passed[topic])


def _check_nothing_removed(store: Store, topic: str, counts: dict[str, int], not_ahead: int) -> None:
    """Compare the records that the system has applied with those that the stream no longer has ahead of the offset.

    `not_ahead` is all the entries ever added, less those still to be read. Say 60 were added and 20 applied: it is 20,
    and becomes 25 if somebody deletes 5 unread entries. The two differ harmlessly once Redis has lost its files,
    because the count of applied records is restored while the stream starts empty. So their difference is stored, and
    only a fall in it is a loss.
    """
    difference = counts.get(applied_counter(topic), 0) - not_ahead
    stored_difference = counts.get(elsewhere_counter(topic))
    if stored_difference is not None and difference < stored_difference:
        raise MissingRecordsError(
            f"{stored_difference - difference:,} records were removed from the embedded log's {topic} before they "
            "were applied. To go on without them, start once with --accept-loss"
        )
    if difference != stored_difference:
        set_counts(store, {elsewhere_counter(topic): difference})
