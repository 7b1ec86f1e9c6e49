"""What the routes work with."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from fastapi import Query, Request, Response

from recsys_stream.schema.limits import MAX_ID_LENGTH, MAX_K
from recsys_stream.serving.publisher import Publisher
from recsys_stream.serving.reader import Reader
from recsys_stream.settings import System
from recsys_stream.store.connection import Store

JSON = "application/json"

UserId = Annotated[str, Query(min_length=1, max_length=MAX_ID_LENGTH, examples=["u1"])]
ItemId = Annotated[str, Query(min_length=1, max_length=MAX_ID_LENGTH, examples=["i9"])]
Count = Annotated[int, Query(ge=1, le=MAX_K, description="How many.")]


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


def reply(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type=JSON)


def refusal(status: int, message: str, **details: Any) -> Response:
    return reply({"error": message, **details}, status)
