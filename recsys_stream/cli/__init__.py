"""The `recsys-stream` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import sys
from collections.abc import Mapping
from importlib.metadata import version
from typing import Annotated, Any

import typer

from recsys_stream.cli import (
    data,
    dead_letters,
    demo,
    evaluate,
    imports,
    items,
    models,
    outcomes,
    preview,
    reads,
    recovery,
    services,
    slots,
    status,
    undo,
)
from recsys_stream.cli.options import Command
from recsys_stream.cli.terminal import errors
from recsys_stream.errors import RecsysError

_COMMANDS: dict[str, Mapping[str, Command]] = {
    "Running": {"demo": demo.demo, "up": services.up, "worker": services.worker, "serve": services.serve},
    "Data and models": {
        "preview": preview.preview,
        "import": imports.import_file,
        "retrain": data.retrain,
        "datasets": data.datasets,
    },
    "Measuring": {"evaluate": evaluate.evaluate, "tune": evaluate.tune},
    "Reading": reads.COMMANDS,
    "Operating": {
        "status": status.status,
        "health": status.health,
        "outcomes": outcomes.outcomes,
        "experiments": outcomes.experiments,
        "erase": recovery.erase,
        "backup": recovery.backup,
        "rebuild": recovery.rebuild,
        "move": recovery.move,
        "undo": undo.undo,
    },
}
"""The commands by name, under the heading at which `--help` lists them."""


def main() -> None:
    """Run the command line. An error that the user can act on prints as one message, and any other as a traceback."""
    # The interpreter's last collections would walk every object of Numba and SciPy, only to free memory at the exit.
    atexit.register(gc.freeze)
    try:
        build()(prog_name="recsys-stream")
    except RecsysError as error:
        _fail(str(error))
    except Exception as error:
        from recsys_stream.storage.redis.errors import describe_error

        message = describe_error(error)
        if message:
            _fail(message)
        raise


def build() -> Any:
    """Assemble all commands into one Click group, which `main` runs and the manual's reference page is written from."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_about)
    for panel, commands in _COMMANDS.items():
        for name, command in commands.items():
            app.command(name, rich_help_panel=panel)(command)
    app.add_typer(items.app, name="items", rich_help_panel="Data and models")
    app.add_typer(models.app, name="models", rich_help_panel="Operating")
    app.add_typer(slots.app, name="slots", rich_help_panel="Operating")
    app.add_typer(dead_letters.app, name="dead-letters", rich_help_panel="Operating")
    group = typer.main.get_command(app)
    _add_environment_variables(group)
    return group


def _print_version(asked: bool) -> None:
    if asked:
        print(version("recsys-stream"))
        raise typer.Exit


def _about(
    show_version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print it.")
    ] = False,
) -> None:
    """A streaming recommender: events in through Kafka, fresh top-k lists out of Redis."""


def _add_environment_variables(group: Any) -> None:
    """Let an environment variable set every option: `--data-dir` is RECSYS_DATA_DIR."""
    for command in group.commands.values():
        if hasattr(command, "commands"):
            _add_environment_variables(command)
        for option in command.params:
            if option.param_type_name == "option":
                long_flag = max(option.opts, key=len)
                option.envvar = "RECSYS_" + long_flag.lstrip("-").replace("-", "_").upper()


def _fail(message: str) -> None:
    errors.print(f"Error: {message}", style="red", soft_wrap=True)
    sys.exit(1)
