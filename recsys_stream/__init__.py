"""A streaming recommender: events in, fresh top-k lists out.

The names load on first use, so that the client and the command line start without NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys_stream.datasets.options import FileOptions
    from recsys_stream.methods import Method
    from recsys_stream.params import Params
    from recsys_stream.recommender import Recommender

__all__ = ["FileOptions", "Method", "Params", "Recommender"]

_MODULES = {"FileOptions": "datasets.options", "Method": "methods", "Params": "params", "Recommender": "recommender"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
