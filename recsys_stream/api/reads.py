"""The routes that read: lists, predictions, histories and the catalogue.

Each route decodes its parameters, picks a lane by the estimated cost, and has the `Reader` answer in that lane's
threads. Its docstring, and the example given to `described`, appear in the OpenAPI document.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec.structs import replace

from recsys_stream.api import costs, parameters
from recsys_stream.api.answering import answer, answer_in_pieces
from recsys_stream.api.bodies import received
from recsys_stream.api.decoding import decode_body, decode_url, refuse_parameters
from recsys_stream.api.lanes import Lane
from recsys_stream.api.openapi import described
from recsys_stream.api.parameters import because_of
from recsys_stream.api.services import JSON, reply, services
from recsys_stream.schema.filters import Filter, parse_filter
from recsys_stream.schema.query import Query, check_filter
from recsys_stream.schema.slots import Slot
from recsys_stream.serving import replies
from recsys_stream.serving.batch import BatchRead
from recsys_stream.serving.blocks import blocks_of, encode_in_blocks
from recsys_stream.serving.replies import Entry, Listing
from recsys_stream.storage.redis.catalogue import read_items
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.list_reads import read_list_async
from recsys_stream.storage.redis.reads import call_read_function_async, ran_out

router = APIRouter(prefix="/v1", tags=["Reading"])

_CATALOGUE_BLOCK = 50
"""Catalogue entries that are read and encoded at once. An entry has up to 64 KiB, so a block has up to 3 MB."""

_EXAMPLE_MODEL = "20260101-120000-000"
EXAMPLE_LIST = Listing(
    id=f"default:default:{_EXAMPLE_MODEL}",
    user="u1",
    model=_EXAMPLE_MODEL,
    variant="default",
    source="personal",
    items=[Entry("i4", 2.3), Entry("i7", 1.9)],
)


def _example(source: str, **fields: Any) -> Listing:
    """An example of a list that belongs to no user."""
    return replace(EXAMPLE_LIST, user=msgspec.UNSET, source=source, **fields)


@router.get("/recommendations", **described(EXAMPLE_LIST, parameters.UserQuery))
async def recommendations(request: Request) -> Response:
    """The user's best items. An unknown user gets the trending list."""
    query = decode_url(request, parameters.UserQuery)
    because = because_of(query, query.k)  # How many history items each explanation names, or None for no explanations.
    if because is None:
        return await _read_list(request, query.user, query)
    reader = services(request).reader

    def read_and_explain() -> Iterator[bytes]:
        body = reader.read(query.user, query)
        return reader.explain_lazily(query.user, query, body, because).encoded()

    lane = _lane(request, costs.of_page(query) + costs.of_explanations(query.k, because))
    return await answer_in_pieces(request, lane, read_and_explain)


@router.post(
    "/recommendations", **described(replies.Listings([EXAMPLE_LIST]), body=parameters.ManyUsers(users=["u1"], k=2))
)
async def many_recommendations(request: Request) -> Response:
    """Many users' lists in one call. It also takes more exclusions than a URL can hold."""
    await refuse_parameters(request)
    async with received(request) as body:
        query = decode_body(body, parameters.ManyUsers)
        users = [str(user) for user in query.users]
        blocks = BatchRead(services(request).reader, query).blocks(users)
        lane = _lane(request, costs.of_batch(query, len(users)))
        return await answer_in_pieces(request, lane, lambda: encode_in_blocks(replies.Listings([]), "lists", blocks))


@router.get("/trending", **described(_example("trending"), Query))
async def trending(request: Request) -> Response:
    """What is popular now, overall or by category."""
    return await _read_list(request, None, decode_url(request, Query))


@router.get("/guest", **described(_example("guest"), parameters.GuestQuery))
async def guest(request: Request) -> Response:
    """The list for someone who has just chosen these items. Nothing is stored."""
    query = decode_url(request, parameters.GuestQuery)
    because = because_of(query, query.k)
    reader = services(request).reader
    lane = _lane(request, costs.of_page(query) + len(query.item) + costs.of_explanations(query.k, because))
    return await answer_in_pieces(request, lane, lambda: reader.guest(query.item, query, because).encoded())


@router.get("/together", **described(_example("together"), parameters.TogetherQuery))
async def together(request: Request) -> Response:
    """What is bought in one order with these items. Where no order tells, it is the guest list for them."""
    query = decode_url(request, parameters.TogetherQuery)
    reader = services(request).reader
    lane = _lane(request, costs.of_page(query) + costs.of_cart(len(query.item)))
    return await answer(request, lane, lambda: reader.together(query.item, query))


@router.post("/rank", **described(EXAMPLE_LIST, body=parameters.Candidates("u1", ["i7", "i4"])))
async def rank(request: Request) -> Response:
    """Your own candidates in the user's order. Seen items stay by default, hidden go, unknown come last."""
    await refuse_parameters(request)
    reader = services(request).reader
    async with received(request) as body:
        asked = decode_body(body, parameters.Candidates)
        user = str(asked.user)
        candidates = [str(item) for item in asked.items]
        because = because_of(asked, len(candidates))
        lane = _lane(request, len(candidates) + costs.of_explanations(len(candidates), because))
        query = Query(seen=asked.seen, filter=check_filter(asked.filter), max_per=asked.max_per, slot=asked.slot)
        return await answer_in_pieces(request, lane, lambda: reader.rank(user, candidates, because, query).encoded())


@router.get(
    "/similar", **described(_example("similar", item="i9", items=[Entry("i4", 0.8)]), parameters.SimilarItemsQuery)
)
async def similar_items(request: Request) -> Response:
    """The items nearest to one. A hidden item may be asked about, and is never returned."""
    query = decode_url(request, parameters.SimilarItemsQuery)
    reader = services(request).reader
    lane = _lane(request, costs.of_page(query))
    return await answer(request, lane, lambda: reader.similar_items(query.item, query, query.metric))


@router.get(
    "/similar-users",
    **described(
        replies.SimilarUsers("u1", _EXAMPLE_MODEL, [replies.SimilarUser("u8", 0.7)]), parameters.SimilarUsersParameters
    ),
)
async def similar_users(request: Request) -> Response:
    """The users nearest to one. The first call after a start reads every history."""
    asked = decode_url(request, parameters.SimilarUsersParameters)
    reader = services(request).reader
    lane = services(request).capacity.scans
    return await answer(request, lane, lambda: reader.similar_users(asked.user, asked.k, asked.metric))


@router.get("/onboarding", **described(_example("onboarding"), Query))
async def onboarding(request: Request) -> Response:
    """Well-known, varied items that tell the most about a new user."""
    query = decode_url(request, Query)
    reader = services(request).reader
    lane = _lane(request, costs.of_onboarding(query))
    return await answer(request, lane, lambda: reader.onboarding(query))


@router.get("/predictions", **described(replies.Prediction(4.2), parameters.PredictionParameters))
async def predictions(request: Request) -> Response:
    """The rating that the user would give the item, now or at a given time."""
    asked = decode_url(request, parameters.PredictionParameters)
    reader = services(request).reader
    lane = services(request).capacity.cheap_reads
    return await answer(
        request, lane, lambda: replies.Prediction(reader.predict(asked.user, asked.item, asked.timestamp))
    )


@router.get(
    "/history",
    **described(
        replies.History("u1", [replies.HistoryEntry("i9", 4.5, 1767225600, ["rating"])]), parameters.HistoryParameters
    ),
)
async def history(request: Request) -> Response:
    """The user's current state: one entry an item, oldest first, and any attributes. With `k`, it is one page."""
    asked = decode_url(request, parameters.HistoryParameters)
    reader = services(request).reader
    lane = services(request).capacity.cheap_reads
    return await answer(request, lane, lambda: reader.history(asked.user, asked.k, asked.offset))


@router.get(
    "/items",
    **described(
        replies.CatalogueEntries([replies.CatalogueEntry("i9", "Green tea", ("Drinks",), None, False)]),
        parameters.ItemsParameters,
    ),
)
async def items(request: Request) -> Response:
    """What the catalogue says of these items."""
    ids = decode_url(request, parameters.ItemsParameters).item
    store = services(request).reader.store
    blocks = map(partial(_catalogue_entries, store), blocks_of(ids, _CATALOGUE_BLOCK))
    lane = _lane(request, costs.of_catalogue_entries(len(ids)))
    return await answer_in_pieces(
        request, lane, lambda: encode_in_blocks(replies.CatalogueEntries([]), "items", blocks)
    )


@router.get("/slots", **described(replies.ListedSlots([replies.ListedSlot("home", Slot(max_per={"brand": 2}))])))
async def slots(request: Request) -> Response:
    """The slots and their rules. `recsys-stream slots set` changes them."""
    await refuse_parameters(request)
    return await answer(request, services(request).capacity.cheap_reads, services(request).reader.slots)


def _catalogue_entries(store: Store, ids: Sequence[str]) -> list[replies.CatalogueEntry]:
    return list(map(replies.CatalogueEntry.of, read_items(store, ids)))


def _lane(request: Request, cost: int) -> Lane:
    return services(request).capacity.lane_for(cost)


async def _read_list(request: Request, user: str | None, query: Query) -> Response:
    """Answer with a page of the user's list, or of the trending list for `user=None`.

    Most reads are a short page of a stored list. Those take one call to Redis, with no thread and no queue: the
    read function is Lua that runs inside Redis. If the stored list ends before the page is full, the model ranks on.
    """
    api = services(request)
    cost = costs.of_page(query)
    read: Callable[[str | None, Query], bytes] = api.reader.read
    is_direct = query.is_stored and cost <= costs.DIRECT_READ_COST
    if is_direct and query.filter is not None and user is not None:
        return await _read_filtered(request, user, query, parse_filter(query.filter))
    if is_direct and query.suits_read_function:
        body = await call_read_function_async(api.store, user, query, exact=True)
        if not ran_out(body):
            return Response(body, media_type=JSON)
        read = partial(api.reader.completed, body=body)
    return await answer_in_pieces(request, _lane(request, cost), lambda: [read(user, query)])


async def _read_filtered(request: Request, user: str, query: Query, parsed: Filter) -> Response:
    """A stored list with enough items that pass a cached filter needs no thread either."""
    api = services(request)
    pages = api.reader.stored_pages
    found = await read_list_async(api.store, user, with_profile=bool(parsed.user_names))
    listing = pages.at_once(user, query, found)
    if listing is not None:
        return reply(listing)
    lane = _lane(request, costs.of_page(query))
    return await answer(request, lane, lambda: api.reader.filtered(user, query, found.stored))
