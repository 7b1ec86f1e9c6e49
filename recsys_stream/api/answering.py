"""Computing a reply in a lane and sending it, within the limits on time and memory."""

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

# A request keeps a thread for this long, plus the rest of its block. Changing over costs about 0.1 ms.
_TURN_SECONDS = 0.005


async def answer(request: Request, lane: Lane, work: Callable[[], object]) -> Response:
    """The result of `work` as JSON."""
    return await answer_in_pieces(request, lane, lambda: [msgspec.json.encode(work())])


async def answer_in_pieces(request: Request, lane: Lane, work: Callable[[], Iterable[bytes]]) -> Response:
    """The JSON whose pieces `work` gives. Between two pieces it makes way for other requests, or is dropped."""

    def lazily() -> Iterator[bytes]:
        yield from work()

    remaining = lazily()
    pieces: deque[bytes] = deque()
    with ExitStack() as held:
        reservation = held.enter_context(services(request).capacity.replies.reserve())
        async with while_client_waits(request, MAX_READ_SECONDS), lane.slot():
            finished = False
            while not finished:
                more, finished = await lane.run(lambda: _one_turn(remaining))
                if reservation.size + len(more) > MAX_REPLY_BYTES:
                    raise InputError(f"the reply would be above the limit of {MAX_REPLY_BYTES:,} bytes: ask for less")
                reservation.grow(len(more))
                pieces.append(more)
        if reservation.size <= SMALL_BYTES:
            return Response(b"".join(pieces), media_type=JSON)
        return _LargeReply(pieces, held.pop_all())


def _one_turn(remaining: Iterator[bytes]) -> tuple[bytes, bool]:
    """The next pieces, and whether they are the last."""
    until = time.monotonic() + _TURN_SECONDS
    pieces = []
    for piece in remaining:
        pieces.append(piece)
        if time.monotonic() > until:
            return b"".join(pieces), False
    return b"".join(pieces), True


class _LargeReply(Response):
    """Goes out as fast as the client takes it, and keeps its share of the budget until then."""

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
