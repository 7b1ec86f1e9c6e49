import asyncio
import json
import socket
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from aiokafka import AIOKafkaConsumer

from recsys_stream.client import AsyncClient, Client
from recsys_stream.errors import InputError, ServiceError
from recsys_stream.settings import ApiKeys, KafkaAccess
from recsys_stream.storage.log.kafka import ensure_topics
from tests.harness import ids
from tests.shop import listening, small_rig


def test_the_client_loads_nothing_heavy():
    script = """
import sys
from recsys_stream.client import Client
assert not {"redis", "httpx", "aiokafka"} & set(sys.modules)
Client("http://127.0.0.1", redis="redis://127.0.0.1", kafka="127.0.0.1:9092").close()
assert not {"numpy", "numba", "faust", "scipy", "duckdb", "fastapi"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_call_reaches_the_api(system):
    with (
        listening(small_rig(system), ApiKeys("secret")) as http,
        Client(str(http.base_url), api_key="secret") as client,
    ):
        event = {
            "user": np.int64(7),
            "item": "A",
            "rating": np.float32(5),
            "timestamp": datetime(2026, 1, 1, tzinfo=UTC),
        }
        assert client.publish(event, wait=True) == {"accepted": 1}
        assert client.history(7)["events"] == [{"item": "A", "rating": 5, "timestamp": 1767225600, "types": ["rating"]}]
        assert client.update_items([{"item": "E", "title": "Eel", "hidden": True}], wait=True) == {"accepted": 1}
        assert client.items("E")["items"][0]["title"] == "Eel"
        assert client.predict(7, "C") == {"rating": pytest.approx(5)}
        assert client.explain(7, 1)["items"][0]["because"][0]["item"] == "A"
        assert [ids(own) for own in client.recommend_many([7, "u"], 1, exclude="C")["lists"]] == [["B"], ["B"]]
        assert ids(client.recommend_guest("B", category="x")) == ids(client.similar_items("A", 1)) == ["C"]
        assert ids(client.rank(7, ["D", "C"])) == ["C", "D"]
        assert ids(client.trending(1)) == ids(client.onboarding()) == ["A"]
        assert client.similar_users(7)["users"] == [{"user": "u", "score": pytest.approx(1)}]
        client.erase(7, wait=True)
        assert client.history(7)["events"] == []
        with pytest.raises(InputError, match=r"\$\.k"):
            client.recommend("u", 0)
        with Client(str(http.base_url), api_key="wrong") as stranger, pytest.raises(ServiceError, match="API key"):
            stranger.recommend("u")


def test_a_page_past_the_stored_list_goes_to_http_where_there_is_a_url(system):
    rig = small_rig(system)
    rig.configure(list_length=1)
    rig.settle()
    where = {"redis": system.redis, "namespace": system.namespace}
    with listening(rig) as http, Client(**where) as alone, Client(str(http.base_url), **where) as both:
        assert alone.recommend("u", 2)["topped_up"] == 1
        assert ids(both.recommend("u", 2)) == ["C", "E"]


def test_both_clients_publish_to_kafka(kafka_address, namespace):
    async def publish_and_consume():
        async with AsyncClient(kafka=kafka_address, namespace=namespace) as client:
            assert await client.publish([{"user": 7, "item": "🍵", "timestamp": 20}]) == {"accepted": 1}
        topics = f"{namespace}.ratings", f"{namespace}.items"
        async with AIOKafkaConsumer(*topics, bootstrap_servers=kafka_address, auto_offset_reset="earliest") as consumer:
            return [await asyncio.wait_for(consumer.getone(), 30) for _ in range(3)]

    asyncio.run(ensure_topics(KafkaAccess(kafka_address), namespace))
    with Client(kafka=kafka_address, namespace=namespace) as client:
        client.publish({"user": "u", "item": "i", "rating": 4, "timestamp": 10})
        client.update_items({"item": "i", "hidden": True})
    assert {(r.topic.split(".")[1], r.key): json.loads(r.value) for r in asyncio.run(publish_and_consume())} == {
        ("ratings", b"u"): {"user": "u", "item": "i", "rating": 4, "timestamp": 10},
        ("ratings", b"7"): {"user": "7", "item": "🍵", "type": "interaction", "timestamp": 20},
        ("items", b"i"): {"item": "i", "hidden": True},
    }


def test_failures_say_what_to_do(rig, redis_url):
    with Client(redis=redis_url, namespace=rig.system.namespace) as client:
        with pytest.raises(InputError, match="k must be a whole number"):
            client.recommend("u", 0)
        with pytest.raises(InputError, match="give the client the API's url"):
            client.publish({"user": "u", "item": "i"})
        with pytest.raises(InputError, match="event 1: the event has no item"):
            client.publish([{"user": "u", "item": "i"}, {"user": "u"}])
    with Client(redis=redis_url, namespace="unused") as client, pytest.raises(ServiceError, match="no system has run"):
        client.trending()


def test_a_server_that_is_down_is_a_service_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for transport in ({"url": f"http://{address}"}, {"redis": f"redis://{address}"}):
            with Client(**transport) as client, pytest.raises(ServiceError, match="did not answer"):
                client.recommend("u")
