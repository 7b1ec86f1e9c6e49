"""`Client`: the transports of `calls.py`, for programs that do not use asyncio."""

import threading
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Self

from recsys_stream.client.calls import Calls, Records
from recsys_stream.client.wire import Body, Call, answer_in, decode, http_errors
from recsys_stream.schema.query import Query
from recsys_stream.storage.redis.reads import call_read_function, ran_out

if TYPE_CHECKING:
    from recsys_stream.storage.log.kafka import KafkaLog


class Client(Calls[Body]):
    """A client whose calls block. `Calls` has its arguments and its calls.

    Threads may share it. With `kafka`, make it after any fork.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all connections. Leaving a `with` block does this."""
        if self._log is not None:
            log = self._log
            self._log = None
            self._background.run(log.close())
            self._background.stop()
        if self._has_redis:
            for store in self._logins.stores:
                store.close()
        if self._url:
            self._http.close()

    def _open(self, http: dict[str, Any] | None, redis: str | None, namespace: str, api_key: str | None) -> None:
        if redis:
            from recsys_stream.client.redis_logins import RedisLogins
            from recsys_stream.storage.redis.connection import Store

            self._logins = RedisLogins(Store.connect, redis, namespace, api_key)
        if http:
            import httpx

            self._http = httpx.Client(**http)
        if self._log is not None:
            self._background = _BackgroundLoop()

    def _send(self, call: Call) -> Body:
        with http_errors():
            return answer_in(self._http.request(**call.arguments()))

    def _read(self, user: str | None, query: Query, fallback: Call | None) -> Body:
        body = self._call_function(user, query)
        if fallback is not None and ran_out(body):
            return self._send(fallback)
        return decode(body)

    def _call_function(self, user: str | None, query: Query) -> bytes:
        """Call the read function in Redis, with the first login that it accepts."""
        for store in self._logins.stores:
            with self._logins.trying(store):
                return call_read_function(store, user, query)
        raise self._logins.all_refused()

    def _append(self, log: "KafkaLog", topic: str, records: Records) -> Body:
        self._background.run(log.append(topic, records))
        return {"accepted": len(records)}

    def _with_fields(self, answer: Body, fields: Body) -> Body:
        return answer | fields


class _BackgroundLoop:
    """An event loop for Kafka's client. Its thread does not keep a program alive that never closes the client."""

    def __init__(self) -> None:
        import asyncio

        self._loop = asyncio.new_event_loop()
        self._submit = asyncio.run_coroutine_threadsafe
        self._thread = threading.Thread(target=self._loop.run_forever, name="recsys-kafka", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, object]) -> None:
        self._submit(work, self._loop).result()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
