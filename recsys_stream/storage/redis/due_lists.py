"""What the refresh of idle users' lists keeps in Redis: when each list is due, and the plan that the workers share.

`state.refresh_policy` has the rules. Only users who were active lately have a due time, in a sorted set of their shard.
"""

import math
from collections.abc import Sequence

import msgspec

from recsys_stream.state.refresh_policy import RefreshPlan
from recsys_stream.storage.redis.commit import Commit, interleave
from recsys_stream.storage.redis.connection import Store, Word
from recsys_stream.storage.redis.shards import pick


def read_plan(store: Store) -> RefreshPlan:
    """The stored plan, or one under which nothing has begun."""
    stored = store.redis.get(store.keys.refresh_plan)
    return msgspec.json.decode(stored, type=RefreshPlan) if stored else RefreshPlan()


def write_plan(store: Store, plan: RefreshPlan) -> None:
    """Replace the plan. Workers that do so at once have come to nearly the same one, so any of them may win."""
    store.redis.set(store.keys.refresh_plan, msgspec.json.encode(plan))


def write_due_times(commit: Commit, ids: Sequence[str], times: Sequence[float]) -> None:
    """Set when each of these users' lists is due, in a commit. Infinity removes the due time."""
    for shard, places in commit.store.divide(ids):
        timed: list[Word] = []
        untimed = []
        for user, time in zip(pick(ids, places), pick(times, places), strict=True):
            if time < math.inf:
                timed += [b"%.6f" % time, user]
            else:
                untimed.append(user)
        commit.on(shard).add_many(["ZADD", shard.keys.due], timed)
        commit.on(shard).add_many(["ZREM", shard.keys.due], untimed)


def make_due_at(commit: Commit, ids: Sequence[str], time: float) -> None:
    """Make these users' lists due at this time, or up to a minute before it, in a commit.

    Redis then has nothing to move for a user's further events in that minute.
    """
    minute = b"%d" % (time // 60 * 60)
    for shard, places in commit.store.divide(ids):
        users = pick(ids, places)
        commit.on(shard).add_many(["ZADD", shard.keys.due], interleave([minute] * len(users), users))


def count_due_lists(store: Store, *, before: float) -> int:
    """How many lists are due before this time."""
    return sum(shard.redis.zcount(shard.keys.due, "-inf", f"({before}") for shard in store.shards)
