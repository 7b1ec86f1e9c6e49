"""Reading lists, predictions, histories and the catalogue."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from recsys_stream.api import queries
from recsys_stream.api.answering import answer, answer_in_pieces
from recsys_stream.api.bodies import received
from recsys_stream.api.lanes import Lane
from recsys_stream.api.openapi import described
from recsys_stream.api.queries import causes, decode_body, explanation_cost, read_query, refuse_parameters
from recsys_stream.api.services import JSON, services
from recsys_stream.serving import replies
from recsys_stream.serving.batch import BatchRead
from recsys_stream.serving.blocks import blocks_of, encode_in_blocks
from recsys_stream.serving.replies import Entry, Listing
from recsys_stream.storage.redis.catalogue import read_items
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.reads import Page, call_read_function_async, ran_out

router = APIRouter(prefix="/v1", tags=["Reading"])

# Costs are counted in listed items, as in `queries`.
_ONBOARDING_COST = 10
_CATALOGUE_COST = 5
# A default stored list and a few filters. Such a reply is too small to count against the budget.
_DIRECT_READ_COST = 250
# An entry has up to 64 KiB, so a block has up to 3 MB.
_CATALOGUE_BLOCK = 50

_MODEL = "20260101-120000-000"
_OWN = Listing(
    user="u1", model=_MODEL, variant="default", source="personal", items=[Entry("i4", 2.3), Entry("i7", 1.9)]
)


def _example(source: str, **fields: Any) -> Listing:
    return replace(_OWN, user=msgspec.UNSET, source=source, **fields)


@router.get("/recommendations", **described(_OWN, queries.ListQuery))
async def recommendations(request: Request) -> Response:
    """The user's best unseen items. An unknown user gets the trending list."""
    asked = read_query(request, queries.ListQuery)
    page = asked.page(asked.user)
    named = causes(asked, asked.k)
    if named is None:
        return await _read(request, page, asked.cost())
    reader = services(request).reader

    def work() -> Iterator[bytes]:
        return reader.explain_lazily(page, reader.read(page), named).encoded()

    return await answer_in_pieces(request, _lane(request, asked.cost() + explanation_cost(asked.k, named)), work)


@router.post("/recommendations", **described(replies.Listings([_OWN]), body=queries.ManyUsers(users=["u1"], k=2)))
async def many_recommendations(request: Request) -> Response:
    """Many users' lists in one call. It also takes more exclusions than a URL can hold."""
    await refuse_parameters(request)
    async with received(request) as body:
        asked = decode_body(body, queries.ManyUsers)
        blocks = BatchRead(services(request).reader, asked.page(None)).blocks([str(user) for user in asked.users])
        lane = _lane(request, asked.cost())
        return await answer_in_pieces(request, lane, lambda: encode_in_blocks(replies.Listings([]), "lists", blocks))


@router.get("/trending", **described(_example("trending"), queries.PageQuery))
async def trending(request: Request) -> Response:
    """What is popular now, overall or by category."""
    asked = read_query(request, queries.PageQuery)
    return await _read(request, asked.page(None), asked.cost())


@router.get("/guest", **described(_example("guest"), queries.GuestQuery))
async def guest(request: Request) -> Response:
    """The list for someone who has just chosen these items. Nothing is stored."""
    asked = read_query(request, queries.GuestQuery)
    reader = services(request).reader
    named = causes(asked, asked.k)
    lane = _lane(request, asked.cost() + len(asked.item) + explanation_cost(asked.k, named))
    return await answer_in_pieces(request, lane, lambda: reader.guest(asked.item, asked.wanted(), named).encoded())


@router.post("/rank", **described(_OWN, body=queries.Candidates("u1", ["i7", "i4"])))
async def rank(request: Request) -> Response:
    """Your own candidates in the user's order. Seen items stay, hidden ones go, and unknown ones come last."""
    await refuse_parameters(request)
    reader = services(request).reader
    async with received(request) as body:
        asked = decode_body(body, queries.Candidates)
        candidates = [str(item) for item in asked.items]
        named = causes(asked, len(candidates))
        lane = _lane(request, len(candidates) + explanation_cost(len(candidates), named))
        return await answer_in_pieces(request, lane, lambda: reader.rank(str(asked.user), candidates, named).encoded())


@router.get(
    "/similar", **described(_example("similar", item="i9", items=[Entry("i4", 0.8)]), queries.SimilarItemsQuery)
)
async def similar_items(request: Request) -> Response:
    """The items nearest to one. A hidden item may be asked about, and is never returned."""
    asked = read_query(request, queries.SimilarItemsQuery)
    work = partial(services(request).reader.similar_items, asked.item, asked.wanted(), asked.metric)
    return await answer(request, _lane(request, asked.cost()), work)


@router.get(
    "/similar-users",
    **described(replies.SimilarUsers("u1", _MODEL, [replies.SimilarUser("u8", 0.7)]), queries.SimilarUsersQuery),
)
async def similar_users(request: Request) -> Response:
    """The users nearest to one. The first call after a start reads every history."""
    asked = read_query(request, queries.SimilarUsersQuery)
    found = services(request)
    work = partial(found.reader.similar_users, asked.user, asked.k, asked.metric)
    return await answer(request, found.capacity.scans, work)


@router.get("/onboarding", **described(_example("onboarding"), queries.PageQuery))
async def onboarding(request: Request) -> Response:
    """Well-known, varied items that tell the most about a new user."""
    asked = read_query(request, queries.PageQuery)
    lane = _lane(request, asked.cost() + _ONBOARDING_COST * (asked.offset + asked.k))
    return await answer(request, lane, partial(services(request).reader.onboarding, asked.wanted()))


@router.get("/predictions", **described(replies.Prediction(4.2), queries.PredictionQuery))
async def predictions(request: Request) -> Response:
    """The rating that the user would give the item, now or at a given time."""
    asked = read_query(request, queries.PredictionQuery)
    found = services(request)
    predict = partial(found.reader.predict, asked.user, asked.item, asked.timestamp)
    return await answer(request, found.capacity.cheap_reads, lambda: replies.Prediction(predict()))


@router.get(
    "/history",
    **described(replies.History("u1", [replies.HistoryEntry("i9", 4.5, 1767225600, ["rating"])]), queries.UserQuery),
)
async def history(request: Request) -> Response:
    """The user's whole current state: one entry an item, oldest first, and any attributes."""
    user = read_query(request, queries.UserQuery).user
    found = services(request)
    return await answer(request, found.capacity.cheap_reads, partial(found.reader.history, user))


@router.get(
    "/items",
    **described(
        replies.CatalogueEntries([replies.CatalogueEntry("i9", "Green tea", ("Drinks",), None, False)]),
        queries.ItemsQuery,
    ),
)
async def items(request: Request) -> Response:
    """What the catalogue says of these items."""
    ids = read_query(request, queries.ItemsQuery).item
    blocks = map(partial(_catalogue_entries, services(request).reader.store), blocks_of(ids, _CATALOGUE_BLOCK))
    work = partial(encode_in_blocks, replies.CatalogueEntries([]), "items", blocks)
    return await answer_in_pieces(request, _lane(request, _CATALOGUE_COST * len(ids)), work)


def _catalogue_entries(store: Store, ids: Sequence[str]) -> list[replies.CatalogueEntry]:
    return [
        replies.CatalogueEntry(item.item, item.title, item.categories or (), item.description, bool(item.hidden))
        for item in read_items(store, ids)
    ]


def _lane(request: Request, cost: int) -> Lane:
    return services(request).capacity.lane_for(cost)


async def _read(request: Request, page: Page, cost: int) -> Response:
    """A short page of a stored list, which is most reads, needs no thread and waits in no queue."""
    found = services(request)
    work = found.reader.read
    if cost <= _DIRECT_READ_COST:
        body = await call_read_function_async(found.store, page)
        if not ran_out(body):
            return Response(body, media_type=JSON)
        work = found.reader.recommend
    return await answer_in_pieces(request, _lane(request, cost), lambda: [work(page)])
