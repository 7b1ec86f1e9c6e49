"""Record a benchmark's figures in a JSON file, from which the manual's tables are made.

    with Results("reads") as results:                         # writes benchmarks/measured/reads.json on success
        results.record("http", [1.1, 1.2, 1.1], "ms")         # a time, rate or size: one value for each round
        results.record_ratio("http slowdown", http, bare)     # http[n] / bare[n], from rounds taken in turns
        results.record_score("ndcg", 0.0812, (0.075, 0.088))  # computed from seeded data, with its interval if any
        results.record_text("best baseline", "EASE")          # a name or a setting

To show figures, put these two lines in README.md or a page of docs/:

    <!-- table: reads -->
    <!-- end of table -->

and write the Jinja template benchmarks/templates/reads.md. In it, `{{ figure("reads", "http") }}` gives
"1.10 ms (0.791 to 1.53)", `value(...)` gives the same without the spread, and `machine("reads")` names the processor.
All give "not measured" until that benchmark has a file. `has("reads", "http")` says whether a figure exists.

    python -m benchmarks [--quick] [--output FOLDER] [NAME ...]   # what `make bench` runs
    python -m benchmarks.report tables                            # rewrite the tables in the pages
    python -m benchmarks.report preview FOLDER [TABLE ...]        # print tables from another run, such as a quick one
    python -m benchmarks.report compare FOLDER                    # which figures of that run are outside the spread
    python -m benchmarks.report pool FOLDER                       # add that run's rounds to the committed ones

`--quick` sets BENCH_QUICK=1, which a benchmark reads as `QUICK` and answers with tiny sizes. Such a run only shows that
the code works, and is never written to benchmarks/measured. `--output` sets BENCH_OUTPUT.
"""

import math
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Self

import msgspec
from scipy import stats

MEASURED = Path(__file__).with_name("measured")
QUICK = os.environ.get("BENCH_QUICK") == "1"

# The least relative spread that is stated. A run's rounds lie close in time, so they miss the slow drift of a virtual
# machine's speed. These are allowances for it. A ratio gets less, since the drift slows both of its sides.
DRIFT = 0.2
RATIO_DRIFT = 0.1

_LIBRARIES = (
    "recsys-stream",
    "numpy",
    "scipy",
    "numba",
    "redis",
    "aiokafka",
    "confluent-kafka",
    "implicit",
    "faiss-cpu",
    "myfm",
    "scikit-surprise",
    "pyspark",
)
_VECTOR_FLAGS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}


class Rounds(msgspec.Struct, tag="rounds"):
    """A figure that varies from round to round. `runs` holds the rounds of each run."""

    runs: list[list[float]]
    unit: str
    drift: float

    @property
    def rounds(self) -> list[float]:
        return [value for run in self.runs for value in run]

    @property
    def value(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> tuple[float, float]:
        """The range that holds every round, the drift allowance, and a log-normal 95% prediction for one more round."""
        rounds = self.rounds
        factor = 1 + self.drift
        if len(rounds) > 2 and min(rounds) > 0:
            deviation = statistics.stdev(map(math.log, rounds)) * math.sqrt(1 + 1 / len(rounds))
            factor = max(factor, math.exp(stats.t.ppf(0.975, len(rounds) - 1) * deviation))
        bounds = [*rounds, self.value / factor, self.value * factor]
        return min(bounds), max(bounds)

    def show(self, with_spread: bool = True) -> str:
        text = f"{_three_digits(self.value)} {self.unit}".strip()
        low, high = self.spread
        return f"{text} ({_three_digits(low)} to {_three_digits(high)})" if with_spread and low < high else text

    def admits(self, other: Self) -> bool:
        low, high = self.spread
        return low <= other.value <= high


class Score(msgspec.Struct, tag="score"):
    """A figure computed from seeded data. Another run must fall in its interval, or within one of its last digit."""

    value: float
    interval: tuple[float, float] | None
    decimals: int

    def show(self, with_spread: bool = True) -> str:
        text = f"{self.value:,.{self.decimals}f}"
        if with_spread and self.interval:
            low, high = self.interval
            return f"{text} ({low:,.{self.decimals}f} to {high:,.{self.decimals}f})"
        return text

    def admits(self, other: Self) -> bool:
        if self.interval:
            return self.interval[0] <= other.value <= self.interval[1]
        return abs(other.value - self.value) <= 10**-self.decimals


class Text(msgspec.Struct, tag="text"):
    """A name or a setting, which another run must repeat exactly."""

    value: str

    def show(self, with_spread: bool = True) -> str:
        return self.value

    def admits(self, other: Self) -> bool:
        return other.value == self.value


Figure = Rounds | Score | Text


class Machine(msgspec.Struct):
    """Where a run took place. `vector_instructions` is the widest set that the processor has."""

    processor: str
    cores: int
    vector_instructions: str
    versions: dict[str, str]


class Run(msgspec.Struct):
    """The contents of one benchmark's file."""

    machine: Machine
    quick: bool
    figures: dict[str, Figure]

    def write(self, path: Path) -> None:
        if self.quick and path.parent.resolve() == MEASURED.resolve():
            raise ValueError("A quick run is not a measurement. Write it to another folder with --output.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")


class Results:
    """Collects and prints one benchmark's figures, and writes them when its `with` block ends without an error."""

    def __init__(self, benchmark: str) -> None:
        self._benchmark = benchmark
        self._figures: dict[str, Figure] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            Run(this_machine(), QUICK, self._figures).write(output_folder() / f"{self._benchmark}.json")

    def record(self, name: str, rounds: Iterable[float], unit: str = "", drift: float = DRIFT) -> None:
        """Record a time, rate or size. The figure is the median of `rounds`."""
        values = [float(f"{value:.5g}") for value in rounds]
        if not values or not all(map(math.isfinite, values)):
            raise ValueError(f"{self._benchmark}: {name!r} needs at least one round, and finite ones, not {values}.")
        self._add(name, Rounds([values], unit, drift))

    def record_ratio(self, name: str, numerators: Iterable[float], denominators: Iterable[float]) -> None:
        """Record the ratio of two contenders, round by round."""
        ratios = [above / below for above, below in zip(numerators, denominators, strict=True)]
        self.record(name, ratios, drift=RATIO_DRIFT)

    def record_score(
        self, name: str, value: float, interval: tuple[float, float] | None = None, decimals: int = 3
    ) -> None:
        """Record a figure that does not depend on the machine's speed, such as an NDCG or a count."""
        if not all(map(math.isfinite, (value, *(interval or ())))):
            raise ValueError(f"{self._benchmark}: {name!r} must be finite, not {value} in {interval}.")
        bounds = (float(interval[0]), float(interval[1])) if interval else None
        self._add(name, Score(float(value), bounds, decimals))

    def record_text(self, name: str, text: object) -> None:
        """Record a name or a setting."""
        self._add(name, Text(str(text)))

    def _add(self, name: str, figure: Figure) -> None:
        if name in self._figures:
            raise ValueError(f"{self._benchmark}: {name!r} was recorded twice.")
        self._figures[name] = figure
        print(f"{self._benchmark}: {name} = {figure.show()}", flush=True)


def output_folder() -> Path:
    """The folder that this process writes its results to."""
    default = Path(tempfile.gettempdir(), "recsys-stream-quick-results") if QUICK else MEASURED
    return Path(os.environ.get("BENCH_OUTPUT", default))


def read_runs(folder: Path) -> dict[str, Run]:
    """The runs in a folder, by the name of their benchmark."""
    return {path.stem: msgspec.json.decode(path.read_bytes(), type=Run) for path in sorted(folder.glob("*.json"))}


def this_machine() -> Machine:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = fields.get("flags", fields.get("Features", "")).split()
    installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
    libraries = {name: installed[name] for name in _LIBRARIES if name in installed}
    return Machine(
        processor=fields.get("model name", platform.machine()),
        cores=len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        vector_instructions=next((name for flag, name in _VECTOR_FLAGS.items() if flag in flags), "unknown"),
        versions={"python": platform.python_version(), **libraries},
    )


def _three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    decimals = max(0, 2 - math.floor(math.log10(abs(rounded)))) if rounded else 0
    return f"{rounded:,.{decimals}f}"
