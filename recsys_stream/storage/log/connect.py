"""Choosing the log."""

from typing import Any

from recsys_stream.settings import System
from recsys_stream.storage.log.log import Log
from recsys_stream.storage.redis.embedded_log import StreamLog


def open_log(system: System, redis: Any) -> Log:
    """`redis` is an asyncio client, for the embedded log."""
    if system.kafka is None:
        return StreamLog(redis, system.namespace)
    from recsys_stream.storage.log.kafka import KafkaLog  # Only those who use Kafka wait for its client to load.

    return KafkaLog(system.kafka, system.namespace)
