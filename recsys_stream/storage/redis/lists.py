"""The stored form of a list.

    {"format":1,"model":"…","variant":"default","source":"personal","items":[["i9",1.2345],…]}

Pairs take half the memory of objects. A quote inside an id is written as \\u0022, so that the read function finds the
end of an id without decoding the list.
"""

import threading
from array import array
from collections.abc import Mapping, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from recsys_stream.params.variants import Split
from recsys_stream.ranking.ranker import Lists
from recsys_stream.state.items import ItemIndex
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store, Word
from recsys_stream.storage.redis.render import render_lists

FORMAT = 1
"""The version of a stored list. Apps may read lists directly, so it changes only when their form does."""
_TAIL = np.frombuffer(bytearray(b"]}"), np.uint8)


class ListWriter:
    """Renders lists, and keeps the items' ids ready as JSON. Threads may share it while the item index stands still."""

    def __init__(self) -> None:
        self._items: ItemIndex | None = None
        self._lock = threading.Lock()

    def render(self, lists: Lists, items: ItemIndex, model: str | None, variant: str, source: str) -> list[bytes]:
        with self._lock:
            self._follow(items)
        empty: dict[str, object] = {"format": FORMAT, "model": model, "variant": variant, "source": source, "items": []}
        head = np.frombuffer(bytearray(msgspec.json.encode(empty)[: -len(_TAIL)]), np.uint8)
        text = np.frombuffer(self._text, np.uint8)
        starts = np.frombuffer(self._starts, np.int64)
        out, cuts = render_lists(head, _TAIL, lists.items, lists.scores, lists.lengths, text, starts)
        whole = out.data
        return [whole[first:end].tobytes() for first, end in pairwise(cuts.tolist())]

    def _follow(self, items: ItemIndex) -> None:
        if items is not self._items:
            self._items = items
            self._text = bytearray()
            self._starts = array("q", [0])
        for item in items.ids[len(self._starts) - 1 :]:
            self._text += b'"%s"' % msgspec.json.encode(item)[1:-1].replace(b'\\"', b"\\u0022")
            self._starts.append(len(self._text))


def read_stored_lists(store: Store, users: Sequence[str]) -> list[bytes | None]:
    """Each user's list as it is stored, unfiltered. None for a user who has no list."""
    lists: list[bytes | None] = store.redis.mget([store.keys.top + user for user in users])
    return lists


def trending_field(variant: str, category: str | None = None) -> str:
    return variant if category is None else f"{variant}:{category}"


def write_trending(commit: Commit, split: Split, lists: Mapping[str, tuple[bytes, Lists]], *, replace: bool) -> None:
    """Store trending lists by field, each beside its item numbers, by which the read function drops seen items."""
    words: list[Word] = ["", msgspec.json.encode(split)]
    for name, (rendered, ranked) in lists.items():
        words += [name, rendered, f"#{name}", ranked.items[0, : ranked.lengths[0]].astype("<i4").tobytes()]
    if replace:
        commit.add("DEL", commit.store.keys.trending)
    commit.add_many(["HSET", commit.store.keys.trending], words)
