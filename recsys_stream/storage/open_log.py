"""Choosing the log."""

from recsys_stream.settings import System
from recsys_stream.storage.log.log import Log
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.embedded_log import StreamLog


def open_log(system: System, store: Store) -> Log:
    """`store` is an asyncio store, for the embedded log."""
    if system.kafka is None:
        return StreamLog(store)
    from recsys_stream.storage.log.kafka import KafkaLog  # Only those who use Kafka wait for its client to load.

    return KafkaLog(system.kafka, system.namespace)
