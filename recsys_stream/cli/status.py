"""The commands that report on a running system: `status` and `health`."""

import socket
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from recsys_stream.cli.options import AsJson, expand, running_system
from recsys_stream.cli.terminal import console, printable, say
from recsys_stream.errors import ServiceError
from recsys_stream.settings import System

if TYPE_CHECKING:
    from rich.table import Table

    from recsys_stream.monitoring.status import Status
    from recsys_stream.storage.redis.connection import Store

_DEAD_LETTERS_SHOWN = 3


class Part(StrEnum):
    """What `health` checks: all workers, the worker on this host, or the retrain job."""

    SYSTEM = "system"
    WORKER = "worker"
    RETRAIN = "retrain"


@expand("system", running_system)
def status(system: System, as_json: AsJson = False) -> None:
    """Print alerts, lag, delay, workers, models and dead letters."""
    from recsys_stream.monitoring.alerts import alerts_of, with_alerts
    from recsys_stream.monitoring.status import read_status

    current = read_status(system, connect(system))
    if as_json:
        print(msgspec.json.encode(with_alerts(current)).decode())
        return
    alerts = alerts_of(current)
    for alert in alerts:
        style = "red" if alert.severity == "critical" else "yellow"
        console.print(f"{alert.severity.capitalize()}: {printable(alert.message)}", style=style, soft_wrap=True)
    if not alerts:
        console.print("All is well.", style="green")
    print_table((), _summary_rows(current))
    _print_sources(current)
    _print_workers_and_models(current)


@expand("system", running_system)
def health(
    system: System,
    part: Annotated[
        Part, typer.Argument(help="All workers, the worker on this host, or the retrain job.")
    ] = Part.SYSTEM,
) -> None:
    """Exit with 0 if the part does its work, else with 1 and the reason. For a container's health check."""
    from recsys_stream.monitoring.health import outages, read_workers

    if part is Part.RETRAIN:
        from recsys_stream.monitoring.alerts import retrain_trouble
        from recsys_stream.monitoring.status import read_status

        trouble = retrain_trouble(read_status(system, connect(system)))
    else:
        workers = read_workers(connect(system))
        if part is Part.WORKER:
            workers = [worker for worker in workers if worker.alive and _host_of(worker.name) == socket.gethostname()]
        trouble = next(iter(outages(workers)), None)
    if trouble:
        raise ServiceError(printable(f"on this host: {trouble.message}" if part is Part.WORKER else trouble.message))
    say("Healthy.")


def _host_of(worker_name: str) -> str:
    """A worker's name is its host, a hyphen and its process id."""
    return worker_name.rpartition("-")[0]


def connect(system: System) -> "Store":
    """The system's Redis, for reading."""
    from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store

    return Store.connect(system.redis, system.namespace, READ_TIMEOUT)


def _summary_rows(current: "Status") -> Iterable[tuple[str, str]]:
    """A label and a text for each line of the summary."""
    from recsys_stream.monitoring.alerts import span

    delay = current.delay
    lists = current.lists
    retrains = current.retrains
    yield "Data", f"{current.events:,} events of {current.users:,} users on {current.items:,} items"
    yield "Lag", "unknown, as neither a worker nor Kafka answers" if current.lag is None else f"{current.lag:,} records"
    if delay.median and delay.p99:
        yield "Delay", f"median up to {span(delay.median)}, 99% within {span(delay.p99)}, since the workers started"
    if lists.refreshing:
        yield "Lists", f"{lists.refreshing:,} await a refresh"
    elif lists.oldest_age:
        yield "Lists", f"the oldest is {span(lists.oldest_age)} old"
    else:
        yield "Lists", "all current"
    schedule = f"every {span(retrains.every)}" if retrains.every else "not scheduled"
    totals = [f"{count:,} {result}" for result, count in retrains.totals.items() if count]
    running = ["one is running"] if retrains.running else []
    yield "Retrains", ", ".join([schedule, *totals, *running])
    yield "Dead letters", f"{current.dead_letters.total:,}"
    for letter in current.dead_letters.newest[:_DEAD_LETTERS_SHOWN]:
        yield "", f"{span(max(current.at - letter.at, 0))} ago: {letter.reason}"


def _print_sources(current: "Status") -> None:
    rows = []
    for source in current.sources:
        counts = (f"{count:,}" for count in (source.records, source.skipped, source.dead_letters))
        rows.append((source.name, source.topic, "not read" if source.lag is None else f"{source.lag:,}", *counts))
    print_table(("Source", "Topic", "Lag", "Records", "Skipped", "Dead letters"), rows)


def _print_workers_and_models(current: "Status") -> None:
    from recsys_stream.monitoring.alerts import span

    workers = []
    for worker in current.workers:
        lag = "not reported" if worker.lag is None else f"{worker.lag:,}"
        workers.append((worker.name, worker.state, str(worker.partitions), lag))
    print_table(("Worker", "State", "Partitions", "Lag"), workers)
    models = []
    for model in current.models:
        if model.live:
            quality = "\n".join(f"{name} {value:.4g}" for name, value in model.metrics.items())
            models.append((model.name, model.variant, span(current.at - model.created), quality))
    print_table(("Live model", "Variant", "Age", "Quality"), models)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table unless it has no rows. Its cells wrap to fit the terminal."""
    table = _table(headings, rows)
    if table.row_count:
        console.print("", table)


def print_figures(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table as wide as its cells are, so that no number or interval is broken or cut off."""
    table = _table(headings, rows)
    table.width = console.measure(table, options=console.options.update_width(sys.maxsize)).maximum
    console.print("", table, crop=False)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> "Table":
    """Control characters in cells are escaped, apart from line breaks."""
    from rich.table import Table

    table = Table(*headings, box=None, show_header=bool(headings), pad_edge=False)
    for row in rows:
        table.add_row(*("\n".join(map(printable, cell.split("\n"))) for cell in row))
    return table
