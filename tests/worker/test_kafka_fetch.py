"""How a backlog in Kafka is divided into batches. The events are synthetic."""

import asyncio

import pytest
from aiokafka import TopicPartition

from recsys_stream.storage.log.kafka import open_admin
from recsys_stream.storage.log.log import MAX_BURST, MAX_CHUNK
from recsys_stream.worker.kafka_fetch import Fetcher
from recsys_stream.worker.kafka_resume import stored_positions
from recsys_stream.worker.schema_waits import SchemaWaits
from recsys_stream.worker.worker import Worker
from tests.kafka import produce
from tests.storage.log.on_kafka import OnKafka

BACKLOG = MAX_BURST + 3000


async def batches_of_backlog(shop):
    places = [TopicPartition(shop.topic, number) for number in range(8)]
    batches = []
    async with open_admin(shop.system.kafka, shop.system.namespace) as admin, asyncio.timeout(120):
        topics, positions = await stored_positions(admin, shop.store, places)
        fetcher = Fetcher(admin, topics, positions, Worker(shop.system), SchemaWaits({}))
        while sum(len(batch.events) for batch in batches) < BACKLOG:
            await fetcher.fetch(1)
            batches += fetcher.batches()
        fetcher.close()
    return batches


@pytest.mark.parametrize(
    ("n_users", "keyed", "largest"), [(50, True, MAX_BURST), (BACKLOG, True, MAX_CHUNK), (50, False, MAX_CHUNK)]
)
def test_a_batch_is_larger_where_its_keys_show_that_users_repeat(system, kafka_address, n_users, keyed, largest):
    shop = OnKafka(system, kafka_address)
    shop.join()
    produce(shop.system, [{"user": f"u{n % n_users}", "item": n} for n in range(BACKLOG)], keyed)

    batches = asyncio.run(batches_of_backlog(shop))

    assert 0.9 * largest < max(len(batch.events) for batch in batches) <= largest
    assert sorted(int(event.item) for batch in batches for event in batch.events) == list(range(BACKLOG))
    ends = {}
    for batch in batches:
        assert len({chunk.name for chunk in batch.chunks}) == len(batch.chunks)
        for chunk in batch.chunks:
            assert [record.offset for record in chunk.records] == list(range(ends.get(chunk.name, 0), chunk.end))
            assert chunk.start == ends.get(chunk.name, 0)
            ends[chunk.name] = chunk.end
