"""Kafka: access, topic creation and the writing end."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from recsys_stream.broker.log import CONSUMED
from recsys_stream.broker.topics import TOPICS, topic_name
from recsys_stream.errors import InputError, ServiceError
from recsys_stream.settings import KafkaAccess

_REQUEST_SECONDS = 10
_MOST_REPLICAS = 3


def client_options(access: KafkaAccess) -> dict[str, Any]:
    """What every aiokafka client needs."""
    tls = access.tls or access.ca_file is not None
    try:
        context = ssl.create_default_context(cafile=access.ca_file) if tls else None
    except OSError as error:
        raise InputError(f"cannot use {access.ca_file} as Kafka's CA file: {error}") from None
    return {
        "bootstrap_servers": access.servers,
        "client_id": "recsys-stream",
        "request_timeout_ms": _REQUEST_SECONDS * 1000,
        "security_protocol": ("SASL_" if access.username else "") + ("SSL" if tls else "PLAINTEXT"),
        "ssl_context": context,
        "sasl_mechanism": access.mechanism,
        "sasl_plain_username": access.username,
        "sasl_plain_password": access.password,
    }


def partition_name(cluster: str, topic: str, partition: int) -> str:
    """The name under which a partition's offset is stored. Offsets mean nothing on another cluster."""
    return f"{topic}/{partition}@{cluster}"


@contextmanager
def kafka_errors(access: KafkaAccess) -> Iterator[None]:
    """Turn aiokafka's errors into ours."""
    try:
        yield
    except (KafkaError, TimeoutError) as error:
        raise ServiceError(f"Kafka at {access.servers} did not answer as needed: {str(error) or 'timed out'}") from None


async def ensure_topics(access: KafkaAccess, namespace: str) -> str:
    """Create the topics that are missing, and return the cluster's id."""
    async with _admin(access) as admin:
        cluster, existing = await admin.describe_cluster(), await admin.list_topics()
        replicas = min(len(cluster["brokers"]), _MOST_REPLICAS)
        missing = [
            NewTopic(topic_name(namespace, name), topic.partitions, replicas, topic_configs=topic.config)
            for name, topic in TOPICS.items()
            if topic_name(namespace, name) not in existing
        ]
        for name, code, *_ in (await admin.create_topics(missing)).topic_errors if missing else ():
            if code not in (0, TopicAlreadyExistsError.errno):
                raise ServiceError(f"Kafka did not create the topic {name} ({for_code(code).__name__}): create it")
    return str(cluster["cluster_id"])


async def delete_topics(access: KafkaAccess, namespace: str) -> None:
    async with _admin(access) as admin:
        await admin.delete_topics([topic_name(namespace, name) for name in TOPICS])


class KafkaLog:
    def __init__(self, access: KafkaAccess, namespace: str) -> None:
        self._access, self._namespace = access, namespace
        self._producer: Any = None
        self._cluster = ""
        self._connecting = asyncio.Lock()

    async def append(self, topic: str, records: Sequence[tuple[str, bytes]]) -> dict[str, int]:
        name, ends = topic_name(self._namespace, topic), {}
        with kafka_errors(self._access):
            async with asyncio.timeout(_REQUEST_SECONDS):
                producer = await self._connected()
                sent = [await producer.send(name, value, key.encode() or None) for key, value in records]
                for done in await asyncio.gather(*sent):
                    ends[partition_name(self._cluster, topic, done.partition)] = done.offset + 1
        return ends

    async def ends(self) -> dict[str, int]:
        return {name: end for name, (_, end) in (await self.bounds()).items()}

    async def bounds(self) -> dict[str, tuple[int, int]]:
        """The first offset that each partition still has, and its end."""
        with kafka_errors(self._access):
            producer, names = await self._connected(), {}
            for topic in CONSUMED:
                name = topic_name(self._namespace, topic)
                for partition in await producer.partitions_for(name):
                    names[TopicPartition(name, partition)] = partition_name(self._cluster, topic, partition)
            async with AIOKafkaConsumer(**client_options(self._access)) as consumer:
                firsts, ends = await consumer.beginning_offsets(list(names)), await consumer.end_offsets(list(names))
        return {name: (firsts[place], ends[place]) for place, name in names.items()}

    async def ping(self) -> None:
        with kafka_errors(self._access):
            async with asyncio.timeout(_REQUEST_SECONDS):
                await (await self._connected()).client.fetch_all_metadata()

    async def close(self) -> None:
        if self._producer is not None:
            await self._producer.stop()

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._producer is None:
                self._cluster = await ensure_topics(self._access, self._namespace)
                # Not idempotent: a duplicate event changes nothing, and this producer can give up on a dead broker.
                producer = AIOKafkaProducer(**client_options(self._access), acks="all", max_batch_size=256 * 1024)
                await producer.start()
                self._producer = producer
        return self._producer


@asynccontextmanager
async def _admin(access: KafkaAccess) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**client_options(access))
    try:
        with kafka_errors(access):
            await admin.start()
            yield admin
    finally:
        await admin.close()
