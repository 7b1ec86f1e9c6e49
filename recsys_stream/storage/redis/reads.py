"""Asking the read function. The client imports this, so it loads nothing heavy."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from recsys_stream.storage.redis.keys import Keys


class Page(NamedTuple):
    """Which part of whose list. Nobody's is the trending list. An item passes `categories` if it is in any of them."""

    user: str | None
    k: int = 10
    offset: int = 0
    categories: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def command(self, keys: Keys, more: bytes | None = None) -> list[str | int | bytes]:
        """`more` is a rendered list to go on with when the stored one runs out."""
        words: list[str | int | bytes] = ["FCALL_RO", keys.recommend_function, 0, self.user or "", self.k]
        if self.user is None:
            words = ["FCALL_RO", f"{keys.namespace}_trending", 0, self.k]
        if self.offset:
            words += ("offset", self.offset)
        for category in self.categories:
            words += ("category", category)
        for item in self.exclude:
            words += ("exclude", item)
        return words if more is None else [*words, "more", more]


def ran_out(reply: bytes) -> bool:
    """Whether the stored list was too short for the page. Such a reply has a reason after its items."""
    return not reply.endswith(b"]}")


def user_pages(redis: Any, keys: Keys, size: int = 500) -> Iterator[list[str]]:
    """Every user who has a list, once, about `size` at a time."""
    cursor = None
    met = set[bytes]()
    while cursor != 0:
        cursor, members = redis.zscan(keys.users, cursor or 0, count=size)
        if new := {user for user, _ in members} - met:
            met |= new
            yield sorted(user.decode() for user in new)
