import socket

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from recsys_stream.errors import ServiceError
from recsys_stream.local.kafka import running_kafka


def create_topic(address, topic):
    admin = AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic(topic, num_partitions=1)])[topic].result(30)


def send(address, topic, value):
    producer = Producer({"bootstrap.servers": address})
    producer.produce(topic, value)
    assert producer.flush(30) == 0


def consumer_of(address, group):
    timing = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 500}
    return Consumer({"bootstrap.servers": address, "group.id": group, "auto.offset.reset": "earliest", **timing})


def test_shared_kafka_serves_a_group_with_a_short_session(kafka_address, namespace):
    create_topic(kafka_address, namespace)
    send(kafka_address, namespace, b"hello")
    with consumer_of(kafka_address, namespace) as consumer:
        consumer.subscribe([namespace])
        assert consumer.poll(30).value() == b"hello"


def test_asking_for_a_topic_does_not_create_it(kafka_address, namespace):
    producer = Producer({"bootstrap.servers": kafka_address})
    assert producer.list_topics(namespace, timeout=30).topics[namespace].error.name() == "UNKNOWN_TOPIC_OR_PART"


def test_kafka_keeps_records_through_a_kill_and_a_change_of_port(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    folder = tmp_path / "my data, földer"
    with running_kafka(folder) as first:
        create_topic(first.address, "events")
        send(first.address, "events", b"before the kill")
        first.kill()
        first.start()
        send(first.address, "events", b"after the kill")
    assert (folder / "data" / ".kafka_cleanshutdown").exists()
    with (
        socket.create_server(("127.0.0.1", first.port)),
        running_kafka(folder) as second,
        consumer_of(second.address, "readers") as consumer,
    ):
        consumer.assign([TopicPartition("events", 0, 0)])
        assert [record.value() for record in consumer.consume(2, 30)] == [b"before the kill", b"after the kill"]


def test_busy_port_is_named_with_its_option(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        port = theirs.getsockname()[1]
        with pytest.raises(ServiceError, match=f"port {port} is in use.*--kafka-port"), running_kafka(tmp_path, port):
            pass


def test_failed_start_shows_the_cause_without_stack_frames(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "meta.properties").write_text("version=1\nnode.id=7\ncluster.id=AAAAAAAAAAAAAAAAAAAAAg\n")
    with pytest.raises(ServiceError, match="Stored node id 7") as failure, running_kafka(tmp_path):
        pass
    assert "\tat " not in str(failure.value)
