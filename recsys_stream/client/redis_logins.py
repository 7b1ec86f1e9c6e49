"""Passing the API key on to a Redis that asks for a password."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recsys_stream.client.wire import redis_failure
from recsys_stream.errors import ServiceError
from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store
from recsys_stream.storage.redis.errors import LOGIN_REFUSED, LoginRefusedError
from recsys_stream.storage.redis.logins import urls_to_try


class RedisLogins:
    """One store for each way to log in. A Redis that asks for no password is never sent the key."""

    def __init__(self, connect: Callable[[str, str, float], Store], url: str, namespace: str, key: str | None) -> None:
        self.stores = [connect(login, namespace, READ_TIMEOUT) for login in urls_to_try(url, key)]
        """In the order in which to try them."""

    @contextmanager
    def trying(self, store: Store) -> Iterator[None]:
        """Swallow a refused login, and try that store last from now on. Raise any other error as one of ours."""
        try:
            yield
        except LoginRefusedError:
            self.stores = sorted(self.stores, key=lambda other: other is store)
        except Exception as error:
            raise redis_failure(error, store.namespace) from None

    def all_refused(self) -> ServiceError:
        return ServiceError(LOGIN_REFUSED)
