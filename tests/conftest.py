"""Real Redis and real Kafka for every test: containers where Docker answers, else the product's own launchers."""

import os
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from recsys_stream.local.kafka import SINGLE_BROKER, running_kafka
from recsys_stream.local.programs import REDIS_CLI, locate
from recsys_stream.local.redis import running_redis
from recsys_stream.settings import System
from tests.harness import Rig

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")

REDIS_IMAGE = "redis:8.2"

# These folders and files start whole systems, and spend much of their time waiting.
SLOW = ("faults", "test_tutorials.py", "console", "system", "spark", "log", "sources", "test_docs.py")


def pytest_collection_modifyitems(items):
    """Start the slow files first, so that the quick ones fill the cores until the end."""
    order = {name: place for place, name in enumerate(SLOW)}
    items.sort(key=lambda item: order.get(item.path.name, order.get(item.path.parent.name, len(order))))


@pytest.fixture(scope="session")
def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def redis_url(docker_answers, tmp_path_factory):
    if docker_answers:
        from testcontainers.community.redis import RedisContainer

        with RedisContainer(REDIS_IMAGE).with_command(
            "redis-server --appendonly yes --appendfsync always"
        ) as container:
            yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(6379)}/0"
    else:
        with running_redis(tmp_path_factory.mktemp("redis"), fsync="always") as server:
            yield server.url


@pytest.fixture(scope="session")
def kafka_address(docker_answers, tmp_path_factory):
    if docker_answers:
        from testcontainers.community.kafka import KafkaContainer

        variables = {f"KAFKA_{name.upper().replace('.', '_')}": value for name, value in SINGLE_BROKER.items()}
        with KafkaContainer().with_kraft().with_envs(**variables) as container:
            yield container.get_bootstrap_server()
    else:
        with running_kafka(tmp_path_factory.mktemp("kafka")) as server:
            yield server.address


@pytest.fixture(scope="session")
def redis_cli():
    return locate(REDIS_CLI)


@pytest.fixture
def namespace():
    """A prefix for keys and topics that no other test uses, as all tests share the servers."""
    return f"test{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not part of the repository."""
    folder = os.environ.get("RECSYS_TEST_DATA")
    if not folder:
        pytest.skip("set RECSYS_TEST_DATA to the folder that holds the real data sets")
    return Path(folder).resolve()


@pytest.fixture
def system(redis_url, namespace, tmp_path):
    return System(tmp_path, redis_url, namespace)


@pytest.fixture
def rig(system):
    return Rig(system)
