"""The compose file's own commands, environment and health checks, as local processes on real Kafka and Redis."""

import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from recsys_stream.datasets.synthetic import power_law_events
from recsys_stream.local.process import Child
from recsys_stream.local.server import claim_port
from tests.compose import COMPOSE, ROOT, SHELL, interpolated, running_compose_redis
from tests.harness import COMMAND, eventually, messages


@pytest.fixture
def redis_address(tmp_path):
    with running_compose_redis(tmp_path / "redis") as server:
        yield f"127.0.0.1:{server.port}"


class Service:
    """Only addresses and the data folder are rewritten. A namespace is added, as all tests share one Kafka."""

    def __init__(self, name, rewrites, namespace, folder):
        spec = COMPOSE["services"][name]
        self._rewrites = rewrites
        self.log = folder / f"{name}.log"
        self._env = {key: self._local(value) for key, value in spec["environment"].items()}
        self._env |= {"RECSYS_NAMESPACE": namespace, "PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
        self._check = [self._local(word) for word in spec["healthcheck"]["test"][1:]]
        command = [COMMAND, *map(self._local, spec["command"])]
        self.replicas = [Child(command, self._env, self.log) for _ in range(spec.get("deploy", {}).get("replicas", 1))]

    def healthy(self):
        return subprocess.run(self._check, env=os.environ | self._env, capture_output=True).returncode == 0

    def _local(self, text):
        text = interpolated(text)
        return re.sub("|".join(map(re.escape, self._rewrites)), lambda match: self._rewrites[match[0]], text)


def scrape(client):
    """As infra/prometheus/prometheus.yml and the compose file's secret would have it."""
    (job,) = yaml.safe_load((ROOT / "infra/prometheus/prometheus.yml").read_text())["scrape_configs"]
    secret = Path(job["authorization"]["credentials_file"]).name
    assert secret in COMPOSE["services"]["prometheus"]["secrets"]
    assert job["static_configs"] == [{"targets": [f"api:{COMPOSE['services']['api']['command'][-1]}"]}]
    key = SHELL[COMPOSE["secrets"][secret]["environment"]]
    return client.get("/metrics", headers={"Authorization": f"Bearer {key}"}).text


def test_the_services_turn_events_into_lists_and_pass_their_checks(redis_address, kafka_address, namespace, tmp_path):
    port = claim_port(0, "The API", "--port")
    rewrites = {"redis:6379": redis_address, "kafka:19092": kafka_address, "/data": str(tmp_path / "data")}
    rewrites |= {"0.0.0.0": "127.0.0.1", "8000": str(port)}
    services = {name: Service(name, rewrites, namespace, tmp_path) for name in ("worker", "api", "retrain")}
    with ExitStack() as running:
        for service in services.values():
            for replica in service.replicas:
                running.enter_context(replica)
        client = running.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False))
        client.headers["Authorization"] = f"Bearer {SHELL['RECSYS_API_KEY']}"

        def passes(service):
            assert all(replica.alive() for replica in service.replicas), service.log.read_text()
            return service.healthy()

        def both_workers_consume():
            return [w["partitions"] > 0 for w in client.get("/v1/status").json()["workers"]] == [True, True]

        for service in services.values():
            eventually(lambda service=service: passes(service), 300)
        eventually(both_workers_consume)
        events = messages(power_law_events(300, 20, 30, seed=0))
        assert client.post("/v1/events?wait=true", json=events).status_code == 200
        eventually(lambda: client.get("/v1/recommendations", params={"user": events[0]["user"]}).json()["model"])
        assert {"recsys_events_total 300.0", 'recsys_workers{state="working"} 2.0'} <= set(scrape(client).splitlines())
        assert client.get("/v1/status").json()["retrains"]["every"] == 3600

        for replica in services["worker"].replicas:
            replica.stop()
        assert not services["worker"].healthy()
        assert client.get("/healthz").status_code == 503
