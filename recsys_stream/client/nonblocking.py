"""`AsyncClient`: the transports of `calls.py`, for programs that use asyncio."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Self

from recsys_stream.client.calls import Calls, Records
from recsys_stream.client.wire import Body, Call, answer_in, decode, http_errors
from recsys_stream.schema.query import Query
from recsys_stream.storage.redis.reads import call_read_function_async, ran_out

if TYPE_CHECKING:
    from recsys_stream.storage.log.kafka import KafkaLog


class AsyncClient(Calls[Coroutine[Any, Any, Body]]):
    """`Client`, with calls that are awaited. Use it in one event loop."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close all connections. Leaving an `async with` block does this."""
        if self._log is not None:
            await self._log.close()
        if self._has_redis:
            for store in self._logins.stores:
                await store.aclose()
        if self._url:
            await self._http.aclose()

    def _open(self, http: dict[str, Any] | None, redis: str | None, namespace: str, api_key: str | None) -> None:
        if redis:
            from recsys_stream.client.redis_logins import RedisLogins
            from recsys_stream.storage.redis.connection import Store

            self._logins = RedisLogins(Store.connect_async, redis, namespace, api_key)
        if http:
            import httpx

            self._http = httpx.AsyncClient(**http)

    async def _send(self, call: Call) -> Body:
        with http_errors():
            return answer_in(await self._http.request(**call.arguments()))

    async def _read(self, user: str | None, query: Query, fallback: Call | None) -> Body:
        body = await self._call_function(user, query)
        if fallback is not None and ran_out(body):
            return await self._send(fallback)
        return decode(body)

    async def _call_function(self, user: str | None, query: Query) -> bytes:
        """Call the read function in Redis, with the first login that it accepts."""
        for store in self._logins.stores:
            with self._logins.trying(store):
                return await call_read_function_async(store, user, query)
        raise self._logins.all_refused()

    async def _append(self, log: "KafkaLog", topic: str, records: Records) -> Body:
        await log.append(topic, records)
        return {"accepted": len(records)}

    async def _with_fields(self, answer: Coroutine[Any, Any, Body], fields: Body) -> Body:
        return await answer | fields
