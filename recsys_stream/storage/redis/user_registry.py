"""The registry of users: a Redis sorted set of everybody who has a history, scored by when their list was made.

Snapshots and exports scan it to find all users. The list refresher reads its low end, which is the oldest lists.
Times are seconds on Redis's clock. Nothing here loads NumPy, so that commands which only read lists start quickly.
"""

from collections.abc import Iterator, Sequence

from recsys_stream.storage.redis.connection import Store


def count_users(store: Store) -> int:
    """How many users have a history."""
    return int(store.redis.zcard(store.keys.users))


def has_users(store: Store) -> bool:
    """Whether any user has a history."""
    return bool(store.redis.exists(store.keys.users))


def user_pages(store: Store, size: int = 500) -> Iterator[list[str]]:
    """Every user once, about `size` at a time."""
    cursor = 0
    returned: set[bytes] = set()  # ZSCAN may give a member twice.
    while True:
        cursor, members = store.redis.zscan(store.keys.users, cursor, count=size)
        new = {user for user, _ in members} - returned
        if new:
            returned |= new
            yield sorted(user.decode() for user in new)
        if cursor == 0:
            return


def random_users(store: Store, count: int) -> list[str]:
    """Up to `count` different users, picked at random."""
    return [user.decode() for user in store.redis.zrandmember(store.keys.users, count)]


def list_times(store: Store, users: Sequence[str]) -> list[float | None]:
    """When each user's list was made. None for a user who has no history."""
    times: list[float | None] = store.redis.zmscore(store.keys.users, users)
    return times


def users_with_newest_lists(store: Store, *, since: float, limit: int) -> list[str]:
    """The users whose lists were made at or after `since`, newest first."""
    return [user.decode() for user in store.redis.zrevrangebyscore(store.keys.users, "+inf", since, 0, limit)]


def users_with_oldest_lists(store: Store, *, before: float, limit: int) -> list[bytes]:
    """The users whose lists were made before `before`, oldest first. The ids are UTF-8, ready to be hashed."""
    users: list[bytes] = store.redis.zrangebyscore(store.keys.users, "-inf", f"({before}", 0, limit)
    return users


def oldest_list_time(store: Store, *, before: float) -> float | None:
    """When the oldest list was made, if that was before `before`. Users who await their first list do not count."""
    oldest = store.redis.zrangebyscore(store.keys.users, "(0", f"({before}", 0, 1, withscores=True)
    if not oldest:
        return None
    _, made_at = oldest[0]
    return float(made_at)


def count_stale_lists(store: Store, *, before: float) -> int:
    """How many users have no list yet, or one that was made before `before`."""
    return int(store.redis.zcount(store.keys.users, "-inf", f"({before}"))


async def count_stale_lists_async(store: Store, *, before: float) -> int:
    """`count_stale_lists` for an asyncio store."""
    return int(await store.redis.zcount(store.keys.users, "-inf", f"({before}"))
