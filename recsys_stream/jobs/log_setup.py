"""Check, before a worker, the API or a job starts, that the event log is this system's, and make it ready."""

import asyncio

from recsys_stream.settings import KafkaAccess, System
from recsys_stream.storage.log.partitions import RETIRED, kafka_partitions
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.offsets import rename_offsets, stored_offsets


def prepare_log(system: System, store: Store, *, accept_loss: bool = False, adopt_log: bool = False) -> None:
    """Raise if the log is not this system's or is unsafe, and create Kafka's topics where they are missing.

    With `accept_loss`, the system goes on without records that Kafka has lost. With `adopt_log`, it reads this log
    though it read another before, or though another system read this one.
    """
    if system.kafka:
        asyncio.run(_prepare_kafka(system.kafka, store, accept_loss, adopt_log))
    elif adopt_log:
        rename_offsets(store, {p.name: RETIRED + p.name for p in kafka_partitions(stored_offsets(store))})


async def _prepare_kafka(access: KafkaAccess, store: Store, accept_loss: bool, adopt_log: bool) -> None:
    # Only those who use Kafka wait for its client to load.
    from recsys_stream.jobs.lost_records import skip_missing
    from recsys_stream.serving.topics import adopt_topics, check_topics, refuse_compaction
    from recsys_stream.storage.log.kafka import ensure_topics, open_admin

    namespace = store.namespace
    if not adopt_log:
        await check_topics(access, namespace, read_config(store), stored_offsets(store))
    await ensure_topics(access, namespace)
    async with open_admin(access, namespace) as admin:
        await refuse_compaction(admin)
        if adopt_log:
            await adopt_topics(admin, store)
        if accept_loss:
            await skip_missing(admin, store)
