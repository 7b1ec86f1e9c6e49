"""Choosing the log."""

from typing import Any

from recsys_stream.broker.log import Log
from recsys_stream.broker.stream import StreamLog
from recsys_stream.settings import System


def open_log(system: System, redis: Any) -> Log:
    """`redis` is an asyncio client, for the embedded log."""
    if system.kafka is None:
        return StreamLog(redis, system.namespace)
    from recsys_stream.broker.kafka import KafkaLog  # Only those who use Kafka wait for its client to load.

    return KafkaLog(system.kafka, system.namespace)
