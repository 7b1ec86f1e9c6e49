"""What the routes work with."""

from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import HTTPException, Request, Response

from recsys_stream.schema.limits import MAX_REQUEST_BYTES
from recsys_stream.serving.publisher import Publisher
from recsys_stream.serving.reader import Reader
from recsys_stream.settings import System
from recsys_stream.store.connection import Store

JSON = "application/json"


@dataclass(frozen=True)
class Services:
    system: System
    store: Store
    """With an asyncio client. `reader.store` has a blocking one, for threads."""
    reader: Reader
    publisher: Publisher


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


async def read_body(request: Request) -> bytearray:
    too_large = HTTPException(413, f"the request is larger than the limit of {MAX_REQUEST_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_REQUEST_BYTES:
            raise too_large
    return body


def reply(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type=JSON)


def refusal(status: int, message: str, **details: Any) -> Response:
    return reply({"error": message, **details}, status)
