"""The options of every command that reads a file: one for each field of `FileOptions`, generated from that class."""

import inspect
from dataclasses import Field, fields
from typing import Annotated, Any

import typer

from recsys_stream.cli.options import Command, expand
from recsys_stream.datasets.options import FileOptions

_HELP = {
    "user_column": "The column of user ids, by name or by number from 1.",
    "item_column": "The column of item ids.",
    "rating_column": "The column of ratings. Like any column option, it takes 'none' to ignore one.",
    "time_column": "The column of times.",
    "type_column": "The column of event types.",
    "quantity_column": "The column of quantities, in order lines. Returns and rows with no user are left out.",
    "title_column": "A catalogue's column of titles.",
    "categories_column": "A catalogue's column of categories, with | between them.",
    "description_column": "A catalogue's column of descriptions.",
    "hidden_column": "A catalogue's column that says whether an item is hidden.",
    "event_type": "One event type for every row, such as view, like or purchase.",
    "separator": "The text between columns, or 'tab' or 'space'. Usual ones are recognised.",
    "no_header": "The first row is data.",
    "date_order": "How to read dates such as 01/02/2026.",
    "encoding": "The file's text encoding, such as cp1252 or utf-16.",
    "skip_anonymous": "Leave out and count rows with no user.",
    "skip_bad_rows": "Leave out and count bad rows, instead of stopping at the first.",
}
_FLAGS = {"event_type": "type"}
"""The fields whose option has another name."""
_CATALOGUE_ONLY = ("title_column", "categories_column", "description_column", "hidden_column")


def with_file_options(command: Command) -> Command:
    """Decorate a command, so that its parameter `options` is filled from one command-line option for each field."""
    return _expanded(command, list(fields(FileOptions)))


def with_event_file_options(command: Command) -> Command:
    """As `with_file_options`, for a command that reads no catalogue and so needs no options for one."""
    return _expanded(command, [field for field in fields(FileOptions) if field.name not in _CATALOGUE_ONLY])


def _expanded(command: Command, chosen: list[Field[Any]]) -> Command:
    def build(**values: Any) -> FileOptions:
        return FileOptions(**values)

    build.__signature__ = inspect.Signature([_parameter(field) for field in chosen])  # type: ignore[attr-defined]
    return expand("options", build)(command)


def _parameter(field: Field[Any]) -> inspect.Parameter:
    flag = _FLAGS.get(field.name, field.name)
    option = typer.Option(
        "--" + flag.replace("_", "-"),
        envvar=f"RECSYS_{flag.upper()}",
        help=_HELP[field.name],
        rich_help_panel="Reading the file",
    )
    annotation: Any = Annotated[field.type, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
