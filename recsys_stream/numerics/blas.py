"""Hold BLAS to one thread during training: its threads would spin while ours work, and their number changes sums."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController

_owner = threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the process, so one thread at a time changes it: a second would "restore" the limit."""
    with ExitStack() as undo:
        if _owner.acquire(blocking=False):
            undo.callback(_owner.release)
            undo.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield


@cache
def _controller() -> ThreadpoolController:
    # SciPy brings a second BLAS, which the controller finds only if it is loaded.
    import_module("scipy.linalg")
    return ThreadpoolController()
