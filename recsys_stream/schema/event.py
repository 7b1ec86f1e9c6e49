"""The one definition of an event, for Kafka, HTTP and Python alike.

A `Message` is an event as an app sends it. `check_event` turns it into an `Event`, or raises `InputError` with the
reason. All other code sees only checked events.
"""

import time
from datetime import UTC, datetime
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from recsys_stream.errors import InputError
from recsys_stream.schema.attributes import Attributes, check_attributes
from recsys_stream.schema.limits import MAX_EVENT_BYTES, MAX_FUTURE_SECONDS, MAX_ID_LENGTH, MAX_RATING
from recsys_stream.schema.scale import Scale

SECOND = 1_000_000
"""Inside the product a time is a whole number of microseconds since 1970, in UTC."""

UNTIMED = -1
"""The time of an event that has no timestamp, until the log's clock dates it."""

MILLISECONDS_FROM = 1e11
"""An epoch number this large counts milliseconds: as seconds it would be the year 5138."""

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int


class Kind(IntEnum):
    """An event's `type`.

    The numbers are stored in histories, so they never change. Their order matters too: those below RETRACT are
    feedback on an item, and those from ERASE on have no item.
    """

    RATING = 0
    INTERACTION = 1
    VIEW = 2
    CLICK = 3
    LIKE = 4
    PURCHASE = 5
    DISLIKE = 6
    RETRACT = 7
    ERASE = 8
    PROFILE = 9


KINDS = {kind.name.lower(): int(kind) for kind in Kind}
"""Each type's number, by the name that apps send."""

# Plain integers, which are faster to look up than an enum's members.
_RATING = int(Kind.RATING)
_INTERACTION = int(Kind.INTERACTION)
_ERASE = int(Kind.ERASE)
_PROFILE = int(Kind.PROFILE)


class Message(msgspec.Struct, omit_defaults=True, gc=False):
    """Something that a user did, as apps send it. Unknown fields are ignored."""

    user: Annotated[Id, Meta(description="The user's id. An integer means its digits.")]
    item: Annotated[Id | None, Meta(description="The item's id. Erase and profile events have none.")] = None
    rating: Annotated[float | None, Meta(description="A number within the rating scale.")] = None
    timestamp: Annotated[
        float | str | None,
        Meta(description="Epoch seconds, epoch milliseconds or ISO 8601. The default is the time of arrival."),
    ] = None
    type: Annotated[
        str | None,
        Meta(
            description="The default is rating where there is a rating, else interaction.",
            extra_json_schema={"enum": [*KINDS, None]},
        ),
    ] = None
    attributes: Annotated[
        Any,
        Meta(
            description="Of a profile event: all that is known of the user. It replaces their earlier attributes.",
            extra_json_schema=msgspec.json.schema(Attributes | None),
        ),
    ] = None


class Event(NamedTuple):
    """A checked event. `rating` is 0 unless `kind` is RATING, and `item` is empty for ERASE and PROFILE."""

    user: str
    item: str
    kind: int
    rating: float
    time: int
    attributes: str = ""
    """For a PROFILE, the user's attributes as JSON."""

    def message(self) -> Message:
        """Return the event in the form in which it is sent to the log."""
        kind = Kind(self.kind)
        is_rating = kind is Kind.RATING
        return Message(
            user=self.user,
            item=self.item or None,
            rating=self.rating if is_rating else None,
            timestamp=None if self.time == UNTIMED else self.time / SECOND,
            type=None if is_rating else kind.name.lower(),
            attributes=msgspec.json.decode(self.attributes) if self.attributes else None,
        )


_DECODER = msgspec.json.Decoder(Message)
Decoded = TypeVar("Decoded")


def now() -> int:
    """Return this machine's time, in microseconds since 1970."""
    return time.time_ns() // 1000


def erasure(user: str) -> Event:
    """Return the event that erases all of a user's events that the log has taken before it."""
    return Event(check_id(user, "user"), "", _ERASE, 0.0, UNTIMED)


def decode_event(record: bytes | msgspec.Raw, arrived: int, scale: Scale | None, stamp: bool = True) -> Event:
    """Return the checked event in one JSON record. The other arguments are as for `check_event`."""
    return check_event(decode_record(record, _DECODER), arrived, scale, stamp)


def decode_record(record: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[Decoded]) -> Decoded:
    """Decode one JSON record of limited size. Whatever is wrong with it is raised as an `InputError`."""
    if not record:
        raise InputError("the record is empty")
    if len(record) > MAX_EVENT_BYTES:
        raise InputError(f"the record has {len(record):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
    try:
        return decoder.decode(record)
    except msgspec.DecodeError as error:
        raise InputError(str(error)) from None
    except UnicodeDecodeError:
        raise InputError("the record is not UTF-8") from None
    except RecursionError:
        raise InputError("the record is nested too deeply") from None


def check_event(message: Message, arrived: int, scale: Scale | None, stamp: bool = True) -> Event:
    """Return the checked event, or raise `InputError`. `arrived` is when it arrived, in microseconds.

    A rating must lie within `scale`, if there is one. An event with no timestamp is dated `arrived`, or is left
    UNTIMED if `stamp` is false.
    """
    kind = _kind(message)
    if message.item is None and kind < _ERASE:
        raise InputError("the event has no item")
    item = "" if message.item is None or kind >= _ERASE else check_id(message.item, "item")
    rating = check_rating(message.rating, scale) if kind == _RATING else 0.0
    if message.timestamp is None:
        moment = arrived if stamp else UNTIMED
    elif kind == _ERASE:
        # A wrong clock is no reason to refuse an erasure. One that is dated ahead takes effect as of its arrival.
        moment = parse_time(message.timestamp)
    else:
        moment = check_time(message.timestamp, arrived)
    attributes = check_attributes(message.attributes) if kind == _PROFILE else ""
    return Event(check_id(message.user, "user"), item, kind, rating, moment, attributes)


def check_id(value: object, name: str) -> str:
    """Return an id as text, if its length is allowed. `name` says whose it is, for the message."""
    text = str(value)
    if not 0 < len(text) <= MAX_ID_LENGTH:
        raise InputError(f"the {name} id has {len(text):,} characters; it needs 1 to {MAX_ID_LENGTH:,}")
    return text


def check_rating(rating: float | None, scale: Scale | None) -> float:
    """Return the rating, if there is one and it lies within the scale and MAX_RATING."""
    if rating is None:
        raise InputError("an event of type rating needs a rating")
    if scale is not None and not scale.low <= rating <= scale.high:
        raise InputError(f"rating {rating:g} is outside the scale {scale}")
    if not abs(rating) <= MAX_RATING:
        raise InputError(f"rating {rating:g} is not a number within ±{MAX_RATING:g}")
    return rating


def check_time(timestamp: float | str, arrived: int) -> int:
    """Return an event's time in microseconds, if it is no more than a day past its arrival."""
    moment = parse_time(timestamp)
    if moment > arrived + MAX_FUTURE_SECONDS * SECOND:
        raise InputError(f"timestamp {timestamp!r} is more than {MAX_FUTURE_SECONDS // 3600} hours in the future")
    return moment


def parse_time(timestamp: float | str) -> int:
    """Convert epoch seconds, epoch milliseconds or ISO 8601 to microseconds. A time with no zone is UTC."""
    if isinstance(timestamp, str):
        seconds = _seconds_in_text(timestamp)
    else:
        seconds = timestamp / 1000 if timestamp >= MILLISECONDS_FROM else timestamp
    if not 0 <= seconds < MILLISECONDS_FROM:
        raise InputError(f"timestamp {timestamp!r} is not a time since 1970 in seconds, milliseconds or ISO 8601")
    return round(seconds * SECOND)


def _seconds_in_text(text: str) -> float:
    try:
        # Eight digits are an ISO date, as in 20260309.
        if len(text) > 8 and text.replace(".", "", 1).isdigit():
            return parse_time(float(text)) / SECOND
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"timestamp {text[:40]!r} is not epoch seconds, epoch milliseconds or ISO 8601") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _kind(message: Message) -> int:
    """Return the number of the message's type, or of its default type."""
    if message.type is None:
        return _INTERACTION if message.rating is None else _RATING
    kind = KINDS.get(message.type)
    if kind is None:
        raise InputError(f"type {message.type[:40]!r} is not one of {', '.join(KINDS)}")
    if _RATING < kind < Kind.RETRACT and message.rating is not None:
        raise InputError(f"an event of type {message.type} cannot carry a rating: send the rating as its own event")
    return kind
