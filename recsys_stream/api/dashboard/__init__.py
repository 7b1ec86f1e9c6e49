"""The dashboard at `/`: a page of static files that calls the same HTTP API as any app.

`static/main.js` is its entry point. The one route that exists only for the page suggests a user to look at.
"""

from pathlib import Path

from fastapi import APIRouter, Request, Response

from recsys_stream.api.services import reply, services
from recsys_stream.api.static_files import PageFiles
from recsys_stream.state.history import ENTRY
from recsys_stream.storage.redis.user_registry import random_users
from recsys_stream.storage.redis.users import history_bytes

router = APIRouter(include_in_schema=False)

_POLICY = (
    "img-src 'self'",
    # With these two, the browser refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_FILES = PageFiles("the dashboard", Path(__file__).with_name("static"), _POLICY)

# The suggested user is the one, of this many random users, whose history is nearest to this many events.
# Both numbers are judgements.
_SAMPLED_USERS = 30
_IDEAL_HISTORY_LENGTH = 10


@router.get("/")
def page() -> Response:
    """Return the dashboard's page."""
    return _FILES.response("index.html")


@router.get("/dashboard/some-user")
def some_user(request: Request) -> Response:
    """Suggest a user whose history is long enough to show a taste, yet short enough for one rating to matter."""
    store = services(request).reader.store

    def distance(user: str) -> float:
        return abs(history_bytes(store, user) / ENTRY.itemsize - _IDEAL_HISTORY_LENGTH)

    users = random_users(store, _SAMPLED_USERS)
    return reply({"user": min(users, key=distance, default=None)})


@router.get("/dashboard/{name}")
def asset(name: str) -> Response:
    """Return one of the dashboard's own scripts, style sheets or images."""
    return _FILES.response(name)


@router.get("/dashboard/vendor/{name}")
def vendored_asset(name: str) -> Response:
    """Return one of the files of uPlot, which draws the charts."""
    return _FILES.response(f"vendor/{name}")
