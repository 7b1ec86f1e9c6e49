"""Calls to the model store that must not hold up their caller, such as a worker or a status request.

A bucket may be slow or away for minutes, so it is asked in a thread, and the caller gets the last known result.
"""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from recsys_stream.errors import RecsysError
from recsys_stream.settings import Location

Result = TypeVar("Result")
_EVERY_SECONDS = 5.0
"""The least pause between two calls to a bucket. A judgement between fresh results and the cost of requests."""


class BackgroundLoad(Generic[Result]):
    """The latest result of `work`, a function that uses the model store at `root`.

    On disk, `work` simply runs whenever its result is asked for. For a bucket it runs in a thread, at most once in a
    few seconds, and the result is `until_done` until the first run has succeeded.
    """

    def __init__(self, root: Location, work: Callable[[], Result], until_done: Result) -> None:
        self._root = root
        self._work = work
        self._result = until_done
        self._lock = threading.Lock()  # Held while a run is under way. The thread releases it.
        self._done = threading.Event()
        self._due = 0.0
        self._problem = ""

    def latest(self, first_wait: float = 0.0) -> Result:
        """The result of the last run that succeeded. Only the first run is waited for, and only so many seconds."""
        if isinstance(self._root, Path):
            return self._work()
        if time.monotonic() >= self._due and self._lock.acquire(blocking=False):
            threading.Thread(target=self._run, name="model store", daemon=True).start()
            self._done.wait(first_wait)
        return self._result

    def _run(self) -> None:
        try:
            self._result = self._work()
            self._problem = ""
        except RecsysError as error:
            if not self._problem:
                # Through the standard library, which writes to standard error even where logging is not set up.
                logging.getLogger("recsys").warning("going on without the model store: %s", error)
            self._problem = str(error)
        finally:
            self._due = time.monotonic() + _EVERY_SECONDS
            self._done.set()
            self._lock.release()
