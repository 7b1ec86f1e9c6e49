"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a step's name, the units done and the units in all."""


def silent(step: str, done: int, total: int) -> None:
    """Report to nobody."""
