"""All benchmarks, or those named, each in a process of its own: `make bench ARGS='taste pipeline'`."""

import os
import subprocess
import sys

SYNTHETIC = ("taste", "blend", "pipeline", "reads", "catalogue", "breadth", "scale")
ON_REAL_DATA = ("quality", "rating", "methods", "cold_start", "spark")

names = sys.argv[1:] or [*SYNTHETIC, *(ON_REAL_DATA if os.environ.get("RECSYS_TEST_DATA") else ())]
if not sys.argv[1:] and not os.environ.get("RECSYS_TEST_DATA"):
    print(f"Leaving out {', '.join(ON_REAL_DATA)}: RECSYS_TEST_DATA does not name the real data sets.")
failed = [name for name in names if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])]
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
