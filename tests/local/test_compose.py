"""The compose file must not drift from the servers that the tests run against."""

import os
import subprocess

import pytest
import redis

from recsys_stream.errors import ServiceError
from recsys_stream.local.jars import KAFKA_VERSION
from recsys_stream.local.kafka import SINGLE_BROKER
from recsys_stream.local.programs import REDIS_CLI, locate
from recsys_stream.local.redis_acl import access_list
from recsys_stream.settings import ApiKeys
from tests.compose import COMPOSE, SHELL, interpolated, running_compose_redis

SERVICES = COMPOSE["services"]


def connect(server, **login):
    return redis.Redis.from_url(server.url, protocol=2, **login)


def rules(access_list_text):
    return [set(line.split()) for line in access_list_text.splitlines()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_compose_redis(tmp_path_factory.mktemp("compose")) as server:
        connect(server, password="write-key").set("recsys:history:alice", "x")
        yield server


def test_compose_runs_the_same_kafka_as_the_launcher():
    kafka = SERVICES["kafka"]
    settings = {name.removeprefix("KAFKA_").lower().replace("_", "."): v for name, v in kafka["environment"].items()}
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert SINGLE_BROKER.items() <= settings.items()


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("read_key", ["re4d s3cret/@:#%$'\\n", ""])
def test_redis_has_the_same_logins_as_under_up(tmp_path, read_key):
    with running_compose_redis(tmp_path, {"RECSYS_API_KEY": "write-key", "RECSYS_READ_KEY": read_key}):
        written = (tmp_path / "users.acl").read_text()
    assert rules(written) == rules(access_list(ApiKeys("write-key", read_key), "", "recsys"))


@pytest.mark.parametrize("login", [{}, {"password": "guess"}, {"password": "read-key"}, {"username": "reader"}])
def test_redis_refuses_anybody_without_the_right_key(server, login):
    with pytest.raises(redis.AuthenticationError):
        connect(server, **login).get("recsys:history:alice")


@pytest.mark.parametrize("key", SHELL.values())
def test_the_reader_takes_either_key_and_can_neither_write_nor_list_users(server, key):
    reader = connect(server, username="reader", password=key)
    assert reader.get("recsys:history:alice") == b"x"
    for command in ("DEL recsys:history:alice", "KEYS *"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            reader.execute_command(*command.split())


def test_the_health_check_of_redis_logs_in(server):
    form, check = SERVICES["redis"]["healthcheck"]["test"]
    assert form == "CMD-SHELL"
    check = check.replace("redis-cli", f"'{locate(REDIS_CLI)}' -p {server.port}")
    assert subprocess.run(["sh", "-c", check], env=os.environ | server.env).returncode == 0
    assert subprocess.run(["sh", "-c", check]).returncode == 1


def test_every_write_key_that_redis_starts_with_works_in_the_services_url(tmp_path):
    shell = {"RECSYS_API_KEY": "aZ09._~+=-"}
    url = interpolated(SERVICES["worker"]["environment"]["RECSYS_REDIS"], shell)
    with running_compose_redis(tmp_path, shell) as server:
        assert redis.Redis.from_url(url.replace("redis:6379", f"127.0.0.1:{server.port}"), protocol=2).ping()


@pytest.mark.parametrize("key", ["a/b", "a%41", "a b", "a#b", ""])
def test_redis_does_not_start_with_a_write_key_that_would_break_that_url(tmp_path, key):
    with pytest.raises(ServiceError, match="only letters"), running_compose_redis(tmp_path, {"RECSYS_API_KEY": key}):
        pass


def test_no_key_is_on_a_command_line():
    for service in SERVICES.values():
        words = [*service.get("entrypoint", []), *service.get("command", []), *service["healthcheck"]["test"]]
        assert not any("$" in word for word in words)
