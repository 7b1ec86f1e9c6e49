"""Computes a reply in a lane's threads and sends it, within the limits on time and memory.

The work is done in short time slices, so that requests which share a thread alternate, and work for a client that has
gone is dropped.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack

import msgspec
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from recsys_stream.api.budget import SMALL_BYTES
from recsys_stream.api.lanes import Lane, while_client_waits
from recsys_stream.api.services import JSON, services
from recsys_stream.errors import InputError
from recsys_stream.schema.limits import MAX_READ_SECONDS, MAX_REPLY_BYTES

# A request keeps a thread for this long, plus the rest of its block. Switching requests costs about 0.1 ms.
_TIME_SLICE_SECONDS = 0.005


async def answer(request: Request, lane: Lane, work: Callable[[], object]) -> Response:
    """Call `work` in the lane, and reply with its result as JSON."""
    return await answer_in_pieces(request, lane, lambda: [msgspec.json.encode(work())])


async def answer_in_pieces(request: Request, lane: Lane, work: Callable[[], Iterable[bytes]]) -> Response:
    """Reply with the JSON whose pieces `work` gives. Between two pieces, the work can be paused or dropped."""

    def lazily() -> Iterator[bytes]:
        # A generator, so that even the call of `work` runs in the lane's thread.
        yield from work()

    remaining = lazily()
    pieces: deque[bytes] = deque()
    with ExitStack() as held:
        reservation = held.enter_context(services(request).capacity.replies.reserve())
        async with while_client_waits(request, MAX_READ_SECONDS), lane.slot():
            finished = False
            while not finished:
                more, finished = await lane.run(lambda: _one_time_slice(remaining))
                if reservation.size + len(more) > MAX_REPLY_BYTES:
                    raise InputError(f"the reply would be above the limit of {MAX_REPLY_BYTES:,} bytes: ask for less")
                reservation.grow(len(more))
                pieces.append(more)
        if reservation.size <= SMALL_BYTES:
            return Response(b"".join(pieces), media_type=JSON)
        return _LargeReply(pieces, held.pop_all())


def _one_time_slice(remaining: Iterator[bytes]) -> tuple[bytes, bool]:
    """Compute pieces until the time slice ends. Returns them joined, and whether they are the last."""
    until = time.monotonic() + _TIME_SLICE_SECONDS
    pieces = []
    for piece in remaining:
        pieces.append(piece)
        if time.monotonic() > until:
            return b"".join(pieces), False
    return b"".join(pieces), True


class _LargeReply(Response):
    """A reply that is sent as fast as the client takes it, and keeps its memory reservation until it is all sent."""

    def __init__(self, pieces: deque[bytes], held: ExitStack) -> None:
        super().__init__(headers={"Content-Length": str(sum(map(len, pieces)))}, media_type=JSON)
        self._pieces = pieces
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while self._pieces:
                piece = self._pieces.popleft()
                for first in range(0, len(piece), SMALL_BYTES):
                    body = piece[first : first + SMALL_BYTES]
                    await send({"type": "http.response.body", "body": body, "more_body": True})
            await send({"type": "http.response.body"})
