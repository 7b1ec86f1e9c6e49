"""Side-by-side timing: contenders take turns, so that a slow spell of the machine hits them alike."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from benchmarks.results import QUICK, Results
from recsys_stream.schema.arrays import Doubles

ROUNDS = 1 if QUICK else 5

# On a busy machine, BENCH_CLOCK=cpu keeps single-threaded figures comparable.
clock = time.process_time if os.environ.get("BENCH_CLOCK") == "cpu" else time.perf_counter


@dataclass(frozen=True)
class Row:
    """One measure, for us and for the peer. `goal` is the ratio aimed at."""

    measure: str
    ours: float
    peer: float
    unit: str = "s"
    goal: float | None = None
    higher_is_better: bool = False
    note: str = ""

    @property
    def ratio(self) -> float:
        """How many times better we are."""
        return self.ours / self.peer if self.higher_is_better else self.peer / self.ours


def seconds(work: Callable[[], object]) -> float:
    start = clock()
    work()
    return clock() - start


def medians(*contenders: Callable[[], object], repeats: int = 5, warm_up: bool = True) -> list[float]:
    """Each contender's median seconds over interleaved runs, after one run that is not timed."""
    rounds = [[seconds(work) for work in contenders] for _ in range(repeats + warm_up)]
    return [median(times) for times in zip(*rounds[warm_up:], strict=True)]


def show(title: str, rows: Iterable[Row]) -> None:
    figures = (Column(name, justify="right", no_wrap=True) for name in ("ours", "peer", "ratio", "goal"))
    table = Table("measure", *figures, "note", title=title)
    for row in rows:
        ratio = Text(f"{row.ratio:.2f}x", style="red" if row.goal and row.ratio < row.goal else "green")
        amounts = (_amount(value, row.unit) for value in (row.ours, row.peer))
        table.add_row(Text(row.measure), *amounts, ratio, f"{row.goal:g}x" if row.goal else "", Text(row.note))
    Console().print(table)


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def in_turns(*contenders: Callable[[], object], rounds: int = ROUNDS, warm_up: bool = True) -> list[Doubles]:
    """Each contender's seconds in each round, after one round that is not counted."""
    times = [[seconds(work) for work in contenders] for _ in range(rounds + warm_up)]
    return list(np.transpose(times[warm_up:]))


def fastest(settings: Iterable[Doubles]) -> Doubles:
    """The rounds of the setting with the lowest median."""
    return min(settings, key=np.median)


def record_times(results: Results, name: str, ours: Doubles, peer: Doubles, unit: str) -> None:
    """Record both sides' times, as "NAME: ours" and "NAME: peer", and how many times as fast we are, as NAME."""
    results.record(f"{name}: ours", ours, unit)
    results.record(f"{name}: peer", peer, unit)
    results.record_ratio(name, peer, ours)
