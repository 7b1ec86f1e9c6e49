"""The callback by which long work, such as training or an import, reports its progress to a progress bar or a log."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a step's name, the units done and the units in all."""


def silent(step: str, done: int, total: int) -> None:
    """Ignore the report. This is the default `Progress`."""
