"""The commands that bring data in and train on it: `import`, `retrain` and `datasets`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from recsys_stream.cli.file_options import with_file_options
from recsys_stream.cli.options import ConfigChanges, expand, running_system, shared_settings
from recsys_stream.cli.startup import prepare_service, prepare_system
from recsys_stream.cli.summaries import describe_retrain, describe_size, describe_skipped
from recsys_stream.cli.terminal import interrupt_on_sigterm, printable, progress_bar, say
from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError, ModelError
from recsys_stream.schema.scale import Scale
from recsys_stream.settings import System, parse_duration
from recsys_stream.training.spark import Spark


@expand("system", running_system)
@with_file_options
def import_file(
    file: Annotated[
        Path, typer.Argument(help="Events, a catalogue or users: CSV, TSV, ::, JSON Lines or Parquet, or gzipped.")
    ],
    system: System,
    options: FileOptions,
    scale: Annotated[str | None, typer.Option(help="The range of ratings, such as 1-5. It is stored.")] = None,
    train: Annotated[bool, typer.Option(help="Retrain after a first or a large import.")] = True,
    users: Annotated[bool, typer.Option("--users", help="The file holds users, a column an attribute.")] = False,
) -> None:
    """Import a file into the running system. If a row is bad, nothing is imported."""
    from recsys_stream import datasets
    from recsys_stream.jobs.identity import require_own_store
    from recsys_stream.jobs.on_demand import import_events, import_items
    from recsys_stream.storage.redis.config import read_config
    from recsys_stream.storage.redis.connection import Store

    prepare_system(system, ConfigChanges())
    store = Store.connect(system.redis, system.namespace)
    given_scale = Scale.parse(scale) if scale else None
    with progress_bar() as progress:
        progress(f"Reading {file.name}", 0, 0)
        if users:
            read = datasets.read_users(file, options)
            outcomes = import_events(system, read.events, progress, train=train, file=file.name)
            lines = [f"Imported {len(read.events):,} profiles: {printable(read.columns['attributes'])}."]
            lines += describe_skipped(read.skipped)
        elif datasets.is_catalogue(file, options):
            catalogue = datasets.read_catalogue(file, options)
            outcomes = import_items(system, catalogue.items, progress, train=train, file=file.name)
            lines = [f"Imported {len(catalogue.items):,} catalogue items.", *describe_skipped(catalogue.skipped)]
        else:
            read = datasets.read_events(file, options, given_scale or read_config(store).scale)
            require_own_store(system, store)
            if given_scale:
                ConfigChanges({"scale": given_scale}).store_in(store)
            outcomes = import_events(system, read.events, progress, train=train, file=file.name, untimed=read.untimed)
            columns = ", ".join(f"{role} from {printable(name)}" for role, name in read.columns.items())
            lines = [f"Imported {describe_size(read.events)}: {columns}.", *describe_skipped(read.skipped)]
    say("\n".join([*lines, *map(describe_retrain, outcomes)]))


@expand("system", running_system)
@expand("changes", shared_settings)
def retrain(
    system: System,
    changes: ConfigChanges,
    every: Annotated[str | None, typer.Option(help="Keep running, and retrain on this schedule, such as 1h.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Publish even if it does worse than the live one.")] = False,
    engine: Annotated[Literal["local", "spark"], typer.Option(help="Train on this machine, or on Spark.")] = "local",
    master: Annotated[str | None, typer.Option(help="Spark's master, such as spark://HOST:7077.")] = None,
    blocks: Annotated[int | None, typer.Option(min=1, help="Spark tasks at once; by default, its cores.")] = None,
) -> None:
    """Train a new model, and return when the lists use it."""
    from recsys_stream.jobs.on_demand import retrain_now
    from recsys_stream.jobs.schedule import run_schedule

    spark = _chosen_spark(engine, master, blocks)
    interrupt_on_sigterm()
    if every is not None:
        seconds = parse_duration(every)
        prepare_service("retrain", system, changes)
        run_schedule(system, seconds, spark)  # Never returns.
    prepare_system(system, changes)
    with progress_bar() as progress:
        outcomes = retrain_now(system, progress, force=force, spark=spark)
    for outcome in outcomes:
        if not outcome.model:
            raise ModelError(describe_retrain(outcome))
        say(describe_retrain(outcome))


def _chosen_spark(engine: str, master: str | None, blocks: int | None) -> Spark | None:
    """The Spark cluster that the options name, or None to train here. Spark needs Java, which is found or fetched."""
    from recsys_stream.local.programs import JAVA, locate

    if engine == "local":
        if master or blocks:
            raise InputError("--master and --blocks are for Spark: add --engine spark")
        return None
    if not master:
        raise InputError("--engine spark needs --master, such as spark://HOST:7077 or local[4]")
    spark = Spark(master, blocks)
    if not os.environ.get("JAVA_HOME"):
        os.environ["JAVA_HOME"] = str(locate(JAVA, say).resolve().parents[1])
    return spark


def datasets(
    name: Annotated[str, typer.Argument(help="A MovieLens data set.")] = "ml-latest-small",
    to: Annotated[Path, typer.Option(help="The folder to put it in.")] = Path(),
) -> None:
    """Download a MovieLens data set from GroupLens, whose terms apply to it."""
    from recsys_stream.datasets import download_movielens

    with progress_bar() as progress:
        path = download_movielens(name, to, progress)
    say(f"Saved {path}\nTry: recsys-stream demo --data {path}")
