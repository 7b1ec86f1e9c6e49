"""Reading lists, predictions and histories."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from recsys_stream.api.services import JSON, Count, ItemId, UserId, reply, services
from recsys_stream.schema.limits import MAX_K, MAX_OFFSET
from recsys_stream.store.reads import Page, ran_out

router = APIRouter(prefix="/v1", tags=["Reading"])


@router.get("/recommendations")
async def recommendations(
    request: Request,
    user: UserId,
    k: Count = 10,
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
    category: Annotated[list[str], Query(max_length=MAX_K, description="Only items in any of these.")] = [],  # noqa: B006
    exclude: Annotated[list[str], Query(max_length=MAX_K, description="Items to leave out.")] = [],  # noqa: B006
) -> Response:
    """The user's best unseen items. An unknown user gets the trending list."""
    found, page = services(request), Page(user, k, offset, category, exclude)
    body = await found.store.redis.execute_command(*page.command(found.store.keys))
    if ran_out(body):
        body = await run_in_threadpool(found.reader.recommend, page)
    return Response(body, media_type=JSON)


@router.get("/predictions")
def predictions(request: Request, user: UserId, item: ItemId) -> Response:
    """The rating that the user would give the item."""
    return reply({"rating": services(request).reader.predict(user, item)})


@router.get("/history")
def history(request: Request, user: UserId) -> Response:
    """The user's whole current state: one entry an item, oldest first."""
    return reply({"user": user, "events": services(request).reader.history(user)})
