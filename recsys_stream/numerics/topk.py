"""The best k of a row of scores. Ties go to the smaller `order[item]`; -inf and NaN are never chosen.

Scores are float32, and no two items have the same order.
Two vector passes cut the row down to little more than k items, and only those are compared with each other.
"""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.simd import at_least, count_bits, load, maximum, store
from recsys_stream.schema.arrays import Floats, Ints, Longs

_BLOCK = 64
_WIDTH = (0, 0, 0, 0)
_LOWEST = np.finfo(np.float32).min
_FEW = 40


@kernel
def top_k(scores: Floats, k: int, order: Ints) -> Ints:
    """The at most k best items, best first."""
    return _best(np.ascontiguousarray(scores), k, order, np.True_)


@kernel
def select_k(scores: Floats, k: int, order: Ints) -> Ints:
    """The same items as `top_k`, in no particular order."""
    return _best(np.ascontiguousarray(scores), k, order, np.False_)


@kernel
def top_k_rows(scores: Floats, k: int, order: Ints) -> tuple[Ints, Floats, Ints]:
    """`top_k` of each row: items, their scores and the lists' lengths. Short lists are filled with -1 and -inf."""
    items = np.empty((len(scores), k), np.int32)
    best = np.empty((len(scores), k), np.float32)
    lengths = np.empty(len(scores), np.int32)
    for row in range(len(scores)):
        top = top_k(scores[row], k, order)
        lengths[row] = len(top)
        for place in range(len(top)):
            items[row, place] = top[place]
            best[row, place] = scores[row, top[place]]
        for place in range(len(top), k):
            items[row, place] = -1
            best[row, place] = -np.inf
    return items, best, lengths


@kernel
def _best(scores: Floats, k: int, order: Ints, ranked: np.bool_) -> Ints:
    if len(order) < len(scores):
        raise ValueError("expected an order for every score")
    if k <= 0:
        return np.empty(0, np.int32)
    items = _reaching(scores, _threshold(scores, k))
    keys = np.empty(len(items), np.int64)
    for n in range(len(items)):
        item = np.uint32(items[n])
        keys[n] = (_ordinal(scores[item]) << 32) - order[item]
    _arrange(keys, items, k, ranked)
    return items[:k]


@inline
def _ordinal(score: np.float32) -> np.int64:
    """An integer that sorts as the float32 does, with one value for both zeros."""
    bits = np.int64(np.float32(score).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@inline
def _from_ordinal(ordinal: np.int64) -> np.float32:
    return np.int32(ordinal if ordinal >= 0 else -ordinal | 0x80000000).view(np.float32)


@inline
def _threshold(scores: Floats, k: int) -> np.float32:
    """A score that k items reach, and few more: about the k-th largest of the maxima of 2k or more strided groups."""
    if k > len(scores) // 2 - _BLOCK:
        return _LOWEST
    maxima = np.empty((2 * k // _BLOCK + 1) * _BLOCK, np.float32)
    for group in range(len(maxima)):
        maxima[group] = -np.inf
    group = 0
    for first in range(0, len(scores) - _BLOCK + 1, _BLOCK):
        store(maxima, group, maximum(load(scores, first, _WIDTH), load(maxima, group, _WIDTH)))
        group = group + _BLOCK if group + _BLOCK < len(maxima) else 0
    low = _ordinal(_LOWEST)
    high = _ordinal(np.float32(np.inf))
    count = len(maxima)
    while high - low > 1 and count > k + k // 16:
        middle = (low + high) >> 1
        reach = 0
        for group in range(0, len(maxima), _BLOCK):
            reach += count_bits(at_least(load(maxima, group, _WIDTH), _from_ordinal(middle)))
        low, high, count = (middle, high, reach) if reach >= k else (low, middle, count)
    return _from_ordinal(low)


@inline
def _reaching(scores: Floats, threshold: np.float32) -> Ints:
    """The items whose score is at least `threshold`."""
    masks = np.empty(len(scores) // _BLOCK, np.int64)
    count = 0
    for block in range(len(masks)):
        masks[block] = at_least(load(scores, block * _BLOCK, _WIDTH), threshold)
        count += count_bits(masks[block])
    items = np.empty(count + _BLOCK, np.int32)
    count = 0
    for block in range(len(masks)):
        mask = masks[block]
        while mask:
            items[np.uint64(count)] = block * _BLOCK + count_bits(~mask & (mask - 1))
            mask = mask & (mask - 1)
            count = count + 1
    for item in range(len(masks) * _BLOCK, len(scores)):
        items[count] = item
        count += scores[item] >= threshold
    return items[:count]


@inline
def _arrange(keys: Longs, items: Ints, k: int, ranked: np.bool_) -> None:
    """Move the k items with the largest keys to the front: a quicksort that skips the parts nobody will read."""
    first = 0
    end = len(keys)
    waiting = np.empty(len(keys) + 1, np.int32)
    depth = 0
    while first < k:
        if ranked or end > k:
            if end - first > _FEW:
                waiting[depth] = end
                depth = depth + 1
                end = _partition(keys, items, first, end)
                continue
            _sort_few(keys[first:end], items[first:end], waiting[depth:])
        if depth == 0:
            break
        first = end + 1
        end = waiting[depth - 1]
        depth = depth - 1


@inline
def _partition(keys: Longs, items: Ints, first: int, end: int) -> int:
    """Put larger keys before a pivot and the rest after it, without branches. Returns the pivot's place."""
    last = end - 1
    quarter = (end - first) // 4
    a = first + quarter
    b = first + 2 * quarter
    c = last - quarter
    pivot = b if (keys[a] < keys[b]) == (keys[b] < keys[c]) else a if (keys[b] < keys[a]) == (keys[a] < keys[c]) else c
    _swap(keys, items, pivot, last)
    cut = first
    bound = keys[last]
    for n in range(first, last):
        larger = keys[np.uint64(n)] > bound
        _swap(keys, items, n, cut)
        cut += larger
    _swap(keys, items, cut, last)
    return cut


@inline
def _swap(keys: Longs, items: Ints, left: int, right: int) -> None:
    # Unsigned indexes spare Numba's handling of negative ones.
    a = np.uint64(left)
    b = np.uint64(right)
    keys[a], keys[b], items[a], items[b] = keys[b], keys[a], items[b], items[a]


@inline
def _sort_few(keys: Longs, items: Ints, spare: Ints) -> None:
    """An item's place is the number of larger keys. Counting them needs no branch."""
    for n in range(len(keys)):
        spare[n] = items[n]
    for n in range(len(keys)):
        place = 0
        for other in range(len(keys)):
            place += keys[other] > keys[n]
        items[np.uint64(place)] = spare[n]
