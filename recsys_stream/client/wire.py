"""Requests, replies and failures, as both clients see them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from recsys_stream.errors import InputError, ModelError, RecsysError, ServiceError

if TYPE_CHECKING:
    import httpx

Body = dict[str, Any]
_ERRORS: dict[int, type[RecsysError]] = {409: ModelError, 413: InputError, 422: InputError}


class Call(NamedTuple):
    """An HTTP request."""

    method: str
    path: str
    query: Mapping[str, Any] = {}
    body: Any = None

    def arguments(self) -> dict[str, Any]:
        """For httpx's `request`."""
        content = None if self.body is None else msgspec.json.encode(self.body)
        return {"method": self.method, "url": self.path, "params": self.query, "content": content}


def decode(body: bytes) -> Body:
    return msgspec.json.decode(body, type=Body)


def answer_in(response: "httpx.Response") -> Body:
    """The body, or the refusal as an error."""
    try:
        body = decode(response.content)
    except msgspec.DecodeError:
        raise ServiceError(f"the API's url answered {response.status_code}, and not in JSON") from None
    if response.is_error:
        raise _ERRORS.get(response.status_code, ServiceError)(body.get("error", response.reason_phrase))
    return body


@contextmanager
def http_errors() -> Iterator[None]:
    import httpx

    try:
        yield
    except httpx.InvalidURL as error:
        raise InputError(f"the request cannot be sent: {error}") from None
    except httpx.HTTPError as error:
        raise ServiceError(f"the API did not answer: {str(error) or type(error).__name__}") from error


def redis_failure(error: Exception, namespace: str) -> Exception:
    """One of redis-py's errors as ours. Any other stays what it is."""
    from recsys_stream.storage.redis.errors import describe_error

    if (message := describe_error(error)) is None:
        return error
    if "must be a whole number" in message:
        return InputError(str(error))
    if "Function not found" in message:
        return ServiceError(f'no system has run on this Redis in the namespace "{namespace}"')
    return ServiceError(message)
