"""Passwords and TLS against real servers, and a failover through Sentinel."""

import os
from contextlib import ExitStack, suppress

import pytest
import redis
import trustme

from recsys_stream.datasets import power_law_events
from recsys_stream.local.kafka import running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.programs import REDIS_SERVER, locate
from recsys_stream.local.redis import running_redis
from recsys_stream.local.server import claim_port
from tests.harness import Up, eventually, messages, plain_state, run
from tests.kafka import applied, produce

REDIS_PASSWORD = "r3dis-s3cret"
KAFKA_PASSWORD = "k4fka-s3cret"
API_KEY = "4pi-s3cret"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The variables that reach a Redis and a Kafka which both demand TLS and a password."""
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    ca = folder / "ca.pem"
    pem = folder / "server.pem"
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca)
    pem.write_bytes(_pkcs8(certificate.private_key_pem.bytes()) + certificate.cert_chain_pems[0].bytes())
    redis_port = claim_port(0, "", "")
    kafka_port = claim_port(0, "", "")
    with running_redis(folder / "redis") as redis_server, running_kafka(folder / "kafka") as kafka:
        tls = {"tls-cert-file": pem, "tls-key-file": pem, "tls-auth-clients": "no", "tls-port": redis_port}
        settings = [str(word) for pair in (tls | {"requirepass": REDIS_PASSWORD}).items() for word in pair]
        redis.Redis.from_url(redis_server.url).config_set(*settings)
        config = folder / "kafka" / "server.properties"
        listener = f"SASL_SSL://127.0.0.1:{kafka_port}"
        config.write_text(
            config.read_text().replace("listeners=", f"listeners={listener},")
            + f"ssl.keystore.type=PEM\nssl.keystore.location={pem}\nsasl.enabled.mechanisms=PLAIN\n"
            + "listener.security.protocol.map=SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT\n"
            + "listener.name.sasl_ssl.plain.sasl.jaas.config="
            + f'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="{KAFKA_PASSWORD}";\n'
        )
        kafka.restart()
        yield {
            "RECSYS_REDIS": f"rediss://:{REDIS_PASSWORD}@127.0.0.1:{redis_port}/0?ssl_ca_certs={ca}",
            "RECSYS_KAFKA": f"127.0.0.1:{kafka_port}",
            "RECSYS_KAFKA_USERNAME": "app",
            "RECSYS_KAFKA_PASSWORD": KAFKA_PASSWORD,
            "RECSYS_KAFKA_CA_FILE": str(ca),
            "RECSYS_API_KEY": API_KEY,
        }


def _pkcs8(key):
    """The only PEM form of a private key that Kafka reads."""
    from cryptography.hazmat.primitives import serialization as s

    return s.load_pem_private_key(key, None).private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())


def test_everything_runs_over_tls_with_passwords_and_logs_none_of_them(secured, tmp_path):
    with Up(tmp_path / "data", "--redis", secured["RECSYS_REDIS"], "--retrain-every", "never", env=secured) as up:
        event = {"user": "u", "item": "a"}
        key = {"Authorization": f"Bearer {API_KEY}"}
        assert up.http.post("/v1/events?wait=true", json=event, headers=key).status_code == 200
        assert up.read("stranger")["items"][0]["item"] == "a"
        assert (up.data_dir / "running.json").stat().st_mode & 0o077 == 0
    assert "s3cret" not in up.log.read_text()


@pytest.mark.parametrize(
    ("variable", "change", "cause"),
    [
        ("RECSYS_REDIS", lambda url: url.replace("r3dis", "wrong"), "Redis"),
        ("RECSYS_REDIS", lambda url: url.partition("?")[0], "certificate"),
        ("RECSYS_REDIS", lambda url: url.replace("rediss", "http"), "Redis URL"),
        ("RECSYS_KAFKA_PASSWORD", lambda _: "wrong-s3cret", "Kafka"),
    ],
)
def test_a_refused_login_names_the_server_and_no_secret(secured, tmp_path, variable, change, cause):
    said = run(
        "worker", "--data-dir", tmp_path, ok=False, env=os.environ | secured | {variable: change(secured[variable])}
    )
    assert cause in said
    assert "s3cret" not in said


def test_a_failover_to_a_replica_that_is_behind_loses_no_event(tmp_path, kafka_address, namespace):
    events = messages(power_law_events(3000, 200, 200, seed=5))
    port = claim_port(0, "", "")
    with ExitStack() as running:
        first = running.enter_context(running_redis(tmp_path / "first"))
        second = running.enter_context(running_redis(tmp_path / "second"))
        master = redis.Redis(port=first.port)
        replica = redis.Redis(port=second.port)
        master.config_set("repl-diskless-sync-delay", 0)
        replica.replicaof("127.0.0.1", first.port)
        eventually(lambda: replica.info()["master_link_status"] == "up")
        config = tmp_path / "sentinel.conf"
        config.write_text(
            f"port {port}\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 {first.port} 1\n"
            "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
        )
        running.enter_context(Child([locate(REDIS_SERVER), config, "--sentinel"], log=tmp_path / "sentinel.log"))

        def succeeds(check):
            with suppress(redis.ConnectionError, redis.TimeoutError):
                return check()

        eventually(lambda: succeeds(lambda: redis.Redis(port=port).sentinel_slaves("main")))
        options = "--kafka", kafka_address, "--namespace", namespace, "--retrain-every", "never"
        up = running.enter_context(
            Up(tmp_path / "data", "--redis", f"redis+sentinel://127.0.0.1:{port}/main", *options)
        )
        produce(up.system, events[:1000])
        eventually(lambda: applied(up) == 1000)
        replica.config_set("masterauth", "wrong", "masteruser", "nobody")
        master.client_kill_filter(_type="replica")
        produce(up.system, events[1000:2000])
        eventually(lambda: applied(up) == 2000)
        assert int(replica.hget(up.store.keys.counts, "events")) <= 1000
        first.kill()
        produce(up.system, events[2000:])
        eventually(lambda: succeeds(lambda: applied(up) == 3000))
        assert (up.state(), up.store.counts()["events"]) == (plain_state(events), 3000)
        assert up.http.get("/v1/recommendations?user=stranger").json()["items"]
