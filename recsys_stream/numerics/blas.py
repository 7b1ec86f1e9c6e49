"""Limit BLAS, the linear algebra library under NumPy and SciPy, to one thread.

Training spreads its work over threads of its own. BLAS's threads would spin while those work, and their number changes
the order of sums, and so the results.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController

_owner = threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside a `with` block, and restore its setting afterwards.

    The setting belongs to the process, so only the first thread to enter changes it. A second one would take the
    limit for the original setting, and might restore that last.
    """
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
