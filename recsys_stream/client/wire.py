"""What both clients send and receive: HTTP requests, JSON replies, and transport failures as this package's errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from recsys_stream.errors import InputError, ModelError, RecsysError, ServiceError

if TYPE_CHECKING:
    import httpx

Body = dict[str, Any]
"""A decoded JSON reply."""

_ERRORS: dict[int, type[RecsysError]] = {409: ModelError, 413: InputError, 422: InputError}
"""The error for each HTTP status. Any other failure is a `ServiceError`."""


class Call(NamedTuple):
    """An HTTP request. `parameters` go into the URL, and `body` is sent as JSON."""

    method: str
    path: str
    parameters: Mapping[str, Any] = {}
    body: Any = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for httpx's `request`."""
        content = None if self.body is None else msgspec.json.encode(self.body)
        return {"method": self.method, "url": self.path, "params": self.parameters, "content": content}


def decode(body: bytes) -> Body:
    """A JSON reply as a dict."""
    return msgspec.json.decode(body, type=Body)


def answer_in(response: "httpx.Response") -> Body:
    """Return the decoded body, or raise the error that the API refused the request with."""
    try:
        body = decode(response.content)
    except msgspec.DecodeError:
        raise ServiceError(f"the API's url answered {response.status_code}, and not in JSON") from None
    if response.is_error:
        error_type = _ERRORS.get(response.status_code, ServiceError)
        raise error_type(body.get("error", response.reason_phrase))
    return body


@contextmanager
def http_errors() -> Iterator[None]:
    """Raise httpx's errors within the block as this package's."""
    import httpx

    try:
        yield
    except httpx.InvalidURL as error:
        raise InputError(f"the request cannot be sent: {error}") from None
    except httpx.HTTPError as error:
        raise ServiceError(f"the API did not answer: {str(error) or type(error).__name__}") from error


def redis_failure(error: Exception, namespace: str) -> Exception:
    """The error to raise for one of redis-py's. Any other error is returned as it is."""
    from recsys_stream.storage.redis.errors import describe_error

    message = describe_error(error)
    if message is None:
        return error
    if "must be a whole number" in message:
        return InputError(str(error))
    if "Function not found" in message:
        return ServiceError(f'no system has run on this Redis in the namespace "{namespace}"')
    return ServiceError(message)
