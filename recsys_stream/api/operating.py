"""What operators and their tools ask."""

from fastapi import APIRouter, Request, Response

from recsys_stream.api.services import reply, services
from recsys_stream.store.config import decode_config

router = APIRouter(tags=["Operating"])


@router.get("/readyz")
async def readyz(request: Request) -> Response:
    """200 once events are accepted and reads answered. It needs no model and no key."""
    found = services(request)
    decode_config(await found.store.redis.get(found.store.keys.config))
    await found.publisher.log.ping()
    return reply({"ready": True})
