"""Who may call: holders of a key where keys are set, else programs on this machine and the API's own pages."""

import base64
import hmac
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from recsys_stream.api.services import refusal
from recsys_stream.settings import ApiKeys, is_loopback

_OPEN_PATHS = ("/readyz", "/healthz")
_WRITE_PATHS = ("/v1/events", "/v1/items", "/v1/users")


class Access:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, keys: ApiKeys) -> None:
        self._app = app
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" and scope["path"] not in _OPEN_PATHS else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if _is_from_another_site(headers):
            return refusal(403, "pages on other sites may not call this API: call it from your backend")
        if self._keys.write is None and self._keys.read is None:
            # A page whose own name has been pointed at this machine is no other site, but it sends that name.
            if is_loopback(_host_name(headers.get(b"host", b"localhost"))):
                return None
            return refusal(403, "without an API key, only localhost or a loopback address may be the host")
        offered = _offered_key(headers)
        if _matches(offered, self._keys.write):
            return None
        if not _matches(offered, self._keys.read):
            refused = refusal(401, "send an API key, as `Authorization: Bearer KEY` or as the password of a login")
            refused.headers["WWW-Authenticate"] = 'Basic realm="recsys-stream"'
            return refused
        if scope["method"] not in ("GET", "HEAD") and scope["path"].startswith(_WRITE_PATHS):
            return refusal(403, "this key may only read")
        return None


def _is_from_another_site(headers: dict[bytes, bytes]) -> bool:
    """Browsers say where a request comes from. Following a link to one of our pages is fine."""
    site = headers.get(b"sec-fetch-site")
    origin = headers.get(b"origin")
    if site is not None:
        return site not in (b"same-origin", b"none") and (
            origin is not None or headers.get(b"sec-fetch-dest") != b"document"
        )
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def _host_name(host: bytes) -> str:
    try:
        return urlsplit("//" + host.decode("latin-1")).hostname or ""
    except ValueError:
        return ""


def _offered_key(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


def _matches(offered: bytes, key: str | None) -> bool:
    return key is not None and hmac.compare_digest(offered, key.encode())
