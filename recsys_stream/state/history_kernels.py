"""Merging entries into histories, and reading off what stands."""

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Records
from recsys_stream.schema.event import Kind

_RATING = int(Kind.RATING)
_RETRACT = int(Kind.RETRACT)
_ERASE = int(Kind.ERASE)
_VERDICTS = 1 << Kind.LIKE | 1 << Kind.DISLIKE
_BROWSING = 1 << Kind.VIEW | 1 << Kind.CLICK | 1 << Kind.INTERACTION
# One place in this many goes by time alone, so that a history full of ratings still learns what the user saw lately.
# A tenth of the usual limit is 1,000 entries, which is many visits' worth.
_UNPROTECTED_ONE_IN = 10
# Unsigned indexes spare Numba's handling of negative ones.
_ONE = np.uint64(1)

# Users, items, kinds, ratings and times.
Events = tuple[Ints, Ints, Bytes, Floats, Longs]


@borrowing
def _in_order(a: np.void, b: np.void, order: Ints) -> bool:
    """By (time, item id, type). Of two ratings at one time the higher comes last, and so wins."""
    if a["time"] != b["time"]:
        return bool(a["time"] < b["time"])
    if a["item"] != b["item"]:
        return bool(order[a["item"]] < order[b["item"]])
    if a["kind"] != b["kind"]:
        return bool(a["kind"] < b["kind"])
    return bool(a["rating"] <= b["rating"])


@borrowing
def _sort(entries: Records, first: int, end: int, spare: Records, order: Ints) -> None:
    """A merge sort that leaves ordered runs alone, so that appending to a history costs one pass."""
    width = 1
    while width < end - first:
        for low in range(first, end - width, 2 * width):
            right = low + width
            high = min(low + 2 * width, end)
            if _in_order(entries[np.uint64(right - 1)], entries[np.uint64(right)], order):
                continue
            _copy(entries, low, right, spare, 0)
            left = 0
            out = low
            while left < width:
                if right == high or _in_order(spare[left], entries[right], order):
                    entries[out] = spare[left]
                    left += 1
                else:
                    entries[out] = entries[right]
                    right += 1
                out += 1
        width *= 2


@borrowing
def _keep_newest(entries: Records, first: int, end: int, floor: int, seen: Bytes) -> int:
    """Move the newest entry of each item and type to the end of the range, and return where they start."""
    kept = end
    for n in range(np.uint64(first), np.uint64(end)):
        seen[np.uint32(entries[n]["item"])] = 0
    for back in range(end - first):
        entry = entries[np.uint64(end - 1 - back)]
        if entry["time"] <= floor:
            break
        item = np.uint32(entry["item"])
        bit = 1 << entry["kind"]
        if not seen[item] & bit:
            seen[item] |= bit
            kept -= 1
            entries[np.uint64(kept)] = entry
    return kept


@borrowing
def _evict(entries: Records, first: int, end: int, limit: int) -> int:
    """Move the `limit` entries that stay to the end of the range, and return where they start.

    The newest entries other than views, clicks and interactions are protected, and the other places go by time.
    Retractions, likes and dislikes are all protected alike, so none is dropped before an entry that it overrides.
    """
    if end - first <= limit:
        return first
    protected = 0
    for n in range(first, end):
        if not _BROWSING >> entries[n]["kind"] & 1:
            protected += 1
    protected = min(protected, limit - limit // _UNPROTECTED_ONE_IN)
    others = limit - protected
    kept = end
    for n in range(end - 1, first - 1, -1):
        if protected and not _BROWSING >> entries[n]["kind"] & 1:
            protected -= 1
        elif others:
            others -= 1
        else:
            continue
        kept -= 1
        entries[kept] = entries[n]
    return kept


@borrowing
def _copy(source: Records, first: int, end: int, target: Records, at: int) -> int:
    for n in range(np.uint64(end - first)):
        target[np.uint64(at) + n] = source[np.uint64(first) + n]
    return at + end - first


@kernel
def merge_entries(
    starts: Longs, old: Records, erased: Longs, events: Events, numbers: Ints, order: Ints, limit: int
) -> tuple[Longs, Records, Longs]:
    """The starts, entries and times of erasure after the events, whose item n has the number `numbers[n]`."""
    (users, items, kinds, ratings, times) = events
    n_users = len(starts) - 1
    ends = np.zeros(n_users, np.int64)
    floors = np.empty(n_users, np.int64)
    seen = np.empty(len(order), np.uint8)
    for user in range(n_users):
        floors[user] = erased[user]
    for n in range(len(users)):
        ends[users[n]] += kinds[n] < _ERASE
        if kinds[n] == _ERASE:
            floors[users[n]] = max(floors[users[n]], times[n])
    entries = np.empty(len(old) + len(users), old.dtype)
    firsts = np.zeros(n_users + 1, np.int64)
    longest = 0
    for user in range(n_users):
        held = starts[user + 1] - starts[user]
        _copy(old, starts[user], starts[user + 1], entries, firsts[user])
        longest = max(longest, held + ends[user])
        firsts[user + 1] = firsts[user] + held + ends[user]
        ends[user] = firsts[user] + held
    for n in range(len(users)):
        if kinds[n] < _ERASE:
            new = entries[ends[users[n]]]
            new["time"] = times[n]
            new["item"] = numbers[items[n]]
            new["rating"] = ratings[n]
            new["kind"] = kinds[n]
            ends[users[n]] += 1

    spare = np.empty(longest, old.dtype)
    merged = np.zeros(n_users + 1, np.int64)
    for user in range(n_users):
        _sort(entries, firsts[user], ends[user], spare, order)
        kept = _keep_newest(entries, firsts[user], ends[user], floors[user], seen)
        kept = _evict(entries, kept, ends[user], limit)
        merged[user + 1] = _copy(entries, kept, ends[user], entries, merged[user])
    return merged, entries[: merged[-1]], floors


@kernel
def standing(starts: Longs, entries: Records, n_items: int) -> tuple[Longs, Ints, Bytes, Floats, Longs]:
    """The columns of `Interactions`."""
    # Only the entries' own items are ever cleared, so that the cost does not grow with the catalogue.
    size = len(entries)
    row_of = np.empty(n_items, np.int32)
    items = np.empty(size, np.int32)
    kinds = np.empty(size, np.uint8)
    ratings = np.empty(size, np.float32)
    times = np.empty(size, np.int64)
    firsts = np.empty(len(starts), np.int64)
    free = size
    firsts[-1] = size
    # Newest first, so that a tombstone is met before what it masks. row_of holds a row plus one, or -1 once masked.
    for user in range(len(starts) - 2, -1, -1):
        first = np.uint64(starts[user])
        end = np.uint64(starts[user + 1])
        for n in range(first, end):
            row_of[np.uint32(entries[n]["item"])] = 0
        for back in range(end - first):
            entry = entries[end - _ONE - back]
            item = np.uint32(entry["item"])
            kind = entry["kind"]
            if kind == _RETRACT or row_of[item] < 0:
                row_of[item] = -1
                continue
            row = np.uint64(row_of[item] - 1)
            bit = 1 << kind
            if row_of[item] == 0:
                row_of[item] = free
                row = np.uint64(free - 1)
                free = free - 1
                items[row] = item
                times[row] = entry["time"]
                kinds[row] = bit
                ratings[row] = 0
            elif not (bit & _VERDICTS and kinds[row] & _VERDICTS):
                kinds[row] |= bit
            if kind == _RATING:
                ratings[row] = entry["rating"]
        firsts[user] = free
    for user in range(len(firsts)):
        firsts[user] -= free
    return firsts, items[free:], kinds[free:], ratings[free:], times[free:]
