"""What people see, and how they stop a command."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from recsys_stream.schema.progress import Progress

# No markup, so that users' text stays text.
console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def printable(text: str) -> str:
    """Users' text, with what would steer the terminal spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """One bar on standard error, for whichever step reports. It shows only on a terminal."""
    from rich import progress

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TaskProgressColumn()
    bar = progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=errors, transient=True, disable=not errors.is_terminal
    )
    with bar:
        task = bar.add_task("Starting", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=max(total, done + 1))


def stop_signal() -> threading.Event:
    """An event that SIGINT and SIGTERM set from now on."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # In a thread, because the interrupted code may hold the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def interrupt_on_sigterm() -> None:
    """Make SIGTERM act like Ctrl-C, so that both unwind whatever is under way."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
