"""Run all benchmarks, or those named, each in a process of its own: `make bench ARGS='taste pipeline'`."""

import argparse
import os
import subprocess
import sys
import time

from benchmarks import report

BENCHMARKS = (
    "taste",
    "blend",
    "network",
    "catalogue",
    "pipeline",
    "cluster",
    "sources",
    "reads",
    "filters",
    "churn",
    "outcomes",
    "overload",
    "breadth",
    "features",
    "scale",
    "idle",
    "million",
    "files",
    "spark",
    "devices",
    "quality",
    "staleness",
    "tasks",
    "rating",
    "rating_speed",
    "methods",
    "methods_speed",
    "cold_start",
    "variety",
    "exploration",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}")
    parser.add_argument("--quick", action="store_true", help="use tiny sizes, only to see that the code works")
    parser.add_argument("--output", metavar="FOLDER", help="write the results here, and leave the manual alone")
    arguments = parser.parse_args()
    if not arguments.names and "RECSYS_TEST_DATA" not in os.environ:
        parser.error("most benchmarks need real data: set RECSYS_TEST_DATA to its folder (see docs/performance.md)")
    if arguments.quick:
        os.environ["BENCH_QUICK"] = "1"
    if arguments.output:
        os.environ["BENCH_OUTPUT"] = arguments.output

    failed = []
    for name in arguments.names or BENCHMARKS:
        start = time.monotonic()
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
            failed.append(name)
        print(f"{name} took {time.monotonic() - start:.0f} s\n", flush=True)
    if not arguments.quick and not arguments.output:
        report.tables()
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
