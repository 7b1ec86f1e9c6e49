"""What a client can ask, apart from how it waits for the answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from recsys_stream.client.wire import Body, Call
from recsys_stream.errors import InputError
from recsys_stream.schema.arguments import Ids, ids_from, items_from
from recsys_stream.schema.event import SECOND, parse_time
from recsys_stream.schema.ignored import IgnoredFields
from recsys_stream.schema.objects import events_from, id_from, plain
from recsys_stream.storage.log.log import ITEMS, RATINGS
from recsys_stream.storage.log.records import event_records, item_records
from recsys_stream.storage.redis.keys import DEFAULT_NAMESPACE
from recsys_stream.storage.redis.reads import Page

if TYPE_CHECKING:
    from recsys_stream.settings import KafkaAccess
    from recsys_stream.storage.log.kafka import KafkaLog

Answer = TypeVar("Answer")
Entries = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Records = Sequence[tuple[str, bytes]]

_HTTP_SECONDS = 75.0
"""Longer than the API keeps a call with `wait` open."""


class Calls(ABC, Generic[Answer]):
    """Every call answers with the body of the HTTP call that it stands for, as a dict.

    Give any of `url`, `redis` and `kafka`. Lists are read from Redis and events go to Kafka where those are given.
    All else goes to `url`, as do a write with `wait` and a page that reaches past the stored list.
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
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {api_key}"} if api_key else {})
        http = {"base_url": url, "headers": headers, "timeout": _HTTP_SECONDS} if url else None
        self._url = url
        self._has_redis = bool(redis)
        self._log = _kafka_log(kafka, namespace) if kafka else None
        self._open(http, redis, namespace, api_key)

    def publish(self, events: Entries, *, wait: bool = False) -> Answer:
        """One event or many. Returns once they are durable or, with `wait`, once the lists reflect them."""
        given = [events] if isinstance(events, Mapping) else list(events)
        checked = events_from(given, None, stamp=False)
        ignored = IgnoredFields()
        for fields, event in zip(given, checked, strict=True):
            ignored.note_event(fields, event)
        return self._write(RATINGS, event_records(checked), "/v1/events", wait, ignored)

    def update_items(self, updates: Entries, *, wait: bool = False) -> Answer:
        """One catalogue update or many, such as `{"item": "i9", "hidden": True}`."""
        given = [updates] if isinstance(updates, Mapping) else list(updates)
        records = item_records(items_from(given))
        ignored = IgnoredFields()
        for fields in given:
            if isinstance(fields, Mapping):
                ignored.note_item(fields)
        return self._write(ITEMS, records, "/v1/items", wait, ignored)

    def erase(self, user: str | int, *, wait: bool = False) -> Answer:
        if self._url:
            return self._get("/v1/users", "DELETE", user=id_from(user, "user"), wait=wait)
        return self.publish({"type": "erase", "user": user}, wait=wait)

    def recommend(
        self, user: str | int, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()
    ) -> Answer:
        """Unseen items, best first. An unknown user gets the trending list."""
        return self._list(_page(id_from(user, "user"), k, offset, category, exclude), "/v1/recommendations")

    def trending(self, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()) -> Answer:
        return self._list(_page(None, k, offset, category, exclude), "/v1/trending")

    def explain(self, user: str | int, k: int = 10, **page: Any) -> Answer:
        """`recommend`, with each score split into `because` and `parts`."""
        return self._get("/v1/recommendations", explain=True, **_query(_page(id_from(user, "user"), k, **page)))

    def recommend_many(self, users: Ids, k: int = 10, **page: Any) -> Answer:
        body = _query(_page(None, k, **page)) | {"users": ids_from(users, "user")}
        return self._over_http(Call("POST", "/v1/recommendations", body=body))

    def recommend_guest(self, items: Ids, k: int = 10, **page: Any) -> Answer:
        return self._get("/v1/guest", item=ids_from(items, "item"), **_query(_page(None, k, **page)))

    def onboarding(self, k: int = 10, **page: Any) -> Answer:
        return self._get("/v1/onboarding", **_query(_page(None, k, **page)))

    def rank(self, user: str | int, items: Ids) -> Answer:
        body = {"user": id_from(user, "user"), "items": ids_from(items, "item")}
        return self._over_http(Call("POST", "/v1/rank", body=body))

    def similar_items(self, item: str | int, k: int = 10, metric: str = "cosine", **page: Any) -> Answer:
        return self._get("/v1/similar", item=id_from(item, "item"), metric=metric, **_query(_page(None, k, **page)))

    def similar_users(self, user: str | int, k: int = 10, metric: str = "cosine") -> Answer:
        return self._get("/v1/similar-users", user=id_from(user, "user"), k=k, metric=metric)

    def predict(self, user: str | int, item: str | int, timestamp: float | str | date | None = None) -> Answer:
        """The rating that the user would give the item at that time, by default now."""
        query = {"user": id_from(user, "user"), "item": id_from(item, "item")}
        if timestamp is not None:
            query["timestamp"] = datetime.fromtimestamp(parse_time(plain(timestamp)) / SECOND, UTC).isoformat()
        return self._get("/v1/predictions", **query)

    def history(self, user: str | int) -> Answer:
        return self._get("/v1/history", user=id_from(user, "user"))

    def items(self, items: Ids) -> Answer:
        return self._get("/v1/items", item=ids_from(items, "item"))

    def _list(self, page: Page, path: str) -> Answer:
        call = Call("GET", path, _query(page))
        return self._read(page, call if self._url else None) if self._has_redis else self._over_http(call)

    def _write(self, topic: str, records: Records, path: str, wait: bool, ignored: IgnoredFields) -> Answer:
        """The records no longer hold the ignored fields, so the client names them itself."""
        if self._log is not None and not wait:
            answer = self._append(self._log, topic, records)
        else:
            answer = self._over_http(Call("POST", path, {"wait": wait}, [msgspec.Raw(value) for _, value in records]))
        return self._extended(answer, {"ignored": ignored.names}) if ignored.names else answer

    def _get(self, path: str, method: str = "GET", **query: Any) -> Answer:
        return self._over_http(Call(method, path, query))

    def _over_http(self, call: Call) -> Answer:
        if not self._url:
            raise InputError(f"this needs the HTTP call {call.method} {call.path}: give the client the API's url")
        return self._send(call)

    @abstractmethod
    def _open(self, http: dict[str, Any] | None, redis: str | None, namespace: str, api_key: str | None) -> None: ...

    @abstractmethod
    def _send(self, call: Call) -> Answer: ...

    @abstractmethod
    def _read(self, page: Page, beyond: Call | None) -> Answer: ...

    @abstractmethod
    def _append(self, log: "KafkaLog", topic: str, records: Records) -> Answer: ...

    @abstractmethod
    def _extended(self, answer: Answer, fields: Body) -> Answer: ...


def _page(user: str | None, k: int, offset: int = 0, category: Ids = (), exclude: Ids = ()) -> Page:
    return Page(user, k, offset, ids_from(category, "category"), ids_from(exclude, "item"))


def _query(page: Page) -> dict[str, Any]:
    query = {
        "user": page.user,
        "k": page.k,
        "offset": page.offset,
        "category": page.categories,
        "exclude": page.exclude,
    }
    return {name: value for name, value in query.items() if value is not None}


def _kafka_log(kafka: "str | KafkaAccess", namespace: str) -> "KafkaLog":
    from recsys_stream.settings import KafkaAccess
    from recsys_stream.storage.log.kafka import KafkaLog

    return KafkaLog(KafkaAccess(kafka) if isinstance(kafka, str) else kafka, namespace)
