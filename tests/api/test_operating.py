import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from recsys_stream.api.app import create_app
from recsys_stream.local.redis import running_redis
from recsys_stream.settings import ApiKeys, System
from tests.harness import Rig, eventually

KEYS = ApiKeys("write-key", "read-key")


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_health_follows_the_worker_and_redis_and_names_no_host(tmp_path):
    with running_redis(tmp_path / "redis") as server:
        rig = Rig(System(tmp_path, server.url))
        with TestClient(create_app(rig.system, KEYS)) as client:
            refused = client.get("/healthz")
            assert refused.status_code == 503
            assert "No worker" in refused.json()["reason"]
            rig.worker.report(partitions=2, lag=0)
            assert client.get("/healthz").json() == {"healthy": True}
            server.kill()
            refused = client.get("/healthz")
            assert (refused.status_code, refused.json()["reason"]) == (503, "Redis does not answer.")


@pytest.mark.parametrize(
    "path",
    ["/dashboard/context", "/dashboard/some-user", "/metrics", "/v1/status", "/v1/activity", "/v1/experiments"],
)
def test_all_else_needs_a_key(rig, path):
    with TestClient(create_app(rig.system, KEYS)) as client:
        assert client.get(path).status_code == 401
        assert client.get(path, auth=("", KEYS.read)).status_code == 200


def test_metrics_agree_with_the_status(rig):
    rig.feed([{"user": "u", "item": "i"}, {"user": "v", "item": "i"}, b"?"])
    rig.retrain()
    with rig.http() as client:
        eventually(lambda: client.get("/healthz").is_success)
        status = client.get("/v1/status").json()
        found = samples(client)
    assert (status["events"], status["dead_letters"]["total"], status["lag"], status["alerts"]) == (2, 1, 0, [])
    assert (found["recsys_events_total",], found["recsys_dead_letters_total",], found["recsys_lag_records",]) == (
        2,
        1,
        0,
    )
    assert found["recsys_workers", "working"] == found["recsys_retrains_total", "published"] == 1
    assert found["recsys_delay_seconds_count", rig.worker.name] == 3
    assert 0 <= found["recsys_model_age_seconds", "default"] - (status["at"] - status["models"][0]["created"]) < 60


def test_without_a_worker_the_lag_is_still_known_and_the_alert_is_on(rig):
    with TestClient(create_app(rig.system, ApiKeys()), "http://127.0.0.1") as client:
        found = samples(client)
    assert found["recsys_lag_records",] == 0
    assert [key for key, value in found.items() if key[0] == "recsys_alert" and value] == [
        ("recsys_alert", "no_worker")
    ]
