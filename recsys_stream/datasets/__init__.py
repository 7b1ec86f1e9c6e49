"""Events and catalogues from files, DataFrames, MovieLens and synthetic generators.

The names load on first use, so that the command line can import `options` without NumPy and DuckDB.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from recsys_stream.datasets.options import FileOptions

if TYPE_CHECKING:
    from recsys_stream.datasets.events import ReadResult, read_events
    from recsys_stream.datasets.synthetic import power_law_events

__all__ = ["FileOptions", "ReadResult", "power_law_events", "read_events"]

_MODULES = {
    "ReadResult": "events",
    "power_law_events": "synthetic",
    "read_events": "events",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
