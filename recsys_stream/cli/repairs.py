"""Commands for when something is wrong, or somebody is to be forgotten."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer

from recsys_stream.cli.options import AsJson, expand, running_system
from recsys_stream.cli.terminal import console, printable, progress_bar, say
from recsys_stream.settings import System

models = typer.Typer(help="List the kept models, or go back to an earlier one.", no_args_is_help=True)
dead_letters = typer.Typer(help="List the records that could not be applied, or replay them.", no_args_is_help=True)


@models.command("list")
@expand("system", running_system)
def list_models(system: System, as_json: AsJson = False) -> None:
    """List the kept models, newest first."""
    from rich.table import Column, Table

    from recsys_stream.storage.artifacts.models import ModelStore
    from recsys_stream.storage.redis.config import read_config
    from recsys_stream.storage.redis.connection import Store

    live = read_config(Store.connect(system.redis, system.namespace)).models.values()
    infos = ModelStore(system.models_dir).infos()
    if as_json:
        print(msgspec.json.encode([msgspec.structs.asdict(i) | {"live": i.name in live} for i in infos]).decode())
        return
    table = Table(Column("Model", no_wrap=True), "", "Variant", "Events", "Quality on recent events", box=None)
    for info in infos:
        quality = ", ".join(f"{name} {value:.4f}" for name, value in info.metrics.items())
        table.add_row(info.name, "live" if info.name in live else "", info.variant, f"{info.interactions:,}", quality)
    console.print(table if infos else "No model has been trained yet.")


@models.command()
@expand("system", running_system)
def rollback(
    system: System,
    to: Annotated[str | None, typer.Argument(help="A model's name. Unset, the one before the live one.")] = None,
    variant: Annotated[str | None, typer.Option(help="Whose model, if there are several variants.")] = None,
) -> None:
    """Make an earlier model live, and return when the lists use it."""
    from recsys_stream.jobs.jobs import roll_back_now

    with progress_bar() as progress:
        name = roll_back_now(system, variant, to, progress)
    say(f"The lists use model {name}.")


@dead_letters.command("list")
@expand("system", running_system)
def list_dead_letters(
    system: System, limit: Annotated[int, typer.Option(min=1, help="How many.")] = 20, as_json: AsJson = False
) -> None:
    """List dead letters, newest first."""
    from recsys_stream.storage.redis.connection import Store
    from recsys_stream.storage.redis.dead_letters import newest_dead_letters

    letters = [letter for _, letter in newest_dead_letters(Store.connect(system.redis, system.namespace), limit)]
    if as_json:
        print(msgspec.json.encode(letters).decode())
        return
    for letter in letters:
        when = datetime.fromtimestamp(letter.timestamp, UTC)
        say(f"{when:%Y-%m-%d %H:%M:%S} {letter.topic} partition {letter.partition} offset {letter.offset}")
        say(f"  {printable(letter.reason)}\n  {printable(letter.preview)}")
    if not letters:
        say("There are no dead letters.")


@dead_letters.command()
@expand("system", running_system)
def replay(system: System) -> None:
    """Send again the dead letters that are now acceptable, as after widening the scale."""
    import asyncio

    from recsys_stream.jobs.dead_letters import replay_dead_letters

    sent, kept = asyncio.run(replay_dead_letters(system))
    say(f"Sent {sent:,} dead letters again; {kept:,} are still not acceptable, and stay.")


@expand("system", running_system)
def erase(user: Annotated[str, typer.Argument(help="The user's id.")], system: System) -> None:
    """Erase a user's history and lists."""
    from recsys_stream.jobs.jobs import erase_now
    from recsys_stream.schema.event import check_id

    erase_now(system, check_id(user, "user"))
    say(f"Erased user {printable(user)}.")


@expand("system", running_system)
def backup(system: System) -> None:
    """Save a snapshot now. Every retrain and import saves one too."""
    from recsys_stream.jobs.jobs import back_up_now

    with progress_bar() as progress:
        users = back_up_now(system, progress)
    say(f"Saved the histories of {users:,} users in {system.snapshots_dir}.")


@expand("system", running_system)
def rebuild(
    system: System,
    force: Annotated[bool, typer.Option("--force", help="Replace what Redis holds, even if it looks whole.")] = False,
    accept_loss: Annotated[bool, typer.Option("--accept-loss", help="Go on though the log lacks records.")] = False,
) -> None:
    """Restore an empty Redis from the newest snapshot, and return when the log after it is applied."""
    from recsys_stream.jobs.jobs import rebuild_now

    with progress_bar() as progress:
        say(rebuild_now(system, force, progress, accept_loss=accept_loss))
