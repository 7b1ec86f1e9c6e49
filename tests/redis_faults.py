"""Ways to make a real Redis refuse writes for the length of a `with` block. Each takes a client."""

import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import redis

from recsys_stream.local.server import LOOPBACK
from tests.harness import eventually


@contextmanager
def read_only(admin):
    admin.replicaof(LOOPBACK, 0)
    yield
    admin.replicaof("NO", "ONE")


@contextmanager
def without_replicas(admin):
    admin.config_set("min-replicas-to-write", 1)
    yield
    admin.config_set("min-replicas-to-write", 0)


@contextmanager
def unable_to_save(admin):
    """A folder stands where the dump file must go."""
    (Path(admin.config_get("dir")["dir"]) / "dump.rdb").mkdir()
    admin.config_set("save", "3600 1000000")
    admin.bgsave()
    eventually(lambda: admin.info("persistence")["rdb_last_bgsave_status"] == "err")
    yield
    admin.config_set("save", "")


@contextmanager
def busy(admin):
    def spin():
        with suppress(redis.ResponseError):
            admin.eval("while true do end", 0)

    def is_busy():
        try:
            return not admin.ping()
        except redis.ResponseError:
            return True

    admin.config_set("busy-reply-threshold", 50)
    threading.Thread(target=spin, daemon=True).start()
    try:
        eventually(is_busy)
        yield
    finally:
        admin.script_kill()
    eventually(lambda: not is_busy())


@contextmanager
def full(admin):
    admin.config_set("maxmemory", 1)
    yield
    admin.config_set("maxmemory", 0)
