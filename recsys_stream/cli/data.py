"""The commands `retrain` and `datasets`."""

from pathlib import Path
from typing import Annotated

import typer

from recsys_stream.cli.engine_options import chosen_spark
from recsys_stream.cli.options import ConfigChanges, expand, running_system, shared_settings
from recsys_stream.cli.startup import prepare_system
from recsys_stream.cli.summaries import describe_retrain
from recsys_stream.cli.terminal import interrupt_on_sigterm, progress_bar, say
from recsys_stream.errors import ModelError
from recsys_stream.settings import System, parse_duration
from recsys_stream.training.spark import Spark


@expand("system", running_system)
@expand("changes", shared_settings)
@expand("spark", chosen_spark)
def retrain(
    system: System,
    changes: ConfigChanges,
    spark: Spark | None,
    every: Annotated[str | None, typer.Option(help="Keep running, and retrain on this schedule, such as 1h.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Publish even if it does worse than the live one.")] = False,
) -> None:
    """Train a new model, and return when the lists use it."""
    from recsys_stream.jobs.on_demand import retrain_now
    from recsys_stream.jobs.schedule import run_schedule
    from recsys_stream.telemetry import configure_logging

    interrupt_on_sigterm()
    if every is not None:
        seconds = parse_duration(every)
        # No warm-up: at its low priority, this process would be slow with kernels that the others wait for.
        configure_logging("retrain")
        prepare_system(system, changes)
        run_schedule(system, seconds, spark)  # Never returns.
    prepare_system(system, changes)
    with progress_bar() as progress:
        outcomes = retrain_now(system, progress, force=force, spark=spark)
    for outcome in outcomes:
        if not outcome.model:
            raise ModelError(describe_retrain(outcome))
        say(describe_retrain(outcome))


def datasets(
    name: Annotated[str, typer.Argument(help="A MovieLens data set.")] = "ml-latest-small",
    to: Annotated[Path, typer.Option(help="The folder to put it in.")] = Path(),
) -> None:
    """Download a MovieLens data set from GroupLens, whose terms apply to it."""
    from recsys_stream.datasets import download_movielens

    with progress_bar() as progress:
        path = download_movielens(name, to, progress)
    say(f"Saved {path}\nTry: recsys-stream demo --data {path}")
