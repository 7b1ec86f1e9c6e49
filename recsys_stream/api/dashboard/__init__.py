"""The dashboard: static files that call the same API as any app."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from recsys_stream.api.services import reply, services
from recsys_stream.state.history import ENTRY
from recsys_stream.storage.redis.user_registry import random_users
from recsys_stream.storage.redis.users import history_bytes

router = APIRouter(include_in_schema=False)

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _MEDIA_TYPES}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # The browser then refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_CANDIDATES = 30
_TELLING_HISTORY = 10


@router.get("/")
def page() -> Response:
    return asset("index.html")


@router.get("/dashboard/some-user")
def some_user(request: Request) -> Response:
    """A user to start with: one whose history shows a taste, yet is short enough for one rating to move their list."""
    store = services(request).reader.store

    def distance(user: str) -> float:
        return abs(history_bytes(store, user) / ENTRY.itemsize - _TELLING_HISTORY)

    users = random_users(store, _CANDIDATES)
    return reply({"user": min(users, key=distance, default=None)})


@router.get("/dashboard/{name}")
def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "the dashboard has no such file")
    return Response(_FILES[name].read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[_FILES[name].suffix])
