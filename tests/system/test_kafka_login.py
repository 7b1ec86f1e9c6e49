"""The API keys guard the Kafka that `up` starts."""

import pytest

from recsys_stream.client import Client
from recsys_stream.errors import ServiceError
from recsys_stream.settings import KafkaAccess
from tests.harness import Up, eventually

WRITE_KEY = 'wr1te "s3cret" \\ é;=#'
READ_KEY = "re4d"


def test_only_the_write_key_may_publish(tmp_path):
    keys = {"RECSYS_API_KEY": WRITE_KEY, "RECSYS_READ_KEY": READ_KEY}
    with Up(tmp_path / "data", "--kafka", "local", "--retrain-every", "never", env=keys) as up:
        address = up.system.kafka.servers
        for access in (KafkaAccess(address), KafkaAccess(address, "writer", READ_KEY)):
            with Client(kafka=access) as client, pytest.raises(ServiceError):
                client.publish({"user": "mallory", "item": "a"})
        with Client(kafka=KafkaAccess(address, "writer", WRITE_KEY)) as client:
            client.publish({"user": "alice", "item": "a"})
        assert list(eventually(lambda: up.state()["histories"])) == ["alice"]
    assert (tmp_path / "data" / "kafka").stat().st_mode & 0o077 == 0
    assert "s3cret" not in up.log.read_text()
