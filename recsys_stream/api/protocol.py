"""Limits on a connection that uvicorn lacks and that an application cannot enforce, against slow or stalled clients.

The methods override the callbacks of uvicorn's HTTP protocol.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from recsys_stream.schema.limits import MAX_HEAD_BYTES, MAX_STALL_SECONDS


class LimitedProtocol(HttpToolsProtocol):
    """Closes a connection whose URL and headers are too long or too slow, or whose client stops taking its reply."""

    _head_bytes: int | None = None
    """How much has arrived of an unfinished request head (the URL and headers), or None if there is none."""
    _head_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        """Count the bytes of an unfinished head, and start its timer. A head that arrives at once needs none."""
        super().data_received(data)
        if self._head_bytes is None or self.transport.is_closing():
            return
        self._head_bytes += len(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The URL and headers are above the limit of {MAX_HEAD_BYTES:,} bytes.")
        elif self._head_timer is None:
            self._head_timer = self._abort_later()

    def on_message_begin(self) -> None:
        """A request starts."""
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        """The head is complete. `bodies.py` limits the body."""
        self._head_bytes = None
        _cancel(self._head_timer)
        self._head_timer = None
        super().on_headers_complete()

    def pause_writing(self) -> None:
        """The send buffer is full, so the client has stopped reading: start the timer."""
        super().pause_writing()
        self._write_timer = self._abort_later()

    def resume_writing(self) -> None:
        """The client reads again: stop the timer."""
        _cancel(self._write_timer)
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop both timers."""
        _cancel(self._head_timer)
        _cancel(self._write_timer)
        super().connection_lost(exc)

    def _abort_later(self) -> asyncio.TimerHandle:
        return self.loop.call_later(MAX_STALL_SECONDS, self.transport.abort)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer is not None:
        timer.cancel()
