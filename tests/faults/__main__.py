"""The long fault run: `python -m tests.faults`."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from tests.faults.on_cluster import ClusterScenario
from tests.faults.run import run_faults
from tests.faults.scenario import Scenario

parser = argparse.ArgumentParser(description="Stream events through real Kafka and Redis while faults strike.")
parser.add_argument("--events", type=int, default=1_000_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--cluster", action="store_true", help="use a Redis Cluster of three masters with replicas")
parser.add_argument("--keep", type=Path, help="a new folder in which to leave the data and the logs")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    folder = options.keep or Path(scratch)
    start = ClusterScenario if options.cluster else Scenario
    report = run_faults(folder, options.events, options.faults, options.seed, partial(print, flush=True), start)
print(f"\n{report.faults.total()} faults over {report.events:,} synthetic events: {dict(report.faults)}")
print(f"lost {report.lost}, counted twice {report.counted_twice}, wrong item counts {report.wrong_counts}")
if report.recoveries:
    usual = median(report.recoveries)
    worst = max(report.recoveries)
    print(f"lists fresh after a worker's death: median {usual:.1f} s, worst {worst:.1f} s")
sys.exit(bool(report.lost or report.counted_twice or report.wrong_counts))
