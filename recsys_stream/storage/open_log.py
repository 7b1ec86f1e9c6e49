"""Choosing the log that events are written to: Kafka if the system has one, and otherwise a Redis Stream."""

from recsys_stream.settings import System
from recsys_stream.storage.log.log import Log
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.embedded_log import StreamLog


def open_log(system: System, store: Store) -> Log:
    """The writing end of the system's log. `store` is an asyncio store, which only the embedded log uses."""
    if system.kafka is None:
        return StreamLog(store)
    from recsys_stream.storage.log.kafka import KafkaLog  # Only those who use Kafka wait for its client to load.

    return KafkaLog(system.kafka, system.namespace)
