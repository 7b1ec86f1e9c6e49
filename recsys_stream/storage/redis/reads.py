"""Asking the read function. The client imports this, so it loads nothing heavy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from recsys_stream.storage.redis.keys import Keys

if TYPE_CHECKING:
    from recsys_stream.storage.redis.connection import Store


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


def call_read_function(store: "Store", page: Page, more: bytes | None = None) -> bytes:
    """The page as JSON. `more` is a rendered list to go on with when the stored one runs out."""
    reply: bytes = store.redis.execute_command(*page.command(store.keys, more))
    return reply


async def call_read_function_async(store: "Store", page: Page) -> bytes:
    """The page as JSON, from an asyncio store."""
    reply: bytes = await store.redis.execute_command(*page.command(store.keys))
    return reply


def call_read_function_for_each(store: "Store", pages: Sequence[Page]) -> list[bytes]:
    """Each page as JSON, in one round trip."""
    pipe = store.redis.pipeline(transaction=False)
    for page in pages:
        pipe.execute_command(*page.command(store.keys))
    replies: list[bytes] = pipe.execute()
    return replies
