"""Top-k selection: the indexes of the k largest of a row of float32 scores.

Ties go to the index with the smaller `order[index]`, and no two indexes may have the same order. -inf and NaN are never
chosen, so fewer than k may come back.

Two vector passes cut the row down to little more than k candidates: one finds a threshold that k scores reach, and one
collects the scores that reach it. Only those are compared with each other.
"""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.simd import LANES, at_least, count_bits, load, maximum, store
from recsys_stream.schema.arrays import Floats, Ints, Longs

# Scores are read in blocks of 64, so that a comparison of one block gives one 64-bit mask.
_BLOCK = 64
_BLOCK_WIDTH = (0,) * (_BLOCK // LANES)
_LOWEST = np.finfo(np.float32).min
# Up to this many keys are sorted by counting, which is quadratic but has no branches. The best value is not recorded.
_FEW = 40


@kernel
def top_k(scores: Floats, k: int, order: Ints) -> Ints:
    """The indexes of the at most k best scores, best first. Shapes: `scores` [n]; `order` [at least n]."""
    return _best(np.ascontiguousarray(scores), k, order, np.True_)


@kernel
def select_k(scores: Floats, k: int, order: Ints) -> Ints:
    """The same indexes as `top_k`, in no particular order, which is quicker."""
    return _best(np.ascontiguousarray(scores), k, order, np.False_)


@kernel
def top_k_rows(scores: Floats, k: int, order: Ints) -> tuple[Ints, Floats, Ints]:
    """`top_k` of each row of `scores`, [rows, n].

    Returns the indexes [rows, k], their scores [rows, k], and how many each row has [rows]. A short row is filled
    with -1 and -inf.
    """
    indexes = np.empty((len(scores), k), np.int32)
    best = np.empty((len(scores), k), np.float32)
    lengths = np.empty(len(scores), np.int32)
    for row in range(len(scores)):
        top = top_k(scores[row], k, order)
        lengths[row] = len(top)
        for place in range(len(top)):
            indexes[row, place] = top[place]
            best[row, place] = scores[row, top[place]]
        for place in range(len(top), k):
            indexes[row, place] = -1
            best[row, place] = -np.inf
    return indexes, best, lengths


@kernel
def _best(scores: Floats, k: int, order: Ints, ranked: np.bool_) -> Ints:
    """The at most k best indexes, sorted if `ranked`. That is a NumPy bool, or Numba would compile once for each."""
    if len(order) < len(scores):
        raise ValueError("expected an order for every score")
    if k <= 0:
        return np.empty(0, np.int32)
    indexes = _reaching(scores, _threshold(scores, k))
    # One integer key holds the score and the tie order, so that one comparison decides.
    keys = np.empty(len(indexes), np.int64)
    for n in range(len(indexes)):
        index = np.uint32(indexes[n])
        keys[n] = (_ordinal(scores[index]) << 32) - order[index]
    _arrange(keys, indexes, k, ranked)
    return indexes[:k]


@inline
def _ordinal(score: np.float32) -> np.int64:
    """An integer that sorts as the float32 does, with one value for both zeros."""
    bits = np.int64(np.float32(score).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@inline
def _from_ordinal(ordinal: np.int64) -> np.float32:
    """The inverse of `_ordinal`."""
    return np.int32(ordinal if ordinal >= 0 else -ordinal | 0x80000000).view(np.float32)


@inline
def _threshold(scores: Floats, k: int) -> np.float32:
    """A value that k scores reach, and few more.

    The scores are dealt into 2k or more groups. Whatever k of the groups' maxima reach, k scores reach too. Such a
    value is found by bisection, which stops once at most a sixteenth more than k maxima reach it.
    """
    if k > len(scores) // 2 - _BLOCK:
        return _LOWEST
    maxima = np.empty((2 * k // _BLOCK + 1) * _BLOCK, np.float32)
    for group in range(len(maxima)):
        maxima[group] = -np.inf
    group = 0
    for first in range(0, len(scores) - _BLOCK + 1, _BLOCK):
        store(maxima, group, maximum(load(scores, first, _BLOCK_WIDTH), load(maxima, group, _BLOCK_WIDTH)))
        group = group + _BLOCK if group + _BLOCK < len(maxima) else 0
    low = _ordinal(_LOWEST)
    high = _ordinal(np.float32(np.inf))
    reach_low = len(maxima)
    while high - low > 1 and reach_low > k + k // 16:
        middle = (low + high) >> 1
        reach_middle = 0
        for group in range(0, len(maxima), _BLOCK):
            reach_middle += count_bits(at_least(load(maxima, group, _BLOCK_WIDTH), _from_ordinal(middle)))
        if reach_middle >= k:
            low = middle
            reach_low = reach_middle
        else:
            high = middle
    return _from_ordinal(low)


@inline
def _reaching(scores: Floats, threshold: np.float32) -> Ints:
    """The indexes of the scores that are at least `threshold`."""
    masks = np.empty(len(scores) // _BLOCK, np.int64)
    count = 0
    for block in range(len(masks)):
        masks[block] = at_least(load(scores, block * _BLOCK, _BLOCK_WIDTH), threshold)
        count += count_bits(masks[block])
    indexes = np.empty(count + _BLOCK, np.int32)
    count = 0
    for block in range(len(masks)):
        mask = masks[block]
        while mask:
            lowest_set_bit = count_bits(~mask & (mask - 1))
            indexes[np.uint64(count)] = block * _BLOCK + lowest_set_bit
            mask = mask & (mask - 1)
            count += 1
    # The scores after the last whole block. One that falls short is overwritten by the next.
    for index in range(len(masks) * _BLOCK, len(scores)):
        indexes[count] = index
        count += scores[index] >= threshold
    return indexes[:count]


@inline
def _arrange(keys: Longs, indexes: Ints, k: int, ranked: np.bool_) -> None:
    """Move the k indexes with the largest keys to the front: a quicksort that skips the parts nobody will read.

    It works on the range `first:end`. The ends of the ranges that still wait, further right, are on a stack.
    """
    first = 0
    end = len(keys)
    stack = np.empty(len(keys) + 1, np.int32)
    depth = 0
    while first < k:
        if ranked or end > k:
            if end - first > _FEW:
                stack[depth] = end
                depth += 1
                end = _partition(keys, indexes, first, end)
                continue
            _sort_few(keys[first:end], indexes[first:end], stack[depth:])
        if depth == 0:
            break
        first = end + 1
        depth -= 1
        end = stack[depth]


@inline
def _partition(keys: Longs, indexes: Ints, first: int, end: int) -> int:
    """Put larger keys before a pivot and the rest after it, without branches. Returns the pivot's place."""
    last = end - 1
    quarter = (end - first) // 4
    # The pivot is the median of three.
    a = first + quarter
    b = first + 2 * quarter
    c = last - quarter
    if (keys[a] < keys[b]) == (keys[b] < keys[c]):
        pivot = b
    elif (keys[b] < keys[a]) == (keys[a] < keys[c]):
        pivot = a
    else:
        pivot = c
    _swap(keys, indexes, pivot, last)
    cut = first
    bound = keys[last]
    for n in range(first, last):
        larger = keys[np.uint64(n)] > bound
        _swap(keys, indexes, n, cut)
        cut += larger
    _swap(keys, indexes, cut, last)
    return cut


@inline
def _swap(keys: Longs, indexes: Ints, left: int, right: int) -> None:
    # Unsigned places spare Numba's handling of negative ones.
    a = np.uint64(left)
    b = np.uint64(right)
    keys[a], keys[b] = keys[b], keys[a]
    indexes[a], indexes[b] = indexes[b], indexes[a]


@inline
def _sort_few(keys: Longs, indexes: Ints, scratch: Ints) -> None:
    """Sort `indexes` by falling key. Each one's place is the number of larger keys, and counting needs no branch."""
    for n in range(len(keys)):
        scratch[n] = indexes[n]
    for n in range(len(keys)):
        place = 0
        for other in range(len(keys)):
            place += keys[other] > keys[n]
        indexes[np.uint64(place)] = scratch[n]
