"""The calls of `Client` and `AsyncClient`, written once for both.

Each call checks its arguments and chooses a transport: HTTP, Redis or Kafka. The subclasses implement the transports,
blocking or with asyncio.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

import msgspec

from recsys_stream.client.wire import Body, Call
from recsys_stream.errors import InputError
from recsys_stream.schema.arguments import Ids, events_or_skipped, id_from, ids_from, items_from, plain, types_named_in
from recsys_stream.schema.event import MAX_SHOWN, SECOND, parse_time
from recsys_stream.schema.ignored import IgnoredFields
from recsys_stream.schema.kinds import BUILT_IN
from recsys_stream.schema.query import Page, Query, Seen, check_filter, check_max_per, check_seen
from recsys_stream.storage.log.log import ITEMS, RATINGS
from recsys_stream.storage.log.records import event_records, item_records
from recsys_stream.storage.redis.keys import DEFAULT_NAMESPACE

if TYPE_CHECKING:
    from recsys_stream.settings import KafkaAccess
    from recsys_stream.storage.log.kafka import KafkaLog

Answer = TypeVar("Answer")
"""What a call returns: a dict, or for the asyncio client a coroutine that gives one."""
Entries = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Records = Sequence[tuple[str, bytes]]
"""The key and the JSON value of each record for the log."""

_HTTP_SECONDS = 75.0
"""Longer than the API keeps a call with `wait` open."""


class Calls(ABC, Generic[Answer]):
    """Every call answers with the body of the HTTP call that it stands for, as a dict.

    Give any of `url`, `redis` and `kafka`. Lists are read from Redis and events go to Kafka where those are given.
    All else goes to `url`, as do a write with `wait`, a `filter`, and a page that reaches past the stored list.

    A call that takes `**page` accepts the keywords `offset`, `category`, `exclude`, `seen` and `filter`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        redis: str | None = None,
        kafka: "str | KafkaAccess | None" = None,
        api_key: str | None = None,
        namespace: str = DEFAULT_NAMESPACE,
    ) -> None:
        if not (url or redis or kafka):
            raise InputError("a client needs at least one of url, redis and kafka")
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        http = {"base_url": url, "headers": headers, "timeout": _HTTP_SECONDS} if url else None
        self._url = url
        self._has_redis = bool(redis)
        self._log = _kafka_log(kafka, namespace) if kafka else None
        self._open(http, redis, namespace, api_key)

    def publish(self, events: Entries, *, wait: bool = False) -> Answer:
        """Send one event or many. Returns once they are durable or, with `wait`, once the lists reflect them."""
        given = [events] if isinstance(events, Mapping) else list(events)
        # Only the system knows which types are declared, so it is left to refuse any that is not built in.
        types = types_named_in(given)
        checked = events_or_skipped(given, None, stamp=False, arrived=None, types=types)
        ignored = IgnoredFields()
        for fields, event in zip(given, checked, strict=True):
            if event:
                ignored.note_event(fields, event)
        records = event_records(list(filter(None, checked)), types)
        needs_check = types is not BUILT_IN and bool(self._url)
        answer = self._write(RATINGS, records, "/v1/events", wait, ignored, over_http=needs_check)
        return self._with_fields(answer, {"skipped": checked.count(None)}) if None in checked else answer

    def shown(self, user: str | int, reply: Mapping[str, Any], k: int | None = None, *, wait: bool = False) -> Answer:
        """Report that the user was shown the items of a list's reply, or the first `k` of them."""
        items = [entry["item"] for entry in reply["items"][:k]]
        impression = {"user": user, "type": "impression", "recommendation": reply["id"]}
        parts = [items[first : first + MAX_SHOWN] for first in range(0, len(items), MAX_SHOWN)]
        return self.publish([impression | {"items": part} for part in parts], wait=wait)

    def update_items(self, updates: Entries, *, wait: bool = False) -> Answer:
        """Send one catalogue update or many, such as `{"item": "i9", "hidden": True}`."""
        given = [updates] if isinstance(updates, Mapping) else list(updates)
        records = item_records(items_from(given))
        ignored = IgnoredFields()
        for fields in given:
            if isinstance(fields, Mapping):
                ignored.note_item(fields)
        return self._write(ITEMS, records, "/v1/items", wait, ignored)

    def delete_items(self, items: Ids, *, wait: bool = False) -> Answer:
        """Delete items. They are in no list, whatever events still come for them."""
        return self.update_items([{"item": item, "deleted": True} for item in ids_from(items, "item")], wait=wait)

    def erase(self, user: str | int, *, wait: bool = False) -> Answer:
        """Erase the user's history and lists."""
        if self._url:
            return self._over_http(Call("DELETE", "/v1/users", {"user": id_from(user, "user"), "wait": wait}))
        return self.publish({"type": "erase", "user": user}, wait=wait)

    def recommend(self, user: str | int, k: int = 10, **page: Unpack[Page]) -> Answer:
        """The user's items, best first. An unknown user gets the trending list."""
        return self._list("/v1/recommendations", id_from(user, "user"), Query.of(k, **page))

    def trending(self, k: int = 10, **page: Unpack[Page]) -> Answer:
        """What is popular now, overall or by category."""
        return self._list("/v1/trending", None, Query.of(k, **page))

    def explain(self, user: str | int, k: int = 10, **page: Unpack[Page]) -> Answer:
        """`recommend`, with each score split into `because` and `parts`."""
        parameters = Query.of(k, **page).url_parameters()
        return self._get("/v1/recommendations", user=id_from(user, "user"), explain=True, **parameters)

    def recommend_many(self, users: Ids, k: int = 10, **page: Unpack[Page]) -> Answer:
        """The same page of many users' lists, in one call."""
        body = msgspec.structs.asdict(Query.of(k, **page)) | {"users": ids_from(users, "user")}
        return self._over_http(Call("POST", "/v1/recommendations", body=body))

    def recommend_guest(self, items: Ids, k: int = 10, **page: Unpack[Page]) -> Answer:
        """The list for someone who has just chosen these items. Nothing is stored."""
        return self._get("/v1/guest", item=ids_from(items, "item"), **Query.of(k, **page).url_parameters())

    def together(self, items: Ids, k: int = 10, **page: Unpack[Page]) -> Answer:
        """What is bought in one order with these items. Where no order tells, it is the guest list for them."""
        return self._get("/v1/together", item=ids_from(items, "item"), **Query.of(k, **page).url_parameters())

    def onboarding(self, k: int = 10, **page: Unpack[Page]) -> Answer:
        """Well-known, varied items that tell the most about a new user."""
        return self._get("/v1/onboarding", **Query.of(k, **page).url_parameters())

    def rank(
        self,
        user: str | int,
        items: Ids,
        *,
        seen: Seen | None = None,
        filter: str | None = None,
        max_per: Mapping[str, int] | None = None,
        slot: str | None = None,
    ) -> Answer:
        """Your own candidates in the user's order. Seen items stay by default, hidden go, unknown come last."""
        body = {
            "user": id_from(user, "user"),
            "items": ids_from(items, "item"),
            "seen": check_seen(seen),
            "filter": check_filter(filter),
            "max_per": check_max_per(max_per),
            "slot": slot,
        }
        return self._over_http(Call("POST", "/v1/rank", body=body))

    def similar_items(self, item: str | int, k: int = 10, metric: str = "weighted", **page: Unpack[Page]) -> Answer:
        """The items nearest to one, by the cosine "weighted" by evidence, plain "cosine" or squared "distance"."""
        parameters = Query.of(k, **page).url_parameters()
        return self._get("/v1/similar", item=id_from(item, "item"), metric=metric, **parameters)

    def similar_users(self, user: str | int, k: int = 10, metric: str = "cosine") -> Answer:
        """The users nearest to one, by "cosine" or by squared "distance"."""
        return self._get("/v1/similar-users", user=id_from(user, "user"), k=k, metric=metric)

    def predict(self, user: str | int, item: str | int, timestamp: float | str | date | None = None) -> Answer:
        """The rating that the user would give the item at that time, by default now."""
        parameters = {"user": id_from(user, "user"), "item": id_from(item, "item")}
        if timestamp is not None:
            seconds = parse_time(plain(timestamp)) / SECOND
            parameters["timestamp"] = datetime.fromtimestamp(seconds, UTC).isoformat()
        return self._get("/v1/predictions", **parameters)

    def history(self, user: str | int, k: int | None = None, offset: int = 0) -> Answer:
        """The user's history, one entry an item and oldest first, and any attributes. With `k`, only the newest."""
        return self._get("/v1/history", user=id_from(user, "user"), k=k, offset=offset)

    def items(self, items: Ids) -> Answer:
        """What the catalogue says of these items."""
        return self._get("/v1/items", item=ids_from(items, "item"))

    def outcomes(self) -> Answer:
        """What was shown, clicked and bought, by slot and variant and by day."""
        return self._get("/v1/outcomes")

    def experiments(self, measure: str = "take_up") -> Answer:
        """The running experiment, judged on "take_up", "click_rate", "conversion" or "revenue_per_user"."""
        return self._get("/v1/experiments", measure=measure)

    def slots(self) -> Answer:
        """The slots and their rules."""
        return self._get("/v1/slots")

    def search(self, words: str, k: int = 10) -> Answer:
        """The items whose title, id or categories have all these words, the most popular first."""
        return self._get("/v1/search", q=words, k=k)

    def popularity(self, item: str | int) -> Answer:
        """How many users have chosen an item, and its place among all items."""
        return self._get("/v1/popularity", item=id_from(item, "item"))

    def event_types(self) -> Answer:
        """The types of feedback that the system accepts, the commonest first."""
        return self._get("/v1/event-types")

    def what_if(
        self, user: str | int, events: Entries, k: int = 10, *, explain: bool = False, **page: Unpack[Page]
    ) -> Answer:
        """The user's list after events such as `{"item": "i9", "type": "cart"}`. Nothing is stored."""
        given = [events] if isinstance(events, Mapping) else list(events)
        tried = [{name: plain(value) for name, value in event.items()} for event in given]
        asked = {"user": id_from(user, "user"), "events": tried, "explain": explain}
        return self._over_http(Call("POST", "/v1/what-if", body=msgspec.structs.asdict(Query.of(k, **page)) | asked))

    def preview(self, user: str | int, k: int = 10, *, explain: bool = False, **page: Unpack[Page]) -> Answer:
        """The user's list, with the same page before any rule and after each one."""
        parameters = Query.of(k, **page).url_parameters()
        return self._get("/v1/preview", user=id_from(user, "user"), explain=explain, **parameters)

    def dead_letters(self, k: int = 20, *, before: str | None = None, source: str | None = None) -> Answer:
        """The records that could not be applied, newest first. `before` takes the `next` of the page before."""
        return self._get("/v1/dead-letters", k=k, before=before, source=source)

    def _list(self, path: str, user: str | None, query: Query) -> Answer:
        """Read a stored list from Redis if the client has one and a stored list can answer, and else over HTTP."""
        parameters = query.url_parameters()
        if user is not None:
            parameters["user"] = user
        call = Call("GET", path, parameters)
        # The read function applies only a part of a named slot, and says so. That is for a client without a url.
        decisive = query if self._url else msgspec.structs.replace(query, slot=None)
        if self._has_redis and decisive.suits_read_function:
            return self._read(user, query, fallback=call if self._url else None)
        return self._over_http(call)

    def _write(
        self, topic: str, records: Records, path: str, wait: bool, ignored: IgnoredFields, *, over_http: bool = False
    ) -> Answer:
        """Send records to Kafka if the client has it and need not wait, and else over HTTP.

        The records no longer hold the ignored fields, so the client names them in the answer itself.
        """
        if self._log is not None and not (wait or over_http):
            answer = self._append(self._log, topic, records)
        else:
            body = [msgspec.Raw(value) for _, value in records]
            answer = self._over_http(Call("POST", path, {"wait": wait}, body))
        return self._with_fields(answer, {"ignored": ignored.names}) if ignored.names else answer

    def _get(self, path: str, **parameters: Any) -> Answer:
        return self._over_http(Call("GET", path, parameters))

    def _over_http(self, call: Call) -> Answer:
        if not self._url:
            raise InputError(f"this needs the HTTP call {call.method} {call.path}: give the client the API's url")
        return self._send(call)

    @abstractmethod
    def _open(self, http: dict[str, Any] | None, redis: str | None, namespace: str, api_key: str | None) -> None:
        """Set up the transports. `http` holds the arguments for httpx's client."""

    @abstractmethod
    def _send(self, call: Call) -> Answer:
        """Make an HTTP request."""

    @abstractmethod
    def _read(self, user: str | None, query: Query, fallback: Call | None) -> Answer:
        """Read a page from Redis. If the stored list runs out, send `fallback` where there is one."""

    @abstractmethod
    def _append(self, log: "KafkaLog", topic: str, records: Records) -> Answer:
        """Append records to a Kafka topic."""

    @abstractmethod
    def _with_fields(self, answer: Answer, fields: Body) -> Answer:
        """Add fields to an answer."""


def _kafka_log(kafka: "str | KafkaAccess", namespace: str) -> "KafkaLog":
    from recsys_stream.settings import KafkaAccess
    from recsys_stream.storage.log.kafka import KafkaLog

    return KafkaLog(KafkaAccess(kafka) if isinstance(kafka, str) else kafka, namespace)
