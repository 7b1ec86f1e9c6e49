"""Taking in events, catalogue updates and erasures."""

from collections.abc import Callable, Mapping
from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from recsys_stream.api.services import UserId, reply, services
from recsys_stream.errors import InputError
from recsys_stream.schema.event import decode_event, now
from recsys_stream.schema.item import decode_item
from recsys_stream.schema.limits import MAX_BATCH, MAX_REQUEST_BYTES
from recsys_stream.store.config import decode_config

router = APIRouter(prefix="/v1", tags=["Writing"])

Checked = TypeVar("Checked")
Wait = Annotated[bool, Query(description="Answer 200 once the lists reflect this, instead of 202 once it is durable.")]
_PATIENCE_SECONDS = 30.0
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


class BadEntriesError(InputError):
    """Some entries of a request are bad, so none is stored."""

    def __init__(self, problems: list[dict[str, int | str]], total: int) -> None:
        first = "entry {index}: {reason}".format_map(problems[0])
        super().__init__(f"{len(problems):,} of {total:,} entries are bad, so none was stored; {first}")
        self.problems = problems


@router.post("/events", status_code=202)
async def post_events(request: Request, wait: Wait = False) -> Response:
    """One event or an array of them. If any is bad, 422 names each bad one and none is stored."""
    found, records = services(request), await _records(request)
    scale, arrived = decode_config(await found.store.redis.get(found.store.keys.config)).scale, now()
    # A microsecond apart, so that events with no timestamp keep their order.
    events = _check_all(records, lambda index, record: decode_event(record, arrived + index, scale))
    return await _acknowledge(request, len(events), await found.publisher.events(events), wait)


@router.post("/items", status_code=202)
async def post_items(request: Request, wait: Wait = False) -> Response:
    """One catalogue update or an array of them. Fields that are left out keep their value."""
    updates = _check_all(await _records(request), lambda _, record: decode_item(record))
    return await _acknowledge(request, len(updates), await services(request).publisher.items(updates), wait)


@router.delete("/users", status_code=202)
async def delete_user(request: Request, user: UserId, wait: Wait = False) -> Response:
    """Erase the user's history and lists. Events dated before now can no longer bring them back."""
    found = services(request)
    event = await run_in_threadpool(found.reader.erasure, user)
    return await _acknowledge(request, 1, await found.publisher.events([event]), wait)


async def read_body(request: Request) -> bytearray:
    too_large = HTTPException(413, f"the request is larger than the limit of {MAX_REQUEST_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_REQUEST_BYTES:
            raise too_large
    return body


async def _records(request: Request) -> list[msgspec.Raw]:
    body = await read_body(request)
    try:
        records = _ARRAY.decode(body) if body.lstrip().startswith(b"[") else [msgspec.Raw(body)]
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the body is not a JSON array, so nothing was stored: {error}") from None
    if len(records) > MAX_BATCH:
        raise HTTPException(413, f"the request has {len(records):,} entries; the limit is {MAX_BATCH:,}")
    return records


def _check_all(records: list[msgspec.Raw], check: Callable[[int, msgspec.Raw], Checked]) -> list[Checked]:
    checked, problems = [], list[dict[str, int | str]]()
    for index, record in enumerate(records):
        try:
            checked.append(check(index, record))
        except InputError as error:
            problems.append({"index": index, "reason": str(error)})
    if problems:
        raise BadEntriesError(problems, len(records))
    return checked


async def _acknowledge(request: Request, count: int, ends: Mapping[str, int], wait: bool) -> Response:
    if not wait:
        return reply({"accepted": count}, 202)
    if await services(request).publisher.applied(ends, _PATIENCE_SECONDS):
        return reply({"accepted": count})
    return reply({"accepted": count, "reason": "stored, but no worker has applied it yet"}, 202)
