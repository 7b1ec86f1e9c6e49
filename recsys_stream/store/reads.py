"""Asking the read function. The client imports this, so it loads nothing heavy."""

from collections.abc import Sequence
from typing import NamedTuple

from recsys_stream.store.keys import Keys


class Page(NamedTuple):
    """Which part of whose list. An item passes `categories` if it is in any of them."""

    user: str
    k: int = 10
    offset: int = 0
    categories: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def command(self, keys: Keys, more: bytes | None = None) -> list[str | int | bytes]:
        """`more` is a rendered list to go on with when the stored one runs out."""
        words: list[str | int | bytes] = ["FCALL_RO", keys.recommend_function, 0, self.user, self.k]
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
