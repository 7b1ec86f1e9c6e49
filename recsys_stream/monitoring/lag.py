"""How many records await a worker, in all and in each source.

Workers report their own lag, which costs the log nothing. But one that is paused or dead reports none, so the records
are then counted from the log and the stored offsets.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recsys_stream.errors import RecsysError
from recsys_stream.monitoring.health import WorkerStatus
from recsys_stream.settings import KafkaAccess, System
from recsys_stream.storage.log.partitions import kafka_partitions
from recsys_stream.storage.log.topics import source_topic
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.embedded_log import embedded_backlog
from recsys_stream.storage.redis.offsets import stored_offsets

_KAFKA_SECONDS = 3.0
"""How long a status waits for Kafka. A judgement: well under the 10 s that Prometheus gives a scrape by default."""


class SystemLag(NamedTuple):
    """The records that await a worker. The total is None if neither the workers nor the log can tell."""

    total: int | None
    by_source: Mapping[str, int] = {}
    """The part of the total in each source that is read."""


def read_lag(system: System, store: Store, workers: Sequence[WorkerStatus]) -> SystemLag:
    """The lag as the workers report it, or as the log shows it if one that holds partitions has not reported."""
    responsible = [worker for worker in workers if worker.state != "replaced"]
    lags = [worker.lag for worker in responsible if worker.lag is not None]
    if lags and len(lags) == len(responsible):
        by_source = Counter[str]()
        for worker in responsible:
            by_source.update(worker.source_lags)
        return SystemLag(sum(lags), by_source)
    offsets = stored_offsets(store)
    if system.kafka:
        names = {source_topic(source.topic): name for name, source in read_config(store).sources.items()}
        try:
            return asyncio.run(_count_in_kafka(system.kafka, system.namespace, names, offsets))
        except (RecsysError, TimeoutError):
            return SystemLag(None)
    # A command may be given a system's Redis without its Kafka.
    return SystemLag(None if kafka_partitions(offsets) else embedded_backlog(store))


async def _count_in_kafka(
    access: KafkaAccess, namespace: str, source_names: Mapping[str, str], offsets: Mapping[str, int]
) -> SystemLag:
    """The records past the stored offsets. `source_names` holds the name of each source, by its topic."""
    from recsys_stream.storage.log.kafka import open_admin

    async with asyncio.timeout(_KAFKA_SECONDS), open_admin(access, namespace, source_names) as admin:
        bounds = await admin.bounds((await admin.describe()).partitions())
    by_topic = Counter[str]()
    for partition, (first, end) in bounds.items():
        # Where a source starts is settled only when a worker first reads it.
        if partition.name in offsets or not partition.identity.is_source:
            by_topic[partition.identity.topic] += max(end - offsets.get(partition.name, first), 0)
    by_source = {name: by_topic[topic] for topic, name in source_names.items() if topic in by_topic}
    return SystemLag(by_topic.total(), by_source)
