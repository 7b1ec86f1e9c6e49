"""The commands that report on what the lists earn: `outcomes` and `experiments`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec
import typer

from recsys_stream.cli.options import AsJson, expand, running_system
from recsys_stream.cli.status import connect, print_figures
from recsys_stream.cli.terminal import say
from recsys_stream.settings import System

if TYPE_CHECKING:
    from recsys_stream.monitoring.estimates import Interval
    from recsys_stream.monitoring.outcomes import Totals

_TOTALS = ("Slot", "Variant", "Shown", "Clicks", "Purchases", "Revenue")


class MeasureName(StrEnum):
    """The values of `monitoring.experiments.Measure`, for the command line."""

    TAKE_UP = "take_up"
    CLICK_RATE = "click_rate"
    CONVERSION = "conversion"
    REVENUE_PER_USER = "revenue_per_user"


class _Wording(NamedTuple):
    """How the report names a measure."""

    heading: str
    counted: str
    """What a variant's `events` are under this measure."""
    meaning: str


_MEASURES = {
    MeasureName.TAKE_UP: _Wording(
        "Take-up, %", "Positive events", "Take-up is the share of positive events whose item had been offered."
    ),
    MeasureName.CLICK_RATE: _Wording(
        "Click rate, %", "Shown", "The click rate is the clicks for each item that was shown."
    ),
    MeasureName.CONVERSION: _Wording(
        "Conversion, %", "Purchases", "Conversion is the share of active users who bought anything."
    ),
    MeasureName.REVENUE_PER_USER: _Wording(
        "Revenue per user", "Purchases", "Revenue is that of all of the active users' purchases."
    ),
}


@expand("system", running_system)
def outcomes(
    system: System,
    by_day: Annotated[bool, typer.Option("--by-day", help="Print each of the last 90 days apart.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what was shown, clicked and bought, by slot and variant."""
    from recsys_stream.monitoring.outcomes import read_outcomes

    report = read_outcomes(connect(system))
    if as_json:
        print(msgspec.json.encode(report).decode())
    elif not report.rows:
        say("There are no outcomes yet. Send impressions and clicks with the reply's `id` as their `recommendation`.")
    elif by_day:
        print_figures(("Day", *_TOTALS), [(str(day.day), *_totals(day)) for day in report.days])
    else:
        days = report.window_days
        say(f"A purchase counts if it has a list's id, or comes within {days} days of a click on its item.")
        print_figures(_TOTALS, map(_totals, report.rows))
        rates = [
            (
                row.slot,
                row.variant,
                f"{row.users:,}",
                _percent(row.click_rate),
                _percent(row.conversion),
                _money(row.revenue_per_user),
            )
            for row in report.rows
        ]
        print_figures(("Slot", "Variant", "Users", "Click rate, %", "Conversion, %", "Revenue per user"), rates)
        say(f"Brackets hold {report.confidence:.0%} intervals over users, where there are enough users for one.")


@expand("system", running_system)
def experiments(
    system: System,
    measure: Annotated[MeasureName, typer.Option(help="What the variants are judged on.")] = MeasureName.TAKE_UP,
    as_json: AsJson = False,
) -> None:
    """Print each variant's take-up, click rate, conversion or revenue per user, and its difference to the first."""
    from recsys_stream.monitoring.experiments import read_report

    report = read_report(connect(system), measure.value)
    if as_json:
        print(msgspec.json.encode(report).decode())
        return
    if not report.variants:
        say("No experiment runs. Give `up` a --settings file with two or more [variants.NAME] tables.")
        return
    wording = _MEASURES[measure]
    is_money = measure is MeasureName.REVENUE_PER_USER
    written = _money if is_money else _percent
    say(wording.meaning)
    unit = "" if is_money else " Differences are in percentage points."
    say(f"In brackets: {report.confidence:.0%} intervals over users.{unit}")
    rows = [
        (
            result.variant,
            f"{result.users:,}",
            f"{result.events:,}",
            written(getattr(result, measure)),
            written(result.difference, "+"),
            result.verdict,
        )
        for result in report.variants
    ]
    print_figures(("Variant", "Users", wording.counted, wording.heading, "Difference", "Verdict"), rows)


def _totals(row: "Totals") -> tuple[str, ...]:
    return row.slot, row.variant, f"{row.shown:,}", f"{row.clicks:,}", f"{row.purchases:,}", f"{row.revenue:,.2f}"


def _percent(interval: "Interval | None", sign: str = "") -> str:
    """A share, with its interval on a second line. With `sign` "+", positive numbers show theirs."""
    return _written(interval, 100, f"{sign}.1f")


def _money(interval: "Interval | None", sign: str = "") -> str:
    return _written(interval, 1, f"{sign},.2f")


def _written(interval: "Interval | None", factor: int, form: str) -> str:
    if interval is None:
        return ""
    value, *ends = (format(factor * x, form) for x in msgspec.structs.astuple(interval) if x is not None)
    return f"{value}\n({' to '.join(ends)})" if ends else value
