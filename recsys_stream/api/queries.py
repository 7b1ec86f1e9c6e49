"""What callers may ask, in a query or a body. These definitions both check requests and document them."""

from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Request
from msgspec import Meta

from recsys_stream.api.bodies import is_array, is_longer_than
from recsys_stream.errors import InputError
from recsys_stream.ranking.explanation import CAUSES
from recsys_stream.ranking.nearest import Metric
from recsys_stream.ranking.queries import Query
from recsys_stream.schema.event import Id
from recsys_stream.schema.limits import MAX_BATCH, MAX_HISTORY, MAX_ID_LENGTH, MAX_K, MAX_OFFSET
from recsys_stream.storage.redis.reads import Page

MAX_ENTRIES = 1_000_000
"""Items, or history items in explanations, in one reply."""

# Rough ratios of CPU time to that of one listed item. They only decide which reads count as cheap.
_CATEGORY_COST = 50
_EXPLANATION_COST = 10
_USER_COST = 10

# The most characters of a request that a refusal repeats.
_LONGEST_QUOTE = 200

Asked = TypeVar("Asked", bound=msgspec.Struct)
Text = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
User = Annotated[Text, Meta(description="The user's id.", examples=["u1"])]
Item = Annotated[Text, Meta(description="The item's id.", examples=["i9"])]
Count = Annotated[int, Meta(ge=1, le=MAX_K, description="How many.")]
Explain = Annotated[bool, Meta(description="Split each score into `because` and `parts`.")]
Because = Annotated[int, Meta(ge=0, le=MAX_HISTORY, description="The most history items that one explanation names.")]
Nearness = Annotated[Metric, Meta(description="The score: the cosine, or the squared distance.")]
Wait = Annotated[bool, Meta(description="Answer 200 once the lists reflect this, instead of 202 once it is durable.")]


class _NoQuery(msgspec.Struct):
    pass


class PageQuery(msgspec.Struct, kw_only=True):
    k: Count = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET, description="How many to skip.")] = 0
    category: Annotated[list[Text], Meta(max_length=MAX_K, description="Only items in any of these.")] = []
    exclude: Annotated[list[Id], Meta(max_length=MAX_K, description="Items to leave out.")] = []

    def wanted(self) -> Query:
        return Query(self.k, self.offset, self.category, [str(item) for item in self.exclude])

    def page(self, user: str | None) -> Page:
        return Page(user, *self.wanted())

    def cost(self) -> int:
        """The work that this page takes, counted in listed items."""
        return self.offset + self.k + len(self.exclude) + _CATEGORY_COST * len(self.category)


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


class PredictionQuery(UserQuery):
    item: Item
    timestamp: Annotated[
        str | None, Meta(description="When: epoch seconds, epoch milliseconds or ISO 8601. The default is now.")
    ] = None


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

    def cost(self) -> int:
        return super().cost() + len(self.users) * (_USER_COST + self.offset + self.k)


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


def explanation_cost(n_items: int, causes: int | None) -> int:
    return 0 if causes is None else n_items * (_EXPLANATION_COST + causes)


def read_query(request: Request, kind: type[Asked]) -> Asked:
    """A list is a repeated parameter, and an empty value counts as none. A name that `kind` lacks is refused."""
    lists = _list_fields(kind)
    values: dict[str, str | list[str]] = {}
    try:
        for name, value in parse_qsl(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict"):
            if name not in kind.__struct_fields__:
                raise InputError(f"the query is not acceptable: {_no_such_parameter(name, kind)}")
            if not value:
                continue
            if name in lists:
                values.setdefault(name, []).append(value)  # type: ignore[union-attr]
            elif values.setdefault(name, value) != value:
                raise InputError(f"the query is not acceptable: `{name}` takes one value, and was given several")
        return msgspec.convert(values, kind, strict=False)
    except (msgspec.ValidationError, UnicodeDecodeError) as error:
        raise InputError(f"the query is not acceptable: {error}") from None


async def refuse_parameters(request: Request) -> None:
    """For a route whose query takes none."""
    read_query(request, _NoQuery)


def decode_body(body: bytearray, kind: type[Asked]) -> Asked:
    """A field that `kind` lacks is refused, and so is a long array before it is decoded."""
    try:
        outline = _outline_decoder(kind).decode(body)
        for name, limit in _list_fields(kind).items():
            array = getattr(outline, name)
            if array is not None and is_array(array) and is_longer_than(limit, array):
                raise InputError(f"the body is not acceptable: `{name}` has more than the limit of {limit:,} entries")
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the body is not acceptable: {str(error)[:_LONGEST_QUOTE]}") from None


def _no_such_parameter(name: str, kind: type[msgspec.Struct]) -> str:
    known = ", ".join(kind.__struct_fields__) or "none"
    return f"this call has no parameter `{name[:_LONGEST_QUOTE]}`; it takes {known}"


@cache
def _outline_decoder(kind: type[msgspec.Struct]) -> msgspec.json.Decoder[Any]:
    """Decodes the names of an object's fields, and leaves their values as JSON."""
    fields = [(name, msgspec.Raw, None) for name in kind.__struct_fields__]
    return msgspec.json.Decoder(msgspec.defstruct(kind.__name__, fields, forbid_unknown_fields=True))


@cache
def _list_fields(kind: type) -> dict[str, int]:
    """The fields that are arrays, each with its greatest length."""
    return {name: field["maxItems"] for name, field in fields_of(kind).items() if field.get("type") == "array"}


def fields_of(kind: type) -> dict[str, dict[str, Any]]:
    """Each field's JSON Schema."""
    fields: dict[str, dict[str, Any]] = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
    return fields
