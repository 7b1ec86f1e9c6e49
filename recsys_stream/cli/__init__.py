"""The `recsys-stream` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer

from recsys_stream.cli import data, demo, evaluate, parts, reads, repairs, status, undo
from recsys_stream.cli.terminal import errors
from recsys_stream.errors import RecsysError

_COMMANDS = {
    "Running": {"demo": demo.demo, "up": parts.up, "worker": parts.worker, "serve": parts.serve},
    "Data and models": {"import": data.import_file, "retrain": data.retrain, "datasets": data.datasets},
    "Measuring": {"evaluate": evaluate.evaluate, "tune": evaluate.tune},
    "Reading": reads.COMMANDS,
    "Operating": status.COMMANDS
    | {"erase": repairs.erase, "backup": repairs.backup, "rebuild": repairs.rebuild, "undo": undo.undo},
}


def main() -> None:
    try:
        build()(prog_name="recsys-stream")
    except RecsysError as error:
        _fail(str(error))
    except Exception as error:
        from recsys_stream.storage.redis.connection import describe_error

        if message := describe_error(error):
            _fail(message)
        raise


def build() -> Any:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_about)
    for panel, commands in _COMMANDS.items():
        for name, command in commands.items():
            app.command(name, rich_help_panel=panel)(command)
    app.add_typer(repairs.models, name="models", rich_help_panel="Operating")
    app.add_typer(repairs.dead_letters, name="dead-letters", rich_help_panel="Operating")
    group = typer.main.get_command(app)
    _add_variables(group)
    return group


def _about(
    show_version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=lambda asked: asked and _version(), help="Print it.")
    ] = False,
) -> None:
    """A streaming recommender: events in through Kafka, fresh top-k lists out of Redis."""


def _version() -> None:
    print(version("recsys-stream"))
    raise typer.Exit


def _add_variables(group: Any) -> None:
    """Give every option a variable: `--data-dir` is RECSYS_DATA_DIR."""
    for command in group.commands.values():
        if hasattr(command, "commands"):
            _add_variables(command)
        for option in command.params:
            if option.param_type_name == "option":
                option.envvar = "RECSYS_" + max(option.opts, key=len).lstrip("-").replace("-", "_").upper()


def _fail(message: str) -> None:
    errors.print(f"Error: {message}", style="red", soft_wrap=True)
    sys.exit(1)
