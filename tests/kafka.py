"""Kafka as an app sees it, through the stock librdkafka client."""

import json
from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from recsys_stream.storage.log.topics import TOPICS
from recsys_stream.storage.redis.offsets import stored_offsets
from tests.harness import eventually


def producer_for(address, **config):
    return Producer({"bootstrap.servers": address, "enable.idempotence": True, "log_level": 0, **config})


def produce(system, records, keyed=True, producer=None):
    """Send dicts or raw bytes, and return once Kafka has them all."""
    producer = producer or producer_for(system.kafka.servers)
    failures = []

    def note(error, _):
        failures.extend([error] if error else [])

    for count, record in enumerate(records):
        is_event = isinstance(record, dict)
        value = json.dumps(record) if is_event else record
        key = str(record["user"]) if is_event and keyed else None
        producer.produce(f"{system.namespace}.ratings", value, key, on_delivery=note)
        if count % 50_000 == 0:
            producer.flush()
    assert (producer.flush(300), failures) == (0, [])


def consumer_for(system, group):
    return closing(Consumer({"bootstrap.servers": system.kafka.servers, "group.id": group, "log_level": 0}))


def read_topic(system, topic, count):
    with consumer_for(system, "reader") as consumer:
        consumer.assign([TopicPartition(f"{system.namespace}.{topic}", 0, 0)])
        return [json.loads(message.value()) for message in consumer.consume(count, 30)]


def applied(observer):
    """How many records of the log have had their effect, by the stored offsets."""
    return sum(offset for name, offset in stored_offsets(observer.store).items() if name.startswith("ratings/"))


def administer(system, call, *arguments):
    """Make one call of Kafka's admin API, and wait for its results."""
    admin = AdminClient({"bootstrap.servers": system.kafka.servers, "log_level": 0})
    return [done.result() for done in getattr(admin, call)(*arguments).values()]


def recreate_topic(system, partitions=8):
    """Delete the events' topic, and create it again."""
    name = f"{system.namespace}.ratings"
    administer(system, "delete_topics", [name])
    administer(system, "create_topics", [NewTopic(name, partitions, config=TOPICS["ratings"].config)])
    producer = producer_for(system.kafka.servers)
    eventually(lambda: len(producer.list_topics(name).topics[name].partitions) == partitions)
