"""The `models` commands: list the kept models, and roll back to an earlier one."""

from typing import Annotated

import msgspec
import typer

from recsys_stream.cli.options import AsJson, expand, running_system
from recsys_stream.cli.terminal import console, progress_bar, say
from recsys_stream.settings import System

app = typer.Typer(help="List the kept models, or go back to an earlier one.", no_args_is_help=True)


@app.command("list")
@expand("system", running_system)
def list_models(system: System, as_json: AsJson = False) -> None:
    """List the kept models, newest first."""
    from rich.table import Column, Table

    from recsys_stream.storage.artifacts.models import ModelStore
    from recsys_stream.storage.redis.config import read_config
    from recsys_stream.storage.redis.connection import Store

    store = Store.connect(system.redis, system.namespace)
    live = read_config(store).models.values()
    infos = ModelStore(system.models_dir).infos()
    if as_json:
        entries = [msgspec.structs.asdict(info) | {"live": info.name in live} for info in infos]
        print(msgspec.json.encode(entries).decode())
        return
    table = Table(Column("Model", no_wrap=True), "", "Variant", "Events", "Quality on recent events", box=None)
    for info in infos:
        quality = ", ".join(f"{name} {value:.4f}" for name, value in info.metrics.items())
        table.add_row(info.name, "live" if info.name in live else "", info.variant, f"{info.interactions:,}", quality)
    console.print(table if infos else "No model has been trained yet.")


@app.command()
@expand("system", running_system)
def rollback(
    system: System,
    to: Annotated[str | None, typer.Argument(help="A model's name. Unset, the one before the live one.")] = None,
    variant: Annotated[str | None, typer.Option(help="Whose model, if there are several variants.")] = None,
) -> None:
    """Make an earlier model live, and return when the lists use it."""
    from recsys_stream.jobs.on_demand import roll_back_now

    with progress_bar() as progress:
        name = roll_back_now(system, variant, to, progress)
    say(f"The lists use model {name}.")
