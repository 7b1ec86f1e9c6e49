"""The soak: `python -m tests.faults.soak`. A fixed set of users and items, a steady stream, a retrain each minute."""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from recsys_stream.datasets import power_law_events
from tests.harness import Up, messages

EVENTS_A_SECOND = 200
LEVEL_WITHIN = 1.1


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def megabytes_in(*folders):
    sizes = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        try:
            sizes.append(path.stat().st_size)
        except FileNotFoundError:
            continue
    return sum(sizes) / 1e6


def measure(up):
    return {
        **{f"{name} MB": resident_megabytes(up.pids[name]) for name in ("worker", "api", "retrain")},
        "Redis keys": up.store.redis.dbsize(),
        "Redis MB": up.store.redis.info("memory")["used_memory"] / 1e6,
        "models and snapshots MB": megabytes_in(up.system.models_dir, up.system.snapshots_dir),
        "Redis files MB": megabytes_in(up.data_dir / "redis"),
    }


def soak(folder, minutes):
    """Each minute's peak of every measure."""
    events = messages(power_law_events(50_000, 2000, 1000))
    rng = random.Random(0)
    peaks = []
    # What is kept for undo grows until the window is full, so the window is short.
    with Up(folder / "data", "--retrain-every", "50s", "--undo-window", "2m") as up:
        for first in range(0, len(events), 10_000):
            up.http.post("/v1/events?wait=true", json=events[first : first + 10_000]).raise_for_status()
        pids = up.pids
        began = time.monotonic()
        for minute in range(minutes):
            samples = []
            for second in range(60):
                again = [event | {"timestamp": None} for event in rng.sample(events, EVENTS_A_SECOND)]
                up.http.post("/v1/events", json=again).raise_for_status()
                samples.append(measure(up))
                time.sleep(max(began + 60 * minute + second + 1 - time.monotonic(), 0))
            peaks.append({name: max(sample[name] for sample in samples) for name in samples[0]})
            print(minute + 1, {name: round(value, 1) for name, value in peaks[-1].items()}, flush=True)
        assert up.pids == pids, "a part was restarted"
        counts = up.store.counts()
        print(counts)
        assert counts["retrains_published"] >= 0.8 * minutes
    return peaks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    with tempfile.TemporaryDirectory() as scratch:
        peaks = soak(Path(scratch), parser.parse_args().minutes)
    # Medians, because only some samples catch the moment just before old snapshots are deleted.
    third = len(peaks) // 3
    grown = []
    for name in peaks[0]:
        middle = median(peak[name] for peak in peaks[third:-third])
        last = median(peak[name] for peak in peaks[-third:])
        print(f"{name}: usual peak {middle:,.1f} in the middle third, {last:,.1f} in the last")
        if last > LEVEL_WITHIN * middle:
            grown.append(name)
    sys.exit(f"still growing: {', '.join(grown)}" if grown else 0)
