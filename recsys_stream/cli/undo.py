"""The `undo` command: it shows what would be taken back, and asks. `jobs.recovery.undo` does the work."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsys_stream.cli.engine_options import chosen_spark
from recsys_stream.cli.options import expand, running_system
from recsys_stream.cli.terminal import printable, progress_bar, say
from recsys_stream.errors import InputError
from recsys_stream.settings import System
from recsys_stream.training.spark import Spark

if TYPE_CHECKING:
    from recsys_stream.jobs.recovery.undo import Preview

_TIME_HELP = "ISO 8601, in UTC if no zone is given, or epoch seconds."


@expand("system", running_system)
@expand("spark", chosen_spark)
def undo(
    system: System,
    spark: Spark | None,
    file: Annotated[str | None, typer.Option("--import", help="The name of a file that was imported.")] = None,
    start: Annotated[str | None, typer.Option("--from", help=f"The first time of arrival: {_TIME_HELP}")] = None,
    end: Annotated[str | None, typer.Option("--to", help="The last time of arrival. Unset, now.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, even at a terminal.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be removed.")] = False,
) -> None:
    """Take back an import, or what arrived between two times. Other events stay, and erased users stay erased."""
    from recsys_stream.jobs.on_demand import Period, undo_now
    from recsys_stream.schema.event import SECOND, parse_time

    if (file is None) == (start is None) or (file is not None and end is not None):
        raise InputError("say what to undo: either --import FILE, or --from TIME with an optional --to TIME")
    wanted: str | Period
    if start is None:
        wanted = Path(file or "").name
    else:
        wanted = Period(parse_time(start) / SECOND, None if end is None else parse_time(end) / SECOND)
    is_interactive = sys.stdin.isatty() and not (yes or dry_run)

    def confirm(preview: "Preview") -> bool:
        say(_describe_preview(preview))
        if is_interactive:
            return typer.confirm("Go on?")
        return not dry_run

    if is_interactive:
        # A progress bar would draw over the question.
        say("Working out what would be removed.")
        done = undo_now(system, wanted, confirm, spark=spark)
    else:
        with progress_bar() as progress:
            done = undo_now(system, wanted, confirm, progress, spark=spark)
    say("Undone. The histories, the model and the lists are without it." if done else "Nothing was changed.")


def _describe_preview(preview: "Preview") -> str:
    from recsys_stream.jobs.recovery.undo import iso_time

    mistake = preview.mistake
    removed = preview.removed
    lines = ["This takes back:"]
    if mistake.start is not None and mistake.end is not None:
        lines.append(f"  what arrived from {iso_time(mistake.start)} to {iso_time(mistake.end)}")
    lines += [f"  the import of {printable(info.file)} at {iso_time(info.started)}" for info in mistake.imports]
    if removed.events:
        lines.append(
            f"That is {removed.events:,} events of {len(removed.users):,} users on {len(removed.items):,} items."
        )
    if removed.catalogue_updates:
        lines.append(f"That includes {removed.catalogue_updates:,} catalogue updates.")
    lines.append(
        f"Users go from {preview.users_before:,} to {preview.users_after:,}, "
        f"and the entries in their histories from {preview.entries_before:,} to {preview.entries_after:,}."
    )
    return "\n".join(lines)
