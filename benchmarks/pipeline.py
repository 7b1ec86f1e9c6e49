"""Kafka to Redis: events a second, and the delay from publishing an event to a readable list.

BENCH_PLOT names a PNG file for the delay against the load.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from statistics import median

import numpy as np

from benchmarks import peer_pipeline
from benchmarks.testbed import USERS, Testbed, testbed, until
from benchmarks.timing import Row, show
from recsys_stream.local.process import Child
from recsys_stream.local.stack import RETRAIN_NICENESS

OURS = "recsys.ratings"
_BACKLOG, _REPEATS = 48_000, 5
_RATE, _SECONDS = 1000, 8
_LOADS = (100, 300, 1000, 2000, 4000, 8000)


def throughput(bed: Testbed, topic: str, consumers: Sequence[Child], applied: Callable[[], int]) -> float:
    """Events a second through a backlog, which is produced while the consumers are paused."""
    events, target = bed.next_events(_BACKLOG), applied() + _BACKLOG
    for consumer in consumers:
        os.kill(consumer.pid, signal.SIGSTOP)
    for user, value in events:
        bed.producer.produce(topic, value, user)
    bed.producer.flush()
    began = time.perf_counter()
    for consumer in consumers:
        os.kill(consumer.pid, signal.SIGCONT)
    until(lambda: applied() >= target)
    return _BACKLOG / (time.perf_counter() - began)


def delays(bed: Testbed, topic: str, rate: int = _RATE, going: Callable[[], bool] | None = None) -> np.ndarray:
    """Milliseconds from each event's due time at a steady rate until Redis announces its write.

    A history is written in the same step as its list, and the refresh never writes one.
    """
    prefix = f"__keyspace@0__:{bed.store.keys.history if topic == OURS else peer_pipeline.HISTORY}"
    bed.store.redis.config_set("notify-keyspace-events", "K$")
    due, found, listener = dict[str, float](), list[float](), bed.store.redis.pubsub(ignore_subscribe_messages=True)
    listener.psubscribe(f"{prefix}*")
    sending = True

    def listen() -> None:
        while sending or due:
            if message := listener.get_message(timeout=0.1):
                found.append(time.perf_counter() - due.pop(message["channel"].decode().removeprefix(prefix)))

    (thread := threading.Thread(target=listen, daemon=True)).start()
    began, sent = time.perf_counter(), 0
    while going() if going else sent < min(rate * _SECONDS, USERS):  # `due` has one place for each user.
        for user, value in bed.next_events(max(rate // 20, 1)):
            due[user], sent = began + sent / rate, sent + 1
            time.sleep(max(began + (sent - 1) / rate - time.perf_counter(), 0))
            bed.producer.produce(topic, value, user)
        bed.producer.poll(0)
    sending = False
    thread.join(60)
    listener.close()
    bed.store.redis.config_set("notify-keyspace-events", "")
    if due:
        raise TimeoutError(f"{len(due)} events never arrived")
    return np.array(found) * 1000


def _await_peer(bed: Testbed) -> None:
    target, [(user, value)] = bed.applied_by_peer() + 1, bed.next_events(1)
    bed.producer.produce(peer_pipeline.TOPIC, value, user)
    until(lambda: bed.applied_by_peer() >= target)


def throughput_rows(bed: Testbed) -> list[Row]:
    with bed.workers() as workers, bed.peer("implicit") as peer:
        _await_peer(bed)
        sides = (OURS, workers, bed.applied), (peer_pipeline.TOPIC, [peer], bed.applied_by_peer)
        rounds = [[throughput(bed, *side) for side in sides] for _ in range(_REPEATS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    with bed.workers(2) as workers:
        two = median(throughput(bed, OURS, workers, bed.applied) for _ in range(_REPEATS))
    return [
        Row("events a second, Kafka to Redis", ours, theirs, "/s", 4, True, "peer: the implicit pipeline"),
        Row("the same with two workers", two, ours, "/s", None, True, "peer: one worker"),
    ]


def delay_rows(bed: Testbed) -> list[Row]:
    with bed.workers(), bed.peer("hop"):
        _await_peer(bed)
        rounds = [
            [np.percentile(delays(bed, t), [50, 99]) for t in (OURS, peer_pipeline.TOPIC)] for _ in range(_REPEATS)
        ]
        (p50, p99), (hop50, hop99) = np.median(rounds, axis=0)
        with bed.command("retrain", "--force", niceness=RETRAIN_NICENESS) as retrain:
            busy = np.percentile(delays(bed, OURS, going=retrain.alive), 99)
            if retrain.exit_code():
                raise RuntimeError("the retrain failed")
    hop = "peer: one Kafka hop and one Redis write"
    return [
        Row(f"p50 delay at {_RATE:,} events a second", p50, hop50, "ms", note=hop),
        Row("p99 delay", p99, hop99, "ms", 0.5, note=hop),
        Row("p99 during a retrain and its refresh", busy, p99, "ms", 0.5, note="peer: itself when quiet"),
    ]


def plot_delays(bed: Testbed, path: str) -> None:
    """The delay against the load, for the manual."""
    from matplotlib.figure import Figure

    with bed.workers():
        found = np.array([np.percentile(delays(bed, OURS, rate), [50, 99]) for rate in _LOADS])
    print(dict(zip(_LOADS, found.round(1).tolist(), strict=True)))
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "events a second", "ylabel": "ms from publish to readable list"})
    axes.loglog(_LOADS, found, "o-", label=["median", "99th percentile"])
    axes.set_xticks(_LOADS, [f"{rate:,}" for rate in _LOADS])
    axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.grid(alpha=0.3, which="both", axis="y")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    sys.setswitchinterval(0.0002)  # The sender and the listener share this process.
    with testbed() as bed:
        show("Kafka to Redis, on a million synthetic ratings", delay_rows(bed) + throughput_rows(bed))
        if plot := os.environ.get("BENCH_PLOT"):
            plot_delays(bed, plot)


if __name__ == "__main__":
    main()
