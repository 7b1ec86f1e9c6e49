"""The API keys guard the Redis that `up` starts."""

import asyncio
import hashlib
import stat
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import redis

from recsys_stream.client import AsyncClient, Client
from recsys_stream.errors import ServiceError
from recsys_stream.local.redis import running_redis
from recsys_stream.local.redis_acl import access_list
from recsys_stream.settings import ApiKeys
from recsys_stream.storage.redis.connection import without_secrets
from tests.harness import Up, eventually, ids

WRITE_KEY = "wr1te s3cret/@:#%"
READ_KEY = "re4d s3cret/@:#%"


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    keys = {"RECSYS_API_KEY": WRITE_KEY, "RECSYS_READ_KEY": READ_KEY}
    with Up(tmp_path_factory.mktemp("login") / "data", "--retrain-every", "never", env=keys) as up:
        with Client(up.url, api_key=WRITE_KEY) as client:
            client.update_items([{"item": item, "categories": ["Tea"]} for item in "ab"], wait=True)
            client.publish([{"user": "alice", "item": "a"}, {"user": "bob", "item": "b"}], wait=True)
        up.run("backup")
        eventually(lambda: ids(up.read("alice")) == ["b"] and len(ids(up.read("stranger"))) == 2)
        yield up


def connect(url, **login):
    return redis.Redis.from_url(without_secrets(url), protocol=2, **login)


@pytest.mark.parametrize("login", [{}, {"password": "guess"}, {"password": READ_KEY}, {"username": "reader"}])
def test_redis_refuses_anybody_without_the_right_key(up, login):
    with pytest.raises(redis.AuthenticationError):
        connect(up.system.redis, **login).get("recsys:history:alice")


def test_the_write_key_may_append_to_the_log(up):
    connect(up.system.redis, password=WRITE_KEY).xadd("recsys:ratings", {"value": '{"user": "carol", "item": "a"}'})
    eventually(lambda: "carol" in up.state()["histories"])


@pytest.mark.parametrize(
    "command",
    [
        "FLUSHALL",
        "SET recsys:top:alice x",
        "DEL recsys:history:alice",
        "XADD recsys:ratings * value x",
        "EVAL_RO return 0",
        "FUNCTION FLUSH",
        "CONFIG GET *",
        "ACL LIST",
        "KEYS *",
        "SCAN 0",
        "RANDOMKEY",
        "SLOWLOG GET",
        "ZRANGE recsys:users 0 -1",
        "XRANGE recsys:ratings - +",
        "GET recsys:config",
        "HGET recsys:erased x",
        "GET another:history:alice",
    ],
)
def test_the_read_key_neither_writes_nor_lists_users(up, command):
    with pytest.raises(redis.exceptions.NoPermissionError):
        connect(up.system.redis, username="reader", password=READ_KEY).execute_command(*command.split())


@pytest.mark.parametrize("key", [READ_KEY, WRITE_KEY])
def test_a_client_passes_its_key_on(up, key):
    url = without_secrets(up.system.redis)

    async def trending():
        async with AsyncClient(redis=url, api_key=key) as client:
            return await client.trending(category="Tea")

    with Client(redis=url, api_key=key) as client:
        assert ids(client.recommend("alice")) == ids(client.recommend("alice", category="Tea")) == ["b"]
        assert sorted(ids(client.recommend("stranger"))) == sorted(ids(asyncio.run(trending()))) == ["a", "b"]
    assert connect(url, username="reader", password=key).get("recsys:top:alice")


@pytest.mark.parametrize("key", [None, "wr0ng"])
def test_a_client_without_the_right_key_is_told_what_to_give(up, key):
    with Client(redis=without_secrets(up.system.redis), api_key=key) as client:
        with pytest.raises(ServiceError, match="api_key") as refused:
            client.trending()
        assert "wr0ng" not in str(refused.value)


def test_a_client_with_a_key_still_reads_from_a_redis_without_a_password(rig):
    with Client(redis=rig.system.redis, api_key=READ_KEY, namespace=rig.system.namespace) as client:
        assert ids(client.trending()) == []


def test_other_users_of_the_machine_can_read_no_secret_and_no_history(up):
    def is_public(path):
        inside = [path, *(parent for parent in path.parents if parent.is_relative_to(up.data_dir))]
        return all(part.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) for part in inside)

    files = [path for path in up.data_dir.rglob("*") if path.is_file() and is_public(path)]
    files += [up.log, *(Path(f"/proc/{pid}/cmdline") for pid in up.pids.values())]
    public = b"".join(path.read_bytes() for path in files).decode(errors="replace") + up.run("status")
    hashes = [hashlib.sha256(key.encode()).hexdigest() for key in (WRITE_KEY, READ_KEY)]
    for secret in ("s3cret", urlsplit(up.system.redis).password, *hashes, "alice"):
        assert secret not in public


def test_with_only_a_read_key_the_system_alone_writes(tmp_path):
    acl = access_list(ApiKeys(read=READ_KEY), "the system's own", "recsys")
    with running_redis(tmp_path, access_list=acl) as server:
        assert connect(server.url, password="the system's own").set("recsys:top:u", "[]")
        assert connect(server.url, username="reader", password=READ_KEY).get("recsys:top:u") == b"[]"
        with pytest.raises(redis.AuthenticationError):
            connect(server.url).flushall()
