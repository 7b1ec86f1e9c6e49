"""Taking in events, catalogue updates and erasures."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from recsys_stream.api.openapi import described
from recsys_stream.api.queries import EraseQuery, WriteQuery, read_query
from recsys_stream.api.services import read_body, reply, services
from recsys_stream.errors import InputError
from recsys_stream.schema.event import Message, decode_event, now
from recsys_stream.schema.item import ItemMessage, decode_item
from recsys_stream.schema.limits import MAX_BATCH
from recsys_stream.serving.replies import Accepted
from recsys_stream.store.config import decode_config

router = APIRouter(prefix="/v1", tags=["Writing"])

Checked = TypeVar("Checked")
_PATIENCE_SECONDS = 30.0
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_STATUSES = 202, 200


class BadEntriesError(InputError):
    """Some entries of a request are bad, so none is stored."""

    def __init__(self, problems: list[dict[str, int | str]], total: int) -> None:
        first = "entry {index}: {reason}".format_map(problems[0])
        super().__init__(f"{len(problems):,} of {total:,} entries are bad, so none was stored; {first}")
        self.problems = problems


@router.post("/events", **described(Accepted(1), WriteQuery, [Message("u1", "i9", 4.5)], _STATUSES))
async def post_events(request: Request) -> Response:
    """One event or an array of them. If any is bad, 422 names each bad one and none is stored."""
    found, wait, records = services(request), read_query(request, WriteQuery).wait, await _records(request)
    scale, arrived = decode_config(await found.store.redis.get(found.store.keys.config)).scale, now()
    # A microsecond apart, so that events with no timestamp keep their order.
    events = _check_all(records, lambda index, record: decode_event(record, arrived + index, scale))
    return await _acknowledge(request, len(events), await found.publisher.events(events), wait)


@router.post("/items", **described(Accepted(1), WriteQuery, [ItemMessage("i9", "Green tea", ("Drinks",))], _STATUSES))
async def post_items(request: Request) -> Response:
    """One catalogue update or an array of them. Fields that are left out keep their value."""
    publisher, wait = services(request).publisher, read_query(request, WriteQuery).wait
    updates = _check_all(await _records(request), lambda _, record: decode_item(record))
    revealing = await publisher.reveals(updates) if wait else None
    acknowledged = await _acknowledge(request, len(updates), await publisher.items(updates), wait)
    # Lists that were made while an item was hidden lack it, until the workers have made them all again.
    if revealing and acknowledged.status_code == 200 and not await publisher.refreshed(revealing, _PATIENCE_SECONDS):
        return reply(Accepted(len(updates), "applied, but some lists still lack the items that are shown again"), 202)
    return acknowledged


@router.delete("/users", **described(Accepted(1), EraseQuery, statuses=_STATUSES))
async def delete_user(request: Request) -> Response:
    """Erase the user's history and lists. Events dated before now can no longer bring them back."""
    found, asked = services(request), read_query(request, EraseQuery)
    event = await run_in_threadpool(found.reader.erasure, asked.user)
    return await _acknowledge(request, 1, await found.publisher.events([event]), asked.wait)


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
        return reply(Accepted(count), 202)
    if await services(request).publisher.applied(ends, _PATIENCE_SECONDS):
        return reply(Accepted(count))
    return reply(Accepted(count, "stored, but no worker has applied it yet"), 202)
