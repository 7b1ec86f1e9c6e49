"""Lanes: bounded queues of requests, each with threads of its own, so that one kind of work cannot starve another.

This is the bulkhead pattern. `capacity.py` says which lanes there are, and how large.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import HTTPException, Request

from recsys_stream.api.budget import overloaded

Result = TypeVar("Result")


class Lane:
    """A queue with a thread pool. `active` requests share the threads, `waiting` more queue, and the rest get 429."""

    def __init__(self, what: str, *, threads: int, active: int, waiting: int) -> None:
        """`what` names the requests in a refusal."""
        self._what = what
        self._threads = ThreadPoolExecutor(threads, what)
        self._slots = asyncio.Semaphore(active)
        self._free_places = active + waiting

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Wait to become one of the active requests."""
        if not self._free_places:
            raise overloaded(self._what)
        self._free_places -= 1
        try:
            async with self._slots:
                yield
        finally:
            self._free_places += 1

    async def run(self, work: Callable[[], Result]) -> Result:
        """Call `work` in one of the threads. If this is cancelled before a thread is free, it is never called."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def close(self) -> None:
        """Drop the work that has not started, without waiting for the rest."""
        self._threads.shutdown(wait=False, cancel_futures=True)


@asynccontextmanager
async def while_client_waits(request: Request, seconds: float | None = None) -> AsyncIterator[None]:
    """Cancel the block once the client has disconnected, or after `seconds`. Read any body first."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        if not deadline.expired():
            deadline.reschedule(0)

    deadline = asyncio.timeout(seconds)
    try:
        async with deadline:
            watching = asyncio.create_task(watch())
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if not deadline.expired():
            raise
        # A client that has gone never sees this.
        raise HTTPException(503, "the request was not answered in time: ask for less, or try again") from None
