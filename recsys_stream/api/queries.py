"""What callers may ask, in a query or a body. These definitions both check requests and document them."""

from functools import cache
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request
from msgspec import Meta

from recsys_stream.errors import InputError
from recsys_stream.model.nearest import Metric
from recsys_stream.online.because import CAUSES
from recsys_stream.online.questions import Wanted
from recsys_stream.schema.event import Id
from recsys_stream.schema.limits import MAX_BATCH, MAX_HISTORY, MAX_ID_LENGTH, MAX_K, MAX_OFFSET
from recsys_stream.store.reads import Page

MAX_ENTRIES = 1_000_000
"""Items, or history items in explanations, in one reply."""

Asked = TypeVar("Asked", bound=msgspec.Struct)
Text = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
User = Annotated[Text, Meta(description="The user's id.", examples=["u1"])]
Item = Annotated[Text, Meta(description="The item's id.", examples=["i9"])]
Count = Annotated[int, Meta(ge=1, le=MAX_K, description="How many.")]
Explain = Annotated[bool, Meta(description="Split each score into `because` and `parts`.")]
Because = Annotated[int, Meta(ge=0, le=MAX_HISTORY, description="The most history items that one explanation names.")]
Nearness = Annotated[Metric, Meta(description="The score: the cosine, or the squared distance.")]
Wait = Annotated[bool, Meta(description="Answer 200 once the lists reflect this, instead of 202 once it is durable.")]


class PageQuery(msgspec.Struct, kw_only=True):
    k: Count = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET, description="How many to skip.")] = 0
    category: Annotated[list[Text], Meta(max_length=MAX_K, description="Only items in any of these.")] = []
    exclude: Annotated[list[Id], Meta(max_length=MAX_K, description="Items to leave out.")] = []

    def wanted(self) -> Wanted:
        return Wanted(self.k, self.offset, self.category, [str(item) for item in self.exclude])

    def page(self, user: str | None) -> Page:
        return Page(user, *self.wanted())


class ExplainedQuery(PageQuery, kw_only=True):
    explain: Explain = False
    because: Because = CAUSES


class ListQuery(ExplainedQuery, kw_only=True):
    user: User


class GuestQuery(ExplainedQuery, kw_only=True):
    item: Annotated[
        list[Text], Meta(max_length=MAX_HISTORY, description="What the guest chose, oldest first.", examples=[["i9"]])
    ] = []


class SimilarItemsQuery(PageQuery, kw_only=True):
    item: Item
    metric: Nearness = "cosine"


class SimilarUsersQuery(msgspec.Struct):
    user: User
    k: Count = 10
    metric: Nearness = "cosine"


class UserQuery(msgspec.Struct):
    user: User


class PairQuery(UserQuery):
    item: Item


class ItemsQuery(msgspec.Struct):
    item: Annotated[list[Text], Meta(max_length=MAX_BATCH, description="The items' ids.", examples=[["i9"]])]


class WriteQuery(msgspec.Struct):
    wait: Wait = False


class EraseQuery(UserQuery):
    wait: Wait = False


class ManyUsers(PageQuery, kw_only=True):
    """The same page of many users' lists."""

    users: Annotated[list[Id], Meta(max_length=MAX_BATCH, description="The users' ids.")]

    def __post_init__(self) -> None:
        if len(self.users) * (self.offset + self.k) > MAX_ENTRIES:
            raise ValueError(f"users × (offset + k) is above the limit of {MAX_ENTRIES:,}")


class Candidates(msgspec.Struct):
    """Items to put in one user's order."""

    user: Annotated[Id, Meta(description="The user's id.")]
    items: Annotated[list[Id], Meta(max_length=MAX_K, description="The items' ids.")]
    explain: Explain = False
    because: Because = CAUSES


def causes(asked: ExplainedQuery | Candidates, n_items: int) -> int | None:
    """How many history items each explanation names, or None where none is wanted."""
    if asked.explain and n_items * asked.because > MAX_ENTRIES:
        raise InputError(f"items × because is above the limit of {MAX_ENTRIES:,}")
    return asked.because if asked.explain else None


def read_query(request: Request, kind: type[Asked]) -> Asked:
    """A list is a repeated parameter. An empty value counts as none, and unknown names are ignored."""
    lists, values = _list_fields(kind), dict[str, str | list[str]]()
    try:
        for name, value in parse_qsl(request.scope["query_string"].decode(), errors="strict"):
            if name in lists:
                values.setdefault(name, []).append(value)  # type: ignore[union-attr]
            else:
                values[name] = value
        return msgspec.convert(values, kind, strict=False)
    except (msgspec.ValidationError, UnicodeDecodeError) as error:
        raise InputError(f"the query is not acceptable: {error}") from None


def decode_body(body: bytearray, kind: type[Asked]) -> Asked:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the body is not acceptable: {error}") from None


@cache
def _list_fields(kind: type) -> frozenset[str]:
    return frozenset(name for name, field in fields_of(kind).items() if field.get("type") == "array")


def fields_of(kind: type) -> dict[str, dict[str, object]]:
    """Each field's JSON Schema."""
    fields: dict[str, dict[str, object]] = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
    return fields
