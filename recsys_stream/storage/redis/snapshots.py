"""Taking a snapshot of Redis while workers write to it, and putting one back."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from recsys_stream.errors import ServiceError, StorageError
from recsys_stream.schema.arrays import Records
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.state.history import ENTRY, NEVER_ERASED, Histories
from recsys_stream.state.profiles import Profile
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.storage.redis.catalogue import read_catalogue
from recsys_stream.storage.redis.commit import Commit, ConflictError
from recsys_stream.storage.redis.config import decode_config, update_config
from recsys_stream.storage.redis.connection import Store, seconds
from recsys_stream.storage.redis.first_arrivals import read_first_arrivals
from recsys_stream.storage.redis.offsets import decode_offsets
from recsys_stream.storage.redis.state_cache import pack_statistics, read_item_ids
from recsys_stream.storage.redis.users import HEADER_BYTES

_PAGE = 500
_LEASE_SECONDS = 120
Part = TypeVar("Part")


def take_snapshot(store: Store, progress: Progress = silent, spill: Path | None = None) -> tuple[Snapshot, bytes]:
    """The state as of one instant, and the journal's position then. The caller holds the retrain lock.

    While the `before` hash exists, each commit first saves there the histories that it replaces. With a `spill`
    folder, the histories pass through memory one page at a time, and the snapshot maps them from a file there.
    """
    keys = store.keys
    update_config(store, lambda config: {"snapshot": config.snapshot + 1})
    pipe = store.redis.pipeline().unlink(keys.before).hset(keys.before, "", "").expire(keys.before, _LEASE_SECONDS)
    pipe.get(keys.position).get(keys.config).hgetall(keys.offsets).hgetall(keys.counts).llen(keys.item_ids).time()
    position, config, offsets, counts, n_items, clock = pipe.execute()[3:]
    try:
        user_ids, histories = _read_histories(store, progress, spill)
        item_ids = read_item_ids(store)
        catalogue = read_catalogue(store, item_ids[:n_items])
        erased = read_erasures(store)
        first_arrivals = read_first_arrivals(store)
        if not (store.redis.xrange(keys.journal, position, position) and store.redis.exists(keys.before)):
            raise ServiceError("Redis lost data or stalled while the snapshot was read; try again")
    finally:
        store.redis.unlink(keys.before)
    snapshot = Snapshot(
        number=decode_config(config).snapshot,
        taken_at=seconds(clock),
        offsets=decode_offsets(offsets),
        config=config.decode(),
        counts={name.decode(): int(count) for name, count in counts.items()},
        user_ids=user_ids,
        histories=histories,
        item_ids=item_ids[:n_items],
        catalogue=catalogue,
        erased=erased,
        first_arrivals=first_arrivals,
    )
    return snapshot, position


def read_erasures(store: Store) -> dict[str, int]:
    """The time of each erasure, by its marker in hexadecimal."""
    return {marker.hex(): int(time) for marker, time in store.redis.hscan_iter(store.keys.erased, count=_PAGE)}


def publish_baseline(store: Store, statistics: Statistics, position: bytes) -> None:
    """Make these the statistics as of `position`, and drop the journal before it."""
    commit = Commit(store, {"baseline": position})
    commit.add("HSET", store.keys.baseline, "position", position, "arrays", pack_statistics(statistics))
    commit.add("XTRIM", store.keys.journal, "MINID", position)
    try:
        commit.send(position)
    except ConflictError:
        raise ServiceError("Redis lost data while the snapshot was saved; try again") from None


def _read_histories(store: Store, progress: Progress, spill: Path | None) -> tuple[list[str], Histories]:
    users = _scan_users(store, progress)
    lengths = dict[str, int]()
    profiles = dict[int, Profile]()

    def pages() -> Iterator[bytes]:
        for number, page in enumerate(_pages(users)):
            progress("Reading histories", number * _PAGE, len(users))
            packed = _read_page(store, page)
            histories = Histories.unpack(list(packed.values()))
            profiles.update((len(lengths) + user, profile) for user, profile in histories.profiles.items())
            lengths.update(zip(packed, np.diff(histories.starts).tolist(), strict=True))
            yield histories.entries.tobytes()
        progress("Reading histories", len(users), len(users))

    entries = _in_memory(pages()) if spill is None else _on_disk(pages(), spill)
    starts = np.cumsum([0, *lengths.values()])
    erased = np.full(len(lengths), NEVER_ERASED)
    return list(lengths), Histories(starts, entries, erased, profiles)


def _scan_users(store: Store, progress: Progress) -> list[str]:
    """Everybody who had a history when the snapshot began, and some who came later, by id."""
    keys = store.keys
    users = set[bytes]()
    cursor = None
    total = store.redis.zcard(keys.users)
    while cursor != 0:
        progress("Listing users", min(len(users), total), total)
        pipe = store.redis.pipeline(transaction=False).expire(keys.before, _LEASE_SECONDS)
        cursor, members = pipe.zscan(keys.users, cursor or 0, count=_PAGE, score_cast_func=bytes).execute()[1]
        users.update(user for user, _ in members)
    changed = (key.removeprefix(keys.history.encode()) for key, _ in store.redis.hscan_iter(keys.before, count=_PAGE))
    return sorted(user.decode() for user in users.union(changed) if user)


def _read_page(store: Store, users: Sequence[str]) -> dict[str, memoryview]:
    """The entries that these users had when the snapshot began. `before` is read last, so it misses no change."""
    keys = store.keys
    names = [store.keys.history + user for user in users]
    pipe = store.redis.pipeline(transaction=False).expire(keys.before, _LEASE_SECONDS)
    _, current, earlier = pipe.mget(names).hmget(keys.before, names).execute()
    values = (now if then is None else then for now, then in zip(current, earlier, strict=True))
    return {user: memoryview(value)[HEADER_BYTES:] for user, value in zip(users, values, strict=True) if value}


def _in_memory(pages: Iterable[bytes]) -> Records:
    whole = bytearray()
    for page in pages:
        whole += page
    return np.frombuffer(whole, ENTRY)


def _on_disk(pages: Iterable[bytes], folder: Path) -> Records:
    """The file has no name, so it is gone once nothing maps it, however the process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.writelines(pages)
            file.flush()
            return np.asarray(np.memmap(file, ENTRY, "r+")) if file.tell() else np.zeros(0, ENTRY)
    except OSError as error:
        raise StorageError(f"cannot write the histories to {folder}: {error.strerror}") from None


def _pages(whole: Sequence[Part]) -> Iterator[Sequence[Part]]:
    return (whole[first : first + _PAGE] for first in range(0, len(whole), _PAGE))
