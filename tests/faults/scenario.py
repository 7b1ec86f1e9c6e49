"""The faults of a system on one Redis. Each is a method that strikes while it sends so many events."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time

from confluent_kafka.admin import AdminClient, NewPartitions

from recsys_stream.local.redis import running_redis
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.offsets import stored_offsets
from recsys_stream.storage.redis.users import have_histories
from tests.failover import Pair
from tests.faults.supervised import SupervisedSystem
from tests.harness import COMMAND, eventually
from tests.kafka import applied, produce, producer_for, recreate_topic

PAST_THE_SESSION_TIMEOUT = 8
# An import writes 1,000 users at a time, so there is time to kill it between two writes.
IMPORTED_USERS = 5000
HOUR = 3600
DAY = 86_400
# The command line on a host whose clock is wrong by the first argument, in seconds.
WITH_WRONG_CLOCK = """
import runpy, sys, time
skew, true_ns = int(sys.argv.pop(1)) * 10**9, time.time_ns
time.time_ns = lambda: true_ns() + skew
time.time = lambda: time.time_ns() / 10**9
runpy.run_module("recsys_stream", run_name="__main__")
"""


class Scenario(SupervisedSystem):
    def kill_worker(self, count):
        self.send(count // 2)
        self._kill(self._some_worker())
        died = time.monotonic()
        self.send(count - count // 2)
        eventually(lambda: applied(self) == self.in_topic, 300)
        self.recoveries.append(time.monotonic() - died)

    def kill_retrain(self, count):
        job = self._part("retrain")
        with job:
            self.send(count)
            eventually(lambda: self.store.redis.exists(self.store.keys.retrain_lock) or not job.alive(), 300)
            time.sleep(self.rng.uniform(0, 1))
            job.kill()
            self._kill(self.retrain)

    def kill_redis(self, count):
        self.send(count)
        self.redis.kill()
        self.redis.start()

    def kill_broker(self, count):
        sending = threading.Thread(target=self.send, args=(count,))
        sending.start()
        time.sleep(self.rng.uniform(0, 0.05))
        self.kafka.kill()
        self.kafka.start()
        sending.join()

    def worker_joins_or_leaves(self, count):
        self.send(count // 2)
        with self.lock:
            worker = self.workers[1]
            if worker in self.supervised:
                self.supervised.remove(worker)
                worker.stop()
            else:
                self.supervised.add(worker)
                worker.start()
        self.send(count - count // 2)

    def pause_worker(self, count):
        self.send(count // 2)
        pid = self._some_worker().pid
        os.kill(pid, signal.SIGSTOP)
        self.send(count - count // 2)
        time.sleep(PAST_THE_SESSION_TIMEOUT)
        os.kill(pid, signal.SIGCONT)

    def redis_comes_back_older(self, count):
        files = self.redis_folder / "appendonlydir"
        copy = self.folder / "older"
        self.redis.kill()
        shutil.copytree(files, copy)
        self.redis.start()
        self.send(count)
        eventually(self.caught_up, 300)
        self.redis.kill()
        shutil.rmtree(files)
        copy.rename(files)
        self.redis.start()

    def redis_comes_back_empty(self, count):
        self.send(count)
        self.redis.kill()
        shutil.rmtree(self.redis_folder / "appendonlydir")
        self.redis.start()

    def redis_runs_out_of_memory(self, count):
        self.send(count // 2)
        self.store.redis.config_set("maxmemory", 1)
        self.send(count - count // 2)
        time.sleep(1)
        self.store.redis.config_set("maxmemory", 0)

    def disk_fills_while_publishing(self, count):
        """A limit on file size fails the retrain's writes as a full disk would, and needs no mount."""

        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.send(count)
        done = subprocess.run([COMMAND, "retrain"], env=os.environ | self.env, preexec_fn=limit, capture_output=True)
        assert done.returncode == 1, done
        assert b"cannot write" in done.stderr, done.stderr

    def add_partitions(self, count):
        self.partitions += 1
        admin = AdminClient({"bootstrap.servers": self.kafka.address, "log_level": 0})
        topic = "recsys.ratings"
        admin.create_partitions([NewPartitions(topic, self.partitions)])[topic].result()
        eventually(lambda: len(self.producer.list_topics(topic).topics[topic].partitions) == self.partitions)
        self.send(count)

    def topic_is_recreated(self, count):
        """The workers sleep through it, and wake with the old topic's offsets."""
        old_offsets = {name for name in stored_offsets(self.store) if name.startswith("ratings/")}
        with self.lock:
            pids = [worker.pid for worker in self.workers if worker in self.supervised]
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            recreate_topic(self.system)
            self.producer = producer_for(self.kafka.address)
            self.partitions = 8
            self.in_topic = 0
            self.send(count)
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
        eventually(lambda: old_offsets.isdisjoint(stored_offsets(self.store)), 300)
        # As the alert asks. Until a snapshot, only Redis has the old topic's last events, and later faults wipe it.
        self._run("backup")

    def redis_fails_over(self, count):
        """The old primary stays up as a replica, so that the connections which are open get READONLY."""
        self.redis_folder = self.folder / f"redis-{len(self.sent)}"
        with self.redis_running.pop_all():
            old = self.redis
            self.redis = self.redis_running.enter_context(running_redis(self.redis_folder))
            pair = Pair(self.address, old.port, self.redis.port)
            self.send(count // 2)
            pair.fail_over()
            self.send(count - count // 2)
            eventually(self.caught_up, 300)
            eventually(lambda: "errorstat_READONLY" in pair.replica.info("errorstats"))
        self.store.redis.connection_pool.disconnect()

    def kill_import(self, count):
        """It dies with a part of its file written, and is run again."""
        rows = self.rng.choices(self.sent, k=IMPORTED_USERS)
        events = [row | {"user": f"imported-{len(self.sent) + n}"} for n, row in enumerate(rows)]
        file = self.folder / "import.jsonl"
        file.write_text("\n".join(map(json.dumps, events)))
        self.send(count // 2)
        users = [event["user"] for event in events[:: IMPORTED_USERS // 10]]
        with self._part("import", file, "--no-train") as job:
            while not any(have_histories(self.store, users)):
                assert job.alive()
                time.sleep(0.002)
            job.kill()
        assert read_config(self.store).unfinished_import
        self.send(count - count // 2)
        self._run("import", file, "--no-train")
        self.sent += events

    def clocks_are_wrong(self, count):
        """A worker's clock is two days off. A sender's is 23 hours ahead, and its ratings are then corrected."""
        worker = self.workers[0]
        right_command = worker.command
        skew = self.rng.choice([-2 * DAY, 2 * DAY])
        with self.lock:
            worker.kill()
            worker.command = [sys.executable, "-c", WITH_WRONG_CLOCK, str(skew), "worker"]
            worker.start()
            worker.command = right_command  # For its next start.
        eventually(self.caught_up, 300)
        self.send(count)
        rows = self.rng.sample(self.sent, 50)
        ahead = [row | {"timestamp": int(time.time()) + 23 * HOUR} for row in rows]
        produce(self.system, ahead, producer=self.producer)
        # The corrections are dated by a right clock, to the second: after that arrival, and before their own.
        corrected_at = int(time.time()) + 2
        time.sleep(corrected_at + 0.1 - time.time())
        corrections = [row | {"rating": 1.0, "timestamp": corrected_at} for row in rows]
        produce(self.system, corrections + ahead, producer=self.producer)
        self.sent += corrections
        self.outdated += 2 * len(ahead)
        self.in_topic += 3 * len(rows)

    def snapshot_is_corrupt(self, count):
        """One bit of the newest snapshot flips, and then Redis loses everything."""
        with self.lock:
            self.supervised.remove(self.retrain)  # It would save a newer snapshot.
            self.retrain.stop()
        self.send(count // 2)
        self._run("backup")
        file = max(self.system.snapshots_dir.glob("[0-9]*/entries.npy"))
        content = bytearray(file.read_bytes())
        content[-1] ^= 1
        file.write_bytes(content)
        self.redis_comes_back_empty(count - count // 2)
        with self.lock:
            self.supervised.add(self.retrain)

    FAULTS = (
        kill_worker,
        kill_retrain,
        kill_redis,
        kill_broker,
        worker_joins_or_leaves,
        pause_worker,
        redis_comes_back_older,
        redis_comes_back_empty,
        redis_runs_out_of_memory,
        disk_fills_while_publishing,
        add_partitions,
        topic_is_recreated,
        redis_fails_over,
        kill_import,
        clocks_are_wrong,
        snapshot_is_corrupt,
    )
