"""What the routes work with."""

from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Request, Response

from recsys_stream.api.capacity import Capacity
from recsys_stream.serving.publisher import Publisher
from recsys_stream.serving.reader import Reader
from recsys_stream.settings import System
from recsys_stream.storage.redis.connection import Store

JSON = "application/json"


@dataclass(frozen=True)
class Services:
    system: System
    store: Store
    """With an asyncio client. `reader.store` has a blocking one, for threads."""
    reader: Reader
    publisher: Publisher
    capacity: Capacity


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


def reply(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type=JSON)


def refusal(status: int, message: str, **details: Any) -> Response:
    return reply({"error": message, **details}, status)
