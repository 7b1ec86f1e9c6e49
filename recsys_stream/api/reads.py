"""Reading lists, predictions, histories and the catalogue."""

from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool

from recsys_stream.api import queries
from recsys_stream.api.openapi import described
from recsys_stream.api.queries import causes, decode_body, read_query
from recsys_stream.api.services import JSON, Services, read_body, reply, services
from recsys_stream.serving import replies
from recsys_stream.serving.pages import read_pages
from recsys_stream.serving.replies import Entry, Listing
from recsys_stream.store.catalogue import read_items
from recsys_stream.store.reads import Page, ran_out

router = APIRouter(prefix="/v1", tags=["Reading"])

_MODEL = "20260101-120000-000"
_OWN = Listing(
    user="u1", model=_MODEL, variant="default", source="personal", items=[Entry("i4", 2.3), Entry("i7", 1.9)]
)


def _example(source: str, **fields: Any) -> Listing:
    return replace(_OWN, user=msgspec.UNSET, source=source, **fields)


@router.get("/recommendations", **described(_OWN, queries.ListQuery))
async def recommendations(request: Request) -> Response:
    """The user's best unseen items. An unknown user gets the trending list."""
    found, asked = services(request), read_query(request, queries.ListQuery)
    page, named = asked.page(asked.user), causes(asked, asked.k)
    body = await _read(found, page)
    if named is None:
        return Response(body, media_type=JSON)
    return reply(await run_in_threadpool(found.reader.explain, page, body, named))


@router.post("/recommendations", **described(replies.Listings([_OWN]), body=queries.ManyUsers(users=["u1"], k=2)))
async def many_recommendations(request: Request) -> Response:
    """Many users' lists in one call. It also takes more exclusions than a URL can hold."""
    reader, asked = services(request).reader, decode_body(await read_body(request), queries.ManyUsers)
    page = asked.page(None)
    pages = [page._replace(user=str(user)) for user in asked.users]
    bodies = await run_in_threadpool(read_pages, reader.store, pages, reader.recommend)
    return reply({"lists": [msgspec.Raw(body) for body in bodies]})


@router.get("/trending", **described(_example("trending"), queries.PageQuery))
async def trending(request: Request) -> Response:
    """What is popular now, overall or by category."""
    page = read_query(request, queries.PageQuery).page(None)
    return Response(await _read(services(request), page), media_type=JSON)


@router.get("/guest", **described(_example("guest"), queries.GuestQuery))
def guest(request: Request) -> Response:
    """The list for someone who has just chosen these items. Nothing is stored."""
    asked = read_query(request, queries.GuestQuery)
    return reply(services(request).reader.guest(asked.item, asked.wanted(), causes(asked, asked.k)).whole())


@router.post("/rank", **described(_OWN, body=queries.Candidates("u1", ["i7", "i4"])))
async def rank(request: Request) -> Response:
    """Your own candidates in the user's order. Seen items stay, hidden ones go, and unknown ones come last."""
    asked = decode_body(await read_body(request), queries.Candidates)
    question = str(asked.user), [str(item) for item in asked.items], causes(asked, len(asked.items))
    return reply(await run_in_threadpool(lambda: services(request).reader.rank(*question).whole()))


@router.get(
    "/similar", **described(_example("similar", item="i9", items=[Entry("i4", 0.8)]), queries.SimilarItemsQuery)
)
def similar_items(request: Request) -> Response:
    """The items nearest to one. A hidden item may be asked about, and is never returned."""
    asked = read_query(request, queries.SimilarItemsQuery)
    return reply(services(request).reader.similar_items(asked.item, asked.wanted(), asked.metric))


@router.get(
    "/similar-users",
    **described(replies.SimilarUsers("u1", _MODEL, [replies.SimilarUser("u8", 0.7)]), queries.SimilarUsersQuery),
)
def similar_users(request: Request) -> Response:
    """The users nearest to one. The first call after a start reads every history."""
    asked = read_query(request, queries.SimilarUsersQuery)
    return reply(services(request).reader.similar_users(asked.user, asked.k, asked.metric))


@router.get("/onboarding", **described(_example("onboarding"), queries.PageQuery))
def onboarding(request: Request) -> Response:
    """Well-known, varied items that tell the most about a new user."""
    return reply(services(request).reader.onboarding(read_query(request, queries.PageQuery).wanted()))


@router.get("/predictions", **described(replies.Prediction(4.2), queries.PairQuery))
def predictions(request: Request) -> Response:
    """The rating that the user would give the item."""
    asked = read_query(request, queries.PairQuery)
    return reply(replies.Prediction(services(request).reader.predict(asked.user, asked.item)))


@router.get(
    "/history",
    **described(replies.History("u1", [replies.HistoryEntry("i9", 4.5, 1767225600, ["rating"])]), queries.UserQuery),
)
def history(request: Request) -> Response:
    """The user's whole current state: one entry an item, oldest first, and any attributes."""
    user = read_query(request, queries.UserQuery).user
    return reply(services(request).reader.history(user))


@router.get(
    "/items",
    **described(
        replies.CatalogueEntries([replies.CatalogueEntry("i9", "Green tea", ("Drinks",), None, False)]),
        queries.ItemsQuery,
    ),
)
def items(request: Request) -> Response:
    """What the catalogue says of these items."""
    found = read_items(services(request).reader.store, read_query(request, queries.ItemsQuery).item)
    entries = [
        replies.CatalogueEntry(i.item, i.title, i.categories or (), i.description, bool(i.hidden)) for i in found
    ]
    return reply(replies.CatalogueEntries(entries))


async def _read(found: Services, page: Page) -> bytes:
    body: bytes = await found.store.redis.execute_command(*page.command(found.store.keys))
    return await run_in_threadpool(found.reader.recommend, page) if ran_out(body) else body
