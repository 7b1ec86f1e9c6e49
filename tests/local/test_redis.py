import socket
import subprocess
import sys
from subprocess import PIPE

import pytest
from redis import Redis

from recsys_stream.errors import ServiceError
from recsys_stream.local.redis import running_redis


def test_shared_redis_answers_the_command_line_client(redis_url, redis_cli, namespace):
    Redis.from_url(redis_url).set(namespace, "hello")
    assert subprocess.check_output([redis_cli, "-u", redis_url, "GET", namespace], text=True) == "hello\n"


def test_redis_is_private_durable_and_never_evicts(tmp_path):
    with running_redis(tmp_path) as server, Redis.from_url(server.url) as client:
        assert client.info()["process_id"] == server.pid
        assert client.config_get("bind", "maxmemory-policy") == {"bind": "127.0.0.1", "maxmemory-policy": "noeviction"}
        client.set("key", "value")
        assert client.waitaof(1, 0, 10_000) == [1, 0]
    assert server.exit_code() == 0


def test_redis_resumes_from_a_folder_with_spaces_and_quotes(tmp_path):
    folder = tmp_path / 'my "data" földer'
    with running_redis(folder) as server, Redis.from_url(server.url) as client:
        client.mset({f"key{number}": number for number in range(50_000)})
    with running_redis(folder) as server, Redis.from_url(server.url, retry=None) as client:
        assert client.dbsize() == 50_000


def test_killed_redis_starts_again_on_its_port_with_its_data(tmp_path):
    with running_redis(tmp_path) as server, Redis.from_url(server.url) as client:
        client.set("key", "value")
        server.kill()
        assert not server.alive()
        server.start()
        assert client.get("key") == b"value"


def test_another_redis_on_the_port_is_not_taken_for_ours(tmp_path):
    with running_redis(tmp_path / "theirs") as theirs:
        message = f"port {theirs.port} is in use.*--redis-port"
        with pytest.raises(ServiceError, match=message), running_redis(tmp_path / "ours", theirs.port):
            pass
        assert theirs.alive()


def test_impossible_port_is_named(tmp_path):
    with pytest.raises(ServiceError, match=r"port 70000.*--redis-port"), running_redis(tmp_path, 70_000):
        pass


def test_second_redis_on_one_folder_is_refused(tmp_path):
    with running_redis(tmp_path), pytest.raises(ServiceError, match="already runs on"), running_redis(tmp_path):
        pass


def test_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ServiceError, match=r"cannot write to .*file"), running_redis(tmp_path / "file"):
        pass


def test_failed_start_shows_the_cause(tmp_path):
    with running_redis(tmp_path):
        pass
    next(tmp_path.glob("appendonlydir/*.incr.aof")).write_text("damaged\n")
    with pytest.raises(ServiceError, match="Bad file format"), running_redis(tmp_path):
        pass


def test_redis_starts_under_a_locale_that_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "xx_XX.UTF-8")
    with running_redis(tmp_path) as server:
        socket.create_connection(("127.0.0.1", server.port)).close()


PARENT = """
import pathlib, sys
from recsys_stream.local.redis import running_redis
with running_redis(pathlib.Path(sys.argv[1])) as server:
    print(server.port, flush=True)
    sys.stdin.read()
"""


def test_restart_right_after_the_parent_is_killed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path], stdin=PIPE, stdout=PIPE) as parent:
        port = int(parent.stdout.readline())
        with Redis("127.0.0.1", port) as client:
            client.set("key", "value")
        parent.kill()
    with running_redis(tmp_path, port) as server, Redis.from_url(server.url) as client:
        assert client.info()["process_id"] == server.pid
        assert client.get("key") == b"value"
