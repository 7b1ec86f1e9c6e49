"""Receives and checks the entries of a write request: one JSON object, or an array of them.

All entries are checked before any is stored, so a request is stored whole or not at all.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request

from recsys_stream.api.bodies import is_array, is_longer_than, received
from recsys_stream.api.budget import SMALL_BYTES
from recsys_stream.api.lanes import Lane
from recsys_stream.api.services import services
from recsys_stream.errors import InputError
from recsys_stream.schema.limits import MAX_BATCH

Checked = TypeVar("Checked")
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
# The most characters of a reason. One may quote a value, which can be as long as its entry.
_LONGEST_REASON = 300


class BadEntriesError(InputError):
    """Some entries of a request are bad, so none is stored."""

    def __init__(self, problems: list[dict[str, int | str]], total: int) -> None:
        first = "entry {index}: {reason}".format_map(problems[0])
        super().__init__(f"{len(problems):,} of {total:,} entries are bad, so none was stored; {first}")
        self.problems = problems


class Upload:
    """A received body. A large one is checked in its lane's thread, so that the event loop stays free."""

    def __init__(self, body: bytearray, lane: Lane | None) -> None:
        self._body = body
        self._lane = lane
        self._entries: list[Any] = []
        self.count = 0

    async def checked(self, check: Callable[[int, msgspec.Raw], Checked]) -> list[Checked]:
        """What `check(index, record)` makes of each entry. The list is emptied when the upload's block ends."""

        def work() -> list[Checked]:
            return _check_all(_records(self._body), check)

        entries = work() if self._lane is None else await self._lane.run(work)
        self._entries = entries
        self.count = len(entries)
        return entries

    def discard(self) -> None:
        """Free the memory, as the request may go on to wait for the workers."""
        self._body = bytearray()
        self._entries.clear()


@asynccontextmanager
async def uploaded(request: Request) -> AsyncIterator[Upload]:
    """Receive the body. Check and store its entries within the block, which holds its memory and its lane.

    A body that has arrived whole is stored even if its client has gone.
    """
    async with received(request) as body:
        is_large = len(body) > SMALL_BYTES
        lane = services(request).capacity.large_writes if is_large else None
        upload = Upload(body, lane)
        async with lane.slot() if lane else nullcontext():
            try:
                yield upload
            finally:
                upload.discard()


def _records(body: bytearray) -> list[msgspec.Raw]:
    """Each entry's JSON, not yet decoded."""
    if not is_array(body):
        return [msgspec.Raw(body)]
    try:
        if is_longer_than(MAX_BATCH, body):
            raise HTTPException(413, f"the request has more than the limit of {MAX_BATCH:,} entries")
        return _ARRAY.decode(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the body is not a JSON array, so nothing was stored: {error}") from None


def _check_all(records: list[msgspec.Raw], check: Callable[[int, msgspec.Raw], Checked]) -> list[Checked]:
    """Check every entry, so that the refusal can name all the bad ones."""
    checked = []
    problems: list[dict[str, int | str]] = []
    for index, record in enumerate(records):
        try:
            checked.append(check(index, record))
        except InputError as error:
            problems.append({"index": index, "reason": str(error)[:_LONGEST_REASON]})
    if problems:
        raise BadEntriesError(problems, len(records))
    return checked
