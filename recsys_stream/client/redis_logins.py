"""Logs the client in to a Redis that may or may not ask for a password, with the API key as that password."""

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
        """Wrap one attempt to use this store.

        A refused login is swallowed, and that store is tried last from now on. Any other error is raised as one of
        ours.
        """
        try:
            yield
        except LoginRefusedError:
            self.stores = sorted(self.stores, key=lambda other: other is store)
        except Exception as error:
            raise redis_failure(error, store.namespace) from None

    def all_refused(self) -> ServiceError:
        """The error to raise when no login was accepted."""
        return ServiceError(LOGIN_REFUSED)
