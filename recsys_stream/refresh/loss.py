"""Going on when Kafka no longer has records that were never applied."""

from recsys_stream.broker.kafka import KafkaLog
from recsys_stream.settings import KafkaAccess
from recsys_stream.store.connection import Store
from recsys_stream.store.offsets import stored_offsets
from recsys_stream.telemetry import log


async def skip_missing(access: KafkaAccess, store: Store) -> None:
    """Move each offset that is out of its partition's range to the first record that is left."""
    stored, kafka = stored_offsets(store), KafkaLog(access, store.keys.namespace)
    try:
        bounds = await kafka.bounds()
    finally:
        await kafka.close()
    for name, (first, end) in bounds.items():
        if not first <= stored.get(name, first) <= end:
            store.redis.hset(store.keys.offsets, name, first)
            log.warning("going on without lost records", partition=name, was_at=stored[name], now_at=first)
