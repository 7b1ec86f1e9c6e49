"""The Kafka topics, as the product creates them where they are missing."""

from typing import NamedTuple

from recsys_stream.storage.log.log import DEAD_LETTERS, ITEMS, RATINGS


class Topic(NamedTuple):
    partitions: int
    key: str
    config: dict[str, str]


# The broker's clock dates a record, so a producer with a wrong one cannot get a future event accepted.
# No topic is compacted: that would keep one event a user, and one partial update an item.
_CONFIG = {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime", "retention.ms": str(7 * 86_400_000)}

TOPICS = {
    RATINGS: Topic(8, "user id", _CONFIG),
    ITEMS: Topic(1, "item id", _CONFIG),
    DEAD_LETTERS: Topic(1, "none", _CONFIG),
}


def topic_name(namespace: str, topic: str) -> str:
    return f"{namespace}.{topic}"


def group_name(namespace: str) -> str:
    """The workers' consumer group."""
    return f"{namespace}-worker"
