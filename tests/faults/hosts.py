"""Three workers on hosts of their own, one of them killed: `python -m tests.faults.hosts`. Needs root and iproute2.

A host is a network namespace. Kafka, Redis and the bucket run in a fourth, which holds the bridge, so no packet can
leave this machine. Each part has its own empty data folder.
"""

import argparse
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import redis

from recsys_stream.datasets import power_law_events
from recsys_stream.local.jars import kafka_jars
from recsys_stream.local.kafka import running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.programs import JAVA, REDIS_SERVER, locate
from recsys_stream.local.redis import running_redis
from recsys_stream.local.stack import environment
from recsys_stream.settings import KafkaAccess, System
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.workers import live_workers
from tests.bucket import BUCKET, WEED, running_bucket
from tests.harness import COMMAND, Observer, eventually, messages, plain_state, run
from tests.kafka import applied, produce

SUBNET = "10.213.0"
WORKERS = 3
BRIDGE = f"{SUBNET}.1"


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def network():
    """Yields the namespaces' names, the bridge's first. Their links go with them."""
    hub, *hosts = names = [f"recsys-{os.getpid()}-{n}" for n in range(WORKERS + 1)]
    with ExitStack() as made:
        for name in names:
            ip(f"netns add {name}")
            made.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {hub} link add name lan up type bridge")
        ip(f"-n {hub} address add {BRIDGE}/24 dev lan")
        for n, host in enumerate(hosts, 2):
            ip(f"-n {hub} link add name port{n} master lan up type veth peer name eth0 netns {host}")
            ip(f"-n {host} address add {SUBNET}.{n}/24 dev eth0")
            ip(f"-n {host} link set eth0 up")
        yield names


@contextmanager
def shared_servers(folder):
    with (
        running_redis(folder / "redis") as redis_server,
        patch("recsys_stream.local.kafka.LOOPBACK", BRIDGE),
        running_kafka(folder / "kafka") as kafka,
        running_bucket(folder / "bucket", BRIDGE),
    ):
        password = secrets.token_hex(8)
        redis.from_url(redis_server.url).config_set("bind", BRIDGE, "requirepass", password)
        url = f"redis://:{password}@{BRIDGE}:{redis_server.port}/0"
        yield System(folder / "retrain", url, kafka=KafkaAccess(kafka.address), model_store=f"s3://{BUCKET}/shop")


def worker_on(host, system):
    folder = system.data_dir.with_name(host)
    env = environment(replace(system, data_dir=folder))
    return Child(["ip", "netns", "exec", host, COMMAND, "worker"], env, folder.with_suffix(".log"))


def consuming(observer, workers):
    """The heartbeats of these workers, once each of them holds partitions."""
    assert all(worker.alive() for worker in workers), "".join(worker.log.read_text() for worker in workers)
    pids = {str(worker.pid) for worker in workers}
    beats = [b for b in live_workers(observer.store) if b.partitions and b.worker.rpartition("-")[2] in pids]
    return beats if len(beats) == len(workers) else []


def retrain(observer, workers):
    """From the bridge's host, so that the workers can have the model only from the bucket."""
    run("retrain", "--force", env=os.environ | environment(observer.system))
    models = read_config(observer.store).models
    assert all(beat.models == models for beat in eventually(lambda: consuming(observer, workers)))
    print(f"{len(workers)} workers serve {models['default']} from the bucket", flush=True)


def stream(system, hosts, events):
    observer = Observer(system)
    third = len(events) // 3
    with ExitStack() as running:
        victim, *others = workers = [running.enter_context(worker_on(host, system)) for host in hosts]
        eventually(lambda: consuming(observer, workers), 600)
        produce(system, events[:third])
        eventually(lambda: applied(observer) == third, 300)
        retrain(observer, workers)
        assert all(sum(beat.delay_counts) for beat in eventually(lambda: consuming(observer, workers)))

        # With no key, one user's events meet on several hosts.
        sending = Thread(target=produce, args=(system, events[third:-third]), kwargs={"keyed": False})
        sending.start()
        eventually(lambda: applied(observer) > third)
        victim.kill()
        at_death = applied(observer)
        assert at_death < len(events) - third, "the stream was over before the kill: use more --events"
        print(f"killed a worker with {at_death:,} of {len(events):,} events applied", flush=True)
        sending.join()
        produce(system, events[-third:])
        eventually(lambda: applied(observer) == len(events), 300)
        assert observer.store.counts()["events"] == len(events)
        assert observer.state() == plain_state(events)
        retrain(observer, others)
    assert [path for host in hosts for path in system.data_dir.with_name(host).rglob("*") if path.is_file()] == []
    print(f"all histories and item counts are those of a single worker, over {len(events):,} synthetic events")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=60_000)
    parser.add_argument("--hosts", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.hosts:
        events = messages(power_law_events(options.events, options.events // 50, 1000, seed=0))
        with tempfile.TemporaryDirectory() as folder, shared_servers(Path(folder)) as system:
            return stream(system, options.hosts, events)
    if os.geteuid() or not shutil.which("ip"):
        return "This makes network namespaces, so it needs root and iproute2."
    # Nothing can be fetched from inside.
    for program in (REDIS_SERVER, JAVA, WEED):
        locate(program, print)
    kafka_jars(print)
    with network() as (hub, *hosts):
        again = [sys.executable, "-m", __spec__.name, f"--events={options.events}", "--hosts", *hosts]
        return subprocess.run(["ip", "netns", "exec", hub, *again]).returncode


if __name__ == "__main__":
    sys.exit(main())
