"""What every command needs of the terminal: printing, a progress bar, and stopping on Ctrl-C or SIGTERM."""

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
    """Print to standard output without wrapping, so that paths and commands can be copied."""
    console.print(message, soft_wrap=True)


def printable(text: str) -> str:
    """Escape the control characters in text that users supplied, which could otherwise steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws one bar on standard error, for whichever step reports. Only a terminal shows it."""
    from rich import progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
    with bar:
        task = bar.add_task("Starting", total=None)

        def report(step: str, done: int, total: int) -> None:
            # The bar never fills, as a finished one would stop its clock for the steps that follow.
            bar.update(task, description=step, completed=done, total=max(total, done + 1))

        yield report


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
