"""`Query`: which page of a list a caller wants, and which items may be on it.

Every interface builds this one type and passes it on unchanged: `Recommender`, the client, HTTP, the command line and
export. Two places act on it: `ranking/queries.py` for lists that are ranked now, and `storage/redis/reads.py` for
stored ones.

A field is declared here once. Its annotation gives the HTTP API the parameter's name, limits and documentation, and the
client sends every field by that name. The client imports this module, so it must not load NumPy.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict, get_args

import msgspec
from msgspec import Meta

from recsys_stream.errors import InputError
from recsys_stream.schema.arguments import Ids, ids_from, plain
from recsys_stream.schema.event import Id
from recsys_stream.schema.filters import parse_filter
from recsys_stream.schema.limits import MAX_ATTRIBUTE_NAME_LENGTH, MAX_CAPS, MAX_ID_LENGTH, MAX_K, MAX_OFFSET

Text = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
"""An id or a category's name."""

Count = Annotated[int, Meta(ge=1, le=MAX_K, description="How many.")]
"""The length of a page."""

Seen = Literal["auto", "exclude", "allow", "only"]
"""Which of the items that the user has touched may be listed. `ranking/seen.py` has the rules."""

SEEN_HELP = (
    "Items that the user has touched: auto lists them as far as users come back in a later visit, exclude never, "
    "allow also within this visit, and only lists nothing else. The default is auto, and for a guest exclude."
)

FILTER_HELP = (
    'Only items that meet a condition, such as: price < 20 and "DE" in regions. '
    "It may name their attributes, categories, item, and user.NAME for an attribute of the user's profile."
)

DEFAULT_SLOT = "default"
"""The slot of a read that names none, and of the stored lists."""

SLOT_NAME = r"\A[A-Za-z0-9_.-]{1,64}\Z"
SLOT_HELP = "The slot whose rules apply, from the settings file. Unset, it is the slot `default`."
SlotName = Annotated[str | None, Meta(description=SLOT_HELP)]

MAX_PER_HELP = "At most so many items with one value of an attribute in the whole list, such as brand:2."
MaxPer = Annotated[
    dict[Annotated[str, Meta(min_length=1, max_length=MAX_ATTRIBUTE_NAME_LENGTH)], Annotated[int, Meta(ge=1)]],
    Meta(max_length=MAX_CAPS, description=MAX_PER_HELP),
]
"""A limit for each of some attributes. In a URL and on the command line, each is written as NAME:LIMIT."""

# JSON may give an item's id as a number. `Query.__post_init__` turns it into text, so all other code sees text.
if TYPE_CHECKING:
    ItemId = str
else:
    ItemId = Id


class Page(TypedDict, total=False):
    """The keywords of every Python call that returns a list. They are the arguments of `Query.of`."""

    offset: int
    category: Ids
    exclude: Ids
    seen: Seen | None
    filter: str | None
    max_per: Mapping[str, int] | None
    slot: str | None


class Query(msgspec.Struct):
    """A page (`k`, `offset`) of the items that pass `category`, `exclude` and `filter`. It does not say whose list.

    msgspec enforces the annotated limits when it decodes a request. A query made from Python arguments goes through
    `of` and `checked` instead, and has no upper limits. Code that receives a query does not check or change it.
    """

    k: Count = 10
    offset: Annotated[int, Meta(ge=0, le=MAX_OFFSET, description="How many to skip.")] = 0
    category: Annotated[list[Text], Meta(max_length=MAX_K, description="Only items in any of these.")] = []
    exclude: Annotated[list[ItemId], Meta(max_length=MAX_K, description="Items to leave out.")] = []
    seen: Annotated[Seen | None, Meta(description=SEEN_HELP)] = None
    filter: Annotated[str | None, Meta(description=FILTER_HELP)] = None
    max_per: MaxPer = {}
    slot: SlotName = None

    def __post_init__(self) -> None:
        if self.exclude:
            self.exclude = [str(item) for item in self.exclude]
        self.filter = self.filter or None
        self.slot = self.slot or None

    @classmethod
    def of(
        cls,
        k: int,
        offset: int = 0,
        category: Ids = (),
        exclude: Ids = (),
        seen: Seen | None = None,
        filter: str | None = None,
        max_per: Mapping[str, int] | None = None,
        slot: str | None = None,
    ) -> Self:
        """Build a query from the keywords of a Python call, where a list of ids may also be a single id."""
        return cls(
            k=k,
            offset=offset,
            category=ids_from(category, "category"),
            exclude=ids_from(exclude, "item"),
            seen=check_seen(seen),
            filter=check_filter(filter),
            max_per=check_max_per(max_per),
            slot=_check_slot_name(slot),
        )

    def checked(self) -> Self:
        """Refuse a bad `k` or `offset`, and return this query with both as plain integers.

        The client skips this step, because the server that it asks checks them against its own limits.
        """
        self.k = whole_number(self.k, "k", at_least=1)
        self.offset = whole_number(self.offset, "offset", at_least=0)
        return self

    def url_parameters(self) -> dict[str, Any]:
        """The query as the parameters of an HTTP call, which have its fields' names."""
        caps = [f"{name}:{limit}" for name, limit in self.max_per.items()]
        return msgspec.structs.asdict(self) | {"max_per": caps}

    @property
    def end(self) -> int:
        """How many items of the filtered list are needed to fill the page."""
        return self.offset + self.k

    @property
    def has_filter(self) -> bool:
        """Whether the query can leave out an item that is not hidden."""
        return bool(self.category or self.exclude or self.filter)

    @property
    def is_stored(self) -> bool:
        """Whether a stored list that follows the default slot can answer the query. If not, the model ranks for it."""
        return self.seen in (None, "auto") and self.slot in (None, DEFAULT_SLOT) and not self.max_per

    @property
    def suits_read_function(self) -> bool:
        """Whether the read function inside Redis can answer the query. It evaluates no filter."""
        return self.filter is None and self.is_stored


def check_filter(text: str | None) -> str | None:
    """Return the argument `filter` of a call, if it is well formed. An empty one counts as none."""
    if not isinstance(text, str | None):
        raise InputError(f'filter is a {type(text).__name__}; it must be a text such as "price < 20"')
    return parse_filter(text).text if text else None


def check_max_per(limits: Mapping[str, int] | None) -> dict[str, int]:
    """Return the argument `max_per` of a call, if it is unset or gives a limit for each of a few attributes."""
    if limits is None:
        return {}
    try:
        plain_limits = {name: plain(limit) for name, limit in limits.items()} if isinstance(limits, Mapping) else limits
        checked: dict[str, int] = msgspec.convert(plain_limits, MaxPer)
    except msgspec.ValidationError as error:
        raise InputError(f'max_per must give attributes a limit of 1 or more, as in {{"brand": 2}}: {error}') from None
    return checked


def parse_max_per(texts: Iterable[str]) -> dict[str, int]:
    """The limits in texts such as `brand:2`. Of two for one attribute, the lower holds."""
    limits: dict[str, int] = {}
    for text in texts:
        name, _, digits = text.rpartition(":")
        if not (name and digits.isascii() and digits.isdigit() and len(digits) < 10 and int(digits)):
            raise InputError(f"max_per is {text!r:.80}; it needs an attribute and a limit of 1 or more, as in brand:2")
        limits[name] = min(int(digits), limits.get(name, int(digits)))
    return check_max_per(limits)


def _check_slot_name(name: str | None) -> str | None:
    if not isinstance(name, str | None):
        raise InputError(f"slot is a {type(name).__name__}; it must be the name of a slot")
    return name


def check_seen(seen: Seen | None) -> Seen | None:
    """Return the argument `seen` of a Python call, if it is unset or one of the four values."""
    if seen is not None and seen not in get_args(Seen):
        raise InputError(f"seen is {seen!r}; it must be one of {', '.join(get_args(Seen))}")
    return seen


def whole_number(value: int, name: str, *, at_least: int) -> int:
    """Return the argument called `name` as an `int`. A NumPy integer is accepted; a float or a bool is not."""
    if type(plain(value)) is not int or value < at_least:
        raise InputError(f"{name} is {value!r}; it must be a whole number of at least {at_least}")
    return int(value)
