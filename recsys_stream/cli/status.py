"""Commands that report on the running system."""

import socket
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
    from recsys_stream.monitoring.experiments import Interval
    from recsys_stream.monitoring.status import Status
    from recsys_stream.storage.redis.connection import Store

_LETTERS_SHOWN = 3


class Part(StrEnum):
    SYSTEM = "system"
    WORKER = "worker"
    RETRAIN = "retrain"


@expand("system", running_system)
def status(system: System, as_json: AsJson = False) -> None:
    """Print alerts, lag, delay, workers, models and dead letters."""
    from recsys_stream.monitoring.alerts import alerts_of, with_alerts
    from recsys_stream.monitoring.status import read_status

    found = read_status(system, _store(system))
    if as_json:
        print(msgspec.json.encode(with_alerts(found)).decode())
        return
    alerts = alerts_of(found)
    for alert in alerts:
        style = "red" if alert.severity == "critical" else "yellow"
        console.print(f"{alert.severity.capitalize()}: {printable(alert.message)}", style=style, soft_wrap=True)
    if not alerts:
        console.print("All is well.", style="green")
    _print_table((), _summary(found))
    _print_details(found)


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

        trouble = retrain_trouble(read_status(system, _store(system)))
    else:
        workers = read_workers(_store(system))
        if part is Part.WORKER:
            # A worker's name is its host and its process id.
            workers = [w for w in workers if w.alive and w.name.rpartition("-")[0] == socket.gethostname()]
        trouble = next(iter(outages(workers)), None)
    if trouble:
        raise ServiceError(printable(f"on this host: {trouble.message}" if part is Part.WORKER else trouble.message))
    say("Healthy.")


@expand("system", running_system)
def experiments(system: System, as_json: AsJson = False) -> None:
    """Print each variant's take-up, and its difference to the first."""
    from recsys_stream.monitoring.experiments import read_report

    report = read_report(_store(system))
    if as_json:
        print(msgspec.json.encode(report).decode())
    elif not report.variants:
        say("No experiment runs. Give `up` a --settings file with two or more [variants.NAME] tables.")
    else:
        say("Take-up is the share of events whose item was in the top 10 of the user's list.")
        say(f"In brackets: {report.confidence:.0%} intervals over users. Differences are in percentage points.")
        rows = [
            (
                r.variant,
                f"{r.users:,}",
                f"{r.events:,}",
                _percent(r.take_up, ""),
                _percent(r.difference, "+"),
                r.verdict,
            )
            for r in report.variants
        ]
        _print_table(("Variant", "Users", "Events", "Take-up, %", "Difference", "Verdict"), rows)


def _store(system: System) -> "Store":
    from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store

    return Store.connect(system.redis, system.namespace, READ_TIMEOUT)


def _summary(found: "Status") -> Iterable[tuple[str, str]]:
    from recsys_stream.monitoring.alerts import span

    delay = found.delay
    lists = found.lists
    retrains = found.retrains
    yield "Data", f"{found.events:,} events of {found.users:,} users on {found.items:,} items"
    yield "Lag", "unknown without a worker" if found.lag is None else f"{found.lag:,} records"
    if delay.median and delay.p99:
        yield "Delay", f"median up to {span(delay.median)}, 99% within {span(delay.p99)}, since the workers started"
    ages = f"the oldest is {span(lists.oldest_age)} old" if lists.oldest_age else "all current"
    yield "Lists", f"{lists.refreshing:,} await a refresh" if lists.refreshing else ages
    schedule = f"every {span(retrains.every)}" if retrains.every else "not scheduled"
    totals = [f"{count:,} {result}" for result, count in retrains.totals.items() if count]
    yield "Retrains", ", ".join([schedule, *totals, *(["one is running"] if retrains.running else [])])
    yield "Dead letters", f"{found.dead_letters.total:,}"
    for letter in found.dead_letters.newest[:_LETTERS_SHOWN]:
        yield "", f"{span(max(found.at - letter.at, 0))} ago: {letter.reason}"


def _print_details(found: "Status") -> None:
    from recsys_stream.monitoring.alerts import span

    workers = [(w.name, w.state, str(w.partitions), f"{w.lag:,}") for w in found.workers]
    _print_table(("Worker", "State", "Partitions", "Lag"), workers)
    models = [
        (m.name, m.variant, span(found.at - m.created), "\n".join(f"{k} {v:.4g}" for k, v in m.metrics.items()))
        for m in found.models
        if m.live
    ]
    _print_table(("Live model", "Variant", "Age", "Quality"), models)


def _print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.table import Table

    table = Table(*heads, box=None, show_header=bool(heads), pad_edge=False)
    for row in rows:
        table.add_row(*("\n".join(map(printable, cell.split("\n"))) for cell in row))
    if table.row_count:
        console.print("", table)


def _percent(interval: "Interval | None", sign: str) -> str:
    if interval is None:
        return ""
    value, *ends = (f"{100 * x:{sign}.1f}" for x in msgspec.structs.astuple(interval) if x is not None)
    return f"{value} ({' to '.join(ends)})" if ends else value
