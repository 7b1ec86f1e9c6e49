"""The kernel behind `history.py` that merges events into histories.

A history is a run of entries (`schema.entry.ENTRY`), oldest first. Indexes are cast to unsigned
types, which spares Numba's handling of negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Records, Words
from recsys_stream.schema.entry import BY_CLICK, BY_INTEREST, BY_PURCHASE, ENTRY, MAX_IMPRESSIONS, MAX_REPEATS, REFERRAL
from recsys_stream.schema.kinds import Kind

_CLICK = int(Kind.CLICK)
_PURCHASE = int(Kind.PURCHASE)
_DISLIKE = int(Kind.DISLIKE)
_RETRACT = int(Kind.RETRACT)
_IMPRESSION = int(Kind.IMPRESSION)
_ERASE = int(Kind.ERASE)  # This type and those above it make no entry.
_BROWSING = 1 << Kind.VIEW | 1 << Kind.CLICK | 1 << Kind.INTERACTION | 1 << REFERRAL
# These state an opinion, or end all before them, so only the newest counts.
_WITHOUT_REPEATS = 1 << Kind.RATING | 1 << Kind.LIKE | 1 << Kind.DISLIKE | 1 << Kind.RETRACT

# One place in this many goes by time alone, so that a history full of ratings still learns what the user saw lately.
# A judgement: a tenth of the usual limit is 1,000 entries, which is many visits' worth.
_UNPROTECTED_ONE_IN = 10
# In a full history impressions keep one place in this many: the last few lists, whose copies must still be recognised.
_IMPRESSIONS_ONE_IN = 100

UNBOUNDED = 1 << 62
"""As a history's limit, this also lifts those on repeats and impressions."""


class HistoryColumns(NamedTuple):
    """The arrays of `Histories`. User u owns `entries[starts[u]:starts[u + 1]]`."""

    starts: Longs
    """[users + 1]"""
    entries: Records
    """[entries]"""
    erased: Longs
    """[users]: the time up to which each user has been erased."""


class EventColumns(NamedTuple):
    """The arrays of `EventTable`, each [events], as `history.event_columns` makes them."""

    users: Ints
    items: Ints
    kinds: Bytes
    ratings: Floats
    """Each event's rating or value."""
    times: Longs
    orders: Words
    """Empty if no event has an order."""
    origins: Words
    """Empty if no event names a reply."""


# Plain tuples pass between Python and Numba faster than named ones, so the calls that each event or read makes use
# these. They hold the fields of `HistoryColumns` and `EventColumns`, in order.
PlainHistories = tuple[Longs, Records, Longs]
PlainEvents = tuple[Ints, Ints, Bytes, Floats, Longs, Words, Words]


@kernel
def merge_entries(
    old: HistoryColumns, events: EventColumns, item_numbers: Ints, item_order: Ints, limit: int
) -> HistoryColumns:
    """Return the histories after the events, each with at most `limit` entries.

    `item_numbers` [items of the events] turns `events.items` into item numbers. `item_order` [all items] is each
    number's place among the sorted ids, which breaks ties in time.
    """
    n_users = len(old.starts) - 1
    erased = np.empty(n_users, np.int64)
    n_new = np.zeros(n_users, np.int64)
    for user in range(n_users):
        erased[user] = old.erased[user]
    _count_events(events, n_new, erased)

    # Lay out each user's old entries, and behind them their new ones.
    entries = np.empty(len(old.entries) + len(events.users) + len(events.origins), old.entries.dtype)
    firsts = np.zeros(n_users + 1, np.int64)
    ends = n_new  # The array is used again: each count is read before its place is written.
    longest = 0
    for user in range(n_users):
        length = old.starts[user + 1] - old.starts[user] + n_new[user]
        longest = max(longest, length)
        firsts[user + 1] = firsts[user] + length
        ends[user] = _copy(old.entries, old.starts[user], old.starts[user + 1], entries, firsts[user])
    _append_events(events, item_numbers, entries, ends)

    # Put each history in order, drop what it does not keep, and close the gaps.
    spare = np.empty(longest, old.entries.dtype)
    place_of = np.empty(len(item_order), np.int32)
    repeats = np.empty((min(longest, len(item_order)), _ERASE), np.uint8)
    starts = np.zeros(n_users + 1, np.int64)
    for user in range(n_users):
        _sort(entries, firsts[user], ends[user], spare, item_order)
        first_kept = _keep_newest(
            entries, firsts[user], ends[user], erased[user], place_of, repeats, limit != UNBOUNDED
        )
        first_kept = _evict(entries, first_kept, ends[user], limit)
        starts[user + 1] = _copy(entries, first_kept, ends[user], entries, starts[user])
    return HistoryColumns(starts, entries[: starts[-1]], erased)


@inline
def plain_entries(packed: Any) -> tuple[Longs, Records, bool]:
    """Return the `starts` and `entries` of one packed history, and whether it is *plain*.

    A plain history has only feedback and what withdraws it. Of any other, no entries are returned.
    """
    stored = np.frombuffer(packed, ENTRY)
    entries = np.empty(len(stored), ENTRY)
    is_plain = True
    for n in range(len(stored)):
        entries[n] = stored[n]
        is_plain &= entries[n]["kind"] < _IMPRESSION
    starts = np.zeros(2, np.int64)
    starts[1] = len(entries) if is_plain else 0
    return starts, entries[: starts[1]], is_plain


@borrowing
def _count_events(events: EventColumns, n_new: Longs, erased: Longs) -> None:
    """Count each user's new entries into `n_new`, and raise `erased` to the time of their latest erasure."""
    for n in range(len(events.users)):
        user = events.users[n]
        if events.kinds[n] < _ERASE:
            n_new[user] += 1 + _has_referral(events, n)
        elif events.kinds[n] == _ERASE:
            erased[user] = max(erased[user], events.times[n])


@borrowing
def _append_events(events: EventColumns, item_numbers: Ints, entries: Records, ends: Longs) -> None:
    """Write each event as an entry at its user's place in `ends`, and move that place on."""
    for n in range(len(events.users)):
        if events.kinds[n] < _ERASE:
            user = events.users[n]
            entry = entries[ends[user]]
            entry["time"] = events.times[n]
            entry["item"] = item_numbers[events.items[n]]
            entry["rating"] = events.ratings[n]
            entry["order"] = events.orders[n] if len(events.orders) else 0
            entry["kind"] = events.kinds[n]
            ends[user] += 1
            if events.kinds[n] == _IMPRESSION:
                entry["rating"] = 0
                entry["order"] = events.origins[n] if len(events.origins) else 0
            elif _has_referral(events, n):
                entries[ends[user]] = entry
                referral = entries[ends[user]]
                by_other = BY_CLICK if events.kinds[n] == _CLICK else BY_INTEREST
                referral["rating"] = BY_PURCHASE if events.kinds[n] == _PURCHASE else by_other
                referral["order"] = events.origins[n]
                referral["kind"] = REFERRAL
                ends[user] += 1


@borrowing
def _has_referral(events: EventColumns, n: int) -> bool:
    """Whether an event is feedback, other than a dislike, that names the reply which led to it."""
    kind = events.kinds[n]
    return bool(len(events.origins) > 0 and events.origins[n] != 0 and kind < _RETRACT and kind != _DISLIKE)


@borrowing
def _sort(entries: Records, first: int, end: int, spare: Records, item_order: Ints) -> None:
    """Sort `entries[first:end]`. This merge sort leaves ordered runs alone, so that appending costs one pass."""
    width = 1
    while width < end - first:
        for low in range(first, end - width, 2 * width):
            right = low + width
            high = min(low + 2 * width, end)
            if _in_order(entries[np.uint64(right - 1)], entries[np.uint64(right)], item_order):
                continue
            _copy(entries, low, right, spare, 0)
            left = 0
            out = low
            while left < width:
                if right == high or _in_order(spare[left], entries[right], item_order):
                    entries[out] = spare[left]
                    left += 1
                else:
                    entries[out] = entries[right]
                    right += 1
                out += 1
        width *= 2


@borrowing
def _in_order(a: np.void, b: np.void, item_order: Ints) -> bool:
    """Compare entries by (time, item id, type, order). Of two that are alike, the higher rating or value wins."""
    if a["time"] != b["time"]:
        return bool(a["time"] < b["time"])
    if a["item"] != b["item"]:
        return bool(item_order[a["item"]] < item_order[b["item"]])
    if a["kind"] != b["kind"]:
        return bool(a["kind"] < b["kind"])
    if a["order"] != b["order"]:
        return bool(a["order"] < b["order"])
    return bool(a["rating"] <= b["rating"])


@borrowing
def _keep_newest(
    entries: Records, first: int, end: int, erased: int, place_of: Ints, repeats: Bytes, is_bounded: bool
) -> int:
    """Move the newest distinct entries of each item and type to the end of the range, and return where they start.

    Entries at or before the time `erased` are dropped. `place_of` [all items] and `repeats` [the range's items, kinds]
    are scratch space.
    """
    for n in range(np.uint64(first), np.uint64(end)):
        place_of[np.uint32(entries[n]["item"])] = -1
    n_places = 0
    n_impressions = 0
    first_kept = end
    for back in range(end - first):
        entry = entries[np.uint64(end - 1 - back)]
        if entry["time"] <= erased:
            break
        if first_kept < end and is_copy(entry, entries[np.uint64(first_kept)]):
            continue
        kind = entry["kind"]
        if kind == _IMPRESSION:
            n_impressions += 1
            if is_bounded and n_impressions > MAX_IMPRESSIONS:
                continue
        elif is_bounded or _WITHOUT_REPEATS >> kind & 1:
            item = np.uint32(entry["item"])
            if place_of[item] < 0:
                place_of[item] = n_places
                for other_kind in range(_ERASE):
                    repeats[np.uint64(n_places), other_kind] = 0
                n_places += 1
            place = np.uint32(place_of[item])
            if repeats[place, kind] == (1 if _WITHOUT_REPEATS >> kind & 1 else MAX_REPEATS):
                continue
            repeats[place, kind] += 1
        first_kept -= 1
        entries[np.uint64(first_kept)] = entry
    return first_kept


@borrowing
def is_copy(a: np.void, b: np.void) -> bool:
    """Whether two entries are of the same event. Its rating or value may differ."""
    if a["time"] != b["time"] or a["item"] != b["item"]:
        return False
    return bool(a["kind"] == b["kind"] and a["order"] == b["order"])


@borrowing
def _evict(entries: Records, first: int, end: int, limit: int) -> int:
    """Move the `limit` entries that stay to the end of the range, and return where they start.

    Impressions go first, down to a few. Then the newest entries other than views, clicks and interactions are
    protected, and the other places go by time. Whatever withdraws or overrides an entry is protected alike, so that it
    is not dropped before that entry.
    """
    if end - first <= limit:
        return first
    n_impressions = 0
    n_protected = 0
    for n in range(first, end):
        if entries[n]["kind"] == _IMPRESSION:
            n_impressions += 1
        elif not _is_browsing(entries[n]):
            n_protected += 1
    left_by_others = limit - (end - first - n_impressions)
    impression_places = max(left_by_others, min(n_impressions, limit // _IMPRESSIONS_ONE_IN))
    protected_places = min(n_protected, limit - limit // _UNPROTECTED_ONE_IN)
    other_places = limit - protected_places - impression_places
    first_kept = end
    for n in range(end - 1, first - 1, -1):
        if entries[n]["kind"] == _IMPRESSION:
            if not impression_places:
                continue
            impression_places -= 1
        elif protected_places and not _is_browsing(entries[n]):
            protected_places -= 1
        elif other_places:
            other_places -= 1
        else:
            continue
        first_kept -= 1
        entries[first_kept] = entries[n]
    return first_kept


@borrowing
def _is_browsing(entry: np.void) -> bool:
    return bool(_BROWSING >> entry["kind"] & 1)


@borrowing
def _copy(source: Records, first: int, end: int, target: Records, at: int) -> int:
    """Copy `source[first:end]` to `target[at:]`, and return where the copy ends."""
    for n in range(np.uint64(end - first)):
        target[np.uint64(at) + n] = source[np.uint64(first) + n]
    return at + end - first
