"""What an experiment counts: for each user, their events, and how many were on an item in their list's top ten."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from recsys_stream.params.variants import Split
from recsys_stream.schema.event import Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import Histories
from recsys_stream.state.items import ItemIndex
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store

TOP = 10
_ONE_EVENT = 1 << 32  # Both counts share one integer, so that one command adds to both.


class _Stored(msgspec.Struct):
    items: list[tuple[str, float]]


def count_take_up(commit: Commit, split: Split, events: EventTable, before: Histories, items: ItemIndex) -> None:
    """Count each user's first event on an item. A list never offered the others, and a duplicate must not count."""
    keys = commit.store.keys
    redis = commit.store.redis
    known = before.interactions(len(items))
    old = set(zip(known.users().tolist(), known.items.tolist(), strict=True))
    counted = (events.kinds < Kind.RETRACT) & (events.times > before.erased[events.users])
    numbers = items.number(events.item_ids)[events.items[counted]]
    new = set(zip(events.users[counted].tolist(), numbers.tolist(), strict=True)) - old
    if not (users := list({user for user, _ in new})):
        return
    lists = redis.mget([keys.top + events.user_ids[user] for user in users])
    trending = (
        {} if all(lists) else dict(zip(split.names, map(_top, redis.hmget(keys.trending, split.names)), strict=True))
    )
    shown = {
        user: _top(stored) if stored else trending[split.variant_of(events.user_ids[user])]
        for user, stored in zip(users, lists, strict=True)
    }
    amounts: Counter[int] = Counter()
    for user, item in new:
        amounts[user] += _ONE_EVENT + (items.ids[item] in shown[user])
    for user, amount in amounts.items():
        commit.add("HINCRBY", keys.take_up, events.user_ids[user], amount)


def read_take_up(store: Store) -> Iterator[tuple[str, int, int]]:
    """Each user with their events and hits. A scan may repeat a user, so the counts are gathered first."""
    for user, packed in dict(store.redis.hscan_iter(store.keys.take_up, count=5000)).items():
        yield user.decode(), *divmod(int(packed), _ONE_EVENT)


def clear_take_up(store: Store) -> None:
    """Drop all counts, for a new experiment."""
    store.redis.unlink(store.keys.take_up)


def _top(stored: bytes | None) -> set[str]:
    return {item for item, _ in msgspec.json.decode(stored, type=_Stored).items[:TOP]} if stored else set()
