"""Receives a request's body within the limits on size, time and memory, and measures JSON arrays cheaply."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import msgspec
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from recsys_stream.api.budget import Reservation
from recsys_stream.api.services import services
from recsys_stream.schema.limits import MAX_REQUEST_BYTES, MAX_STALL_SECONDS, MAX_UPLOAD_SECONDS

_ARRAY_START = re.compile(rb"\s*\[")


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[bytearray]:
    """Give the whole body. It counts against the memory budget for uploads until the block ends."""
    _check_size(int(request.headers.get("content-length", 0)))
    with services(request).capacity.uploads.reserve() as reservation:
        try:
            async with asyncio.timeout(MAX_UPLOAD_SECONDS):
                body = await _read(request, reservation)
        except (TimeoutError, ClientDisconnect):
            message = f"the body must arrive within {MAX_UPLOAD_SECONDS:g} s, with no pause of {MAX_STALL_SECONDS:g} s"
            raise HTTPException(408, message, {"Connection": "close"}) from None
        yield body


def is_array(json: bytearray | msgspec.Raw) -> bool:
    """Whether this JSON starts as an array does."""
    return _ARRAY_START.match(json) is not None


def is_longer_than(limit: int, array: bytearray | msgspec.Raw) -> bool:
    """Whether a JSON array has more elements than that. Decoding them all could take thirty times its size."""
    # An element takes at least two bytes, with its comma.
    if len(array) <= 2 * limit:
        return False
    try:
        _decoder_of_at_most(limit).decode(array)
    except msgspec.ValidationError:
        return True
    return False


async def _read(request: Request, reservation: Reservation) -> bytearray:
    body = bytearray()
    parts = request.stream()
    try:
        while True:
            async with asyncio.timeout(MAX_STALL_SECONDS):
                part = await anext(parts, None)
            if part is None:
                return body
            _check_size(len(body) + len(part))
            reservation.grow(len(part))
            body += part
    except BaseException:
        # The traceback would keep the body in memory after its reservation has ended.
        body.clear()
        raise


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise HTTPException(413, f"the request is larger than the limit of {MAX_REQUEST_BYTES:,} bytes")


@cache
def _decoder_of_at_most(limit: int) -> msgspec.json.Decoder[Any]:
    """A decoder that fails on an array of more than `limit` elements, without building them.

    msgspec checks a list's length after decoding it, but stops at the first element too many for a struct.
    """
    fields = [(f"element{n}", msgspec.Raw, None) for n in range(limit)]
    return msgspec.json.Decoder(msgspec.defstruct("Array", fields, array_like=True, forbid_unknown_fields=True))
