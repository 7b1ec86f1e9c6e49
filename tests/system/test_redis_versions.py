"""The oldest Redis, Valkey, and a hosted Redis that reports less."""

from contextlib import contextmanager
from functools import partial

import pytest

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import ServiceError
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.retrain import Retrain
from recsys_stream.local import programs
from recsys_stream.local.programs import Program
from recsys_stream.local.redis import LocalRedis, running_redis
from recsys_stream.local.server import LOOPBACK, claim_port
from recsys_stream.settings import System
from recsys_stream.storage.redis.connection import Store
from tests.failover import Address
from tests.harness import Rig, Up, eventually, messages, plain_state
from tests.redis_faults import full

REDIS_7_0 = Program("redis-server", (7, 0), "", "redis-server", ">=7.0,<7.1")
VALKEY = Program("valkey-server", (9, 0), "", "valkey-server", ">=9,<10")
EVENTS = messages(power_law_events(300, 20, 30, seed=0))
USER = EVENTS[0]["user"]


@contextmanager
def running(program, folder):
    """Always conda-forge's build, as PATH may hold any version."""
    name = f"{program.package}-{program.oldest[0]}.{program.oldest[1]}"
    executable = programs.cached(name, partial(programs._install, program)) / "bin" / program.name
    port = claim_port(0, program.name, "")
    with LocalRedis(
        [executable, "--bind", LOOPBACK, "--port", str(port), "--appendonly", "yes", "--appendfsync", "always"],
        env={"LC_ALL": "C"},
        name=program.name,
        port=port,
        port_option="",
        ready_line="Ready to accept connections",
        cwd=folder,
        log=folder / "server.log",
    ) as server:
        yield server


def assert_reads_work_while_full(http, store):
    paths = [f"/v1/recommendations?user={USER}&explain=true", f"/v1/history?user={USER}", "/v1/items?item=1"]
    with full(store.redis):
        for path in (*paths, "/v1/status", "/metrics", "/readyz"):
            assert http.get(path).status_code == 200, path


def test_redis_7_0_with_kafka_trains_serves_and_erases(kafka_address, namespace, tmp_path):
    options = ["--kafka", kafka_address, "--namespace", namespace, "--retrain-every=never"]
    with running(REDIS_7_0, tmp_path) as server, Up(tmp_path / "data", "--redis", server.url, *options) as up:
        assert up.http.post("/v1/events?wait=true", json=EVENTS).status_code == 200
        [outcome] = Retrain(up.system, up.store, lambda: None).run()
        eventually(lambda: up.read(USER)["model"] == outcome.model)
        assert_reads_work_while_full(up.http, up.store)
        assert up.http.delete(f"/v1/users?user={USER}&wait=true").status_code == 200
        assert up.state() == plain_state([event for event in EVENTS if event["user"] != USER])


def test_valkey_holds_the_log_trains_serves_and_is_restored(tmp_path):
    with running(VALKEY, tmp_path) as server:
        rig = Rig(System(tmp_path, server.url))
        with rig.http() as http:
            assert http.post("/v1/events?wait=true", json=EVENTS).status_code == 200
            assert_reads_work_while_full(http, rig.store)
        [outcome] = rig.retrain()
        assert rig.read(USER)["model"] == outcome.model
        rig.store.redis.flushall()
        prepare(rig.system, rig.store)
        assert rig.state() == plain_state(EVENTS)


def test_redis_7_0_cannot_hold_the_log(tmp_path):
    with running(REDIS_7_0, tmp_path) as server, pytest.raises(ServiceError, match=r"7\.0.*7\.2 or newer.*--kafka"):
        prepare(System(tmp_path, server.url), Store.connect(server.url))


def test_a_redis_that_does_not_report_maxmemory_is_judged_by_its_policy(tmp_path):
    def hide_maxmemory(reply):
        return reply.replace(b"\nmaxmemory:", b"\nunrelated:")

    with running_redis(tmp_path / "redis") as server, Address(server.port, hide_maxmemory) as address:
        store = Store.connect(address.url)
        assert "maxmemory" not in store.redis.info()
        prepare(System(tmp_path, address.url), store)
        store.redis.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(ServiceError, match="noeviction"):
            prepare(System(tmp_path, address.url), store)
