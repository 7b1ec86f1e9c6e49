"""The compose file must not drift from the servers that the tests run against."""

from pathlib import Path

import yaml

from recsys_stream.local.jars import KAFKA_VERSION
from recsys_stream.local.kafka import SINGLE_BROKER

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]


def test_compose_runs_the_same_kafka_as_the_launcher():
    kafka = SERVICES["kafka"]
    settings = {name.removeprefix("KAFKA_").lower().replace("_", "."): v for name, v in kafka["environment"].items()}
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert SINGLE_BROKER.items() <= settings.items()


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
