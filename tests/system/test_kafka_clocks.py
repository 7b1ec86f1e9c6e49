"""Wrong clocks, on real Kafka: with the broker's times, and on a topic that keeps those of its producers."""

import json
import time
from dataclasses import replace

import pytest
from confluent_kafka.admin import NewTopic

from recsys_stream.client import Client
from recsys_stream.jobs.on_demand import erase_now
from recsys_stream.settings import KafkaAccess
from recsys_stream.storage.redis.dead_letters import newest_dead_letters
from recsys_stream.storage.redis.incidents import open_incidents
from tests.harness import Observer, eventually
from tests.kafka import administer, applied, producer_for
from tests.system.test_kafka import await_worker, worker_of
from tests.worker.test_clocks import DAY, HOUR, held, profile, rate


@pytest.mark.parametrize("timestamp_type", ["LogAppendTime", "CreateTime"])
def test_no_clock_outranks_later_events_or_defeats_an_erasure(system, kafka_address, monkeypatch, timestamp_type):
    observer = Observer(replace(system, kafka=KafkaAccess(kafka_address)))
    topic = f"{system.namespace}.ratings"
    config = {"message.timestamp.type": timestamp_type, "message.timestamp.after.max.ms": str(10 * DAY * 1000)}
    administer(observer.system, "create_topics", [NewTopic(topic, 2, config=config)])
    producer = producer_for(kafka_address, **{"linger.ms": 100})

    def send(user, events, partition=0, skew=0):
        """One producer batch, whose records all have one time. Returns once it is applied."""
        before = applied(observer)
        milliseconds = int((time.time() + skew) * 1000)
        for event in events:
            producer.produce(topic, json.dumps(event | {"user": user}), partition=partition, timestamp=milliseconds)
        assert producer.flush(60) == 0
        eventually(lambda: applied(observer) == before + len(events))

    ahead = [rate("a", 5, time.time() + 23 * HOUR), profile("DE", time.time() + 23 * HOUR)]
    with worker_of(observer) as worker:
        await_worker(observer, worker)
        send("ties", [{"item": n % 9} for n in range(1000)] + [{"type": "erase"}, rate("b", 2)])
        assert held(observer, "ties") == {"b": 2}

        send("fast", [rate("a", 5), rate("b", 5, time.time() + HOUR)], skew=2 * HOUR)
        send("fast", [rate("a", 1, time.time()), rate("b", 1, time.time())], partition=1)
        assert held(observer, "fast") == {"a": 1, "b": 1}
        send("fast", [{"type": "erase"}], partition=1, skew=-2 * DAY)
        assert held(observer, "fast") == {}

        for user in ("by-event", "by-command", "by-client"):
            for partition in (0, 1):
                send(user, [*ahead, rate(partition, 3)], partition)
        send("by-event", [{"type": "erase"}], partition=1)
        with monkeypatch.context() as skewed:
            real = time.time_ns
            skewed.setattr(time, "time_ns", lambda: real() - 2 * DAY * 10**9)
            erase_now(observer.system, "by-command")
            with Client(kafka=kafka_address, namespace=system.namespace) as client:
                client.erase("by-client")
        eventually(lambda: not held(observer, "by-client"))
        for user in ("by-event", "by-command", "by-client"):
            send(user, [*ahead, rate("new", 4)])
            assert held(observer, user) == {"new": 4}
        if timestamp_type == "CreateTime":
            eventually(lambda: any("LogAppendTime" in incident.message for incident in open_incidents(observer.store)))
    assert not newest_dead_letters(observer.store, 1)
