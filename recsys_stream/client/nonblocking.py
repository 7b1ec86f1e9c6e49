"""The client for asyncio."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Self

from recsys_stream.client.calls import Calls, Records
from recsys_stream.client.wire import Body, Call, answer_in, decode, http_errors, redis_failure
from recsys_stream.store.reads import Page, ran_out

if TYPE_CHECKING:
    from recsys_stream.broker.kafka import KafkaLog


class AsyncClient(Calls[Coroutine[Any, Any, Body]]):
    """`Client`, with calls that are awaited. Use it in one event loop."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._log is not None:
            await self._log.close()
        if self._has_redis:
            await self._store.redis.aclose()
        if self._url:
            await self._http.aclose()

    def _open(self, http: dict[str, Any] | None, redis: str | None, namespace: str) -> None:
        if redis:
            from recsys_stream.store.connection import READ_TIMEOUT, Store

            self._store = Store.connect_async(redis, namespace, READ_TIMEOUT)
        if http:
            import httpx

            self._http = httpx.AsyncClient(**http)

    async def _send(self, call: Call) -> Body:
        with http_errors():
            return answer_in(await self._http.request(**call.arguments()))

    async def _read(self, page: Page, beyond: Call | None) -> Body:
        try:
            body = await self._store.redis.execute_command(*page.command(self._store.keys))
        except Exception as error:
            raise redis_failure(error, self._store.keys.namespace) from None
        return await self._send(beyond) if beyond and ran_out(body) else decode(body)

    async def _append(self, log: "KafkaLog", topic: str, records: Records) -> Body:
        await log.append(topic, records)
        return {"accepted": len(records)}

    async def _extended(self, answer: Coroutine[Any, Any, Body], fields: Body) -> Body:
        return await answer | fields
