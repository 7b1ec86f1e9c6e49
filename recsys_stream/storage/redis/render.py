"""A Numba kernel that writes a batch of ranked lists as JSON, in the form that `lists` describes.

Each `_put` function writes into the buffer `out` at the index `at`, and returns the index after what it wrote.

With NumPy and msgspec a full batch takes about 11% more CPU time (`benchmarks.devices`).
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs

DECIMALS = 4
"""Digits after the point in a stored score."""
_TEN = np.uint64(10)
_UNIT = np.uint64(10**DECIMALS)
_LONGEST_NUMBER = 20
"""Bytes reserved for a score: a sign, 14 digits, the point and the decimals."""
_LARGEST_SCORE = 1e13
"""Scores are clipped to this size, so that they fit that space and a 64-bit integer."""
_PUNCTUATION = 4
"""Bytes around an entry's id and score: two brackets and two commas."""
_OPEN = ord("[")
_CLOSE = ord("]")
_COMMA = ord(",")
_MINUS = ord("-")
_POINT = ord(".")
_ZERO = ord("0")


@borrowing
def _put(out: Bytes, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte  # An unsigned index spares Numba's handling of negative ones.
    return at + 1


@borrowing
def _put_run(out: Bytes, at: int, text: Bytes, first: int, end: int) -> int:
    """Copy `text[first:end]`."""
    while first < end:
        at = _put(out, at, text[np.uint64(first)])
        first = first + 1
    return at


@borrowing
def _put_score(out: Bytes, at: int, score: float) -> int:
    """Write a score, rounded to `DECIMALS` places."""
    units = np.uint64(min(abs(np.float64(score)), _LARGEST_SCORE) * 10**DECIMALS + 0.5)
    if score < 0 and units:
        at = _put(out, at, _MINUS)
    whole = units // _UNIT
    fraction = units % _UNIT
    digits = 1
    bound = _TEN
    while whole >= bound:
        digits = digits + 1
        bound = bound * _TEN
    at = _put_digits(out, at, whole, digits)
    at = _put(out, at, _POINT)
    return _put_digits(out, at, fraction, DECIMALS)


@borrowing
def _put_digits(out: Bytes, at: int, number: np.uint64, digits: int) -> int:
    """Write a number as exactly so many digits, with leading zeros."""
    for place in range(digits):
        _put(out, at + digits - 1 - place, _ZERO + int(np.int64(number % _TEN)))
        number //= _TEN
    return at + digits


@kernel
def render_lists(
    head: Bytes, tail: Bytes, items: Ints, scores: Floats, lengths: Ints, text: Bytes, starts: Longs
) -> tuple[Bytes, Longs]:
    """Write each list as `head ["id",score],… tail`, end to end in one buffer.

        head, tail      (bytes,)           the JSON before and after every list's entries
        items, scores   (lists, width)     item numbers and their scores, best first
        lengths         (lists,)           how much of each row is filled
        text, starts    (bytes,), (items + 1,)   item n's id, as a JSON string, is `text[starts[n]:starts[n + 1]]`

    Returns the buffer and its bounds, of shape (lists + 1,): list n is `buffer[bounds[n]:bounds[n + 1]]`.
    """
    size = len(lengths) * (len(head) + len(tail))
    for row in range(len(lengths)):
        for item in items[row, : lengths[row]]:
            size += starts[item + 1] - starts[item] + _LONGEST_NUMBER + _PUNCTUATION
    out = np.empty(size, np.uint8)
    bounds = np.zeros(len(lengths) + 1, np.int64)
    at = 0
    for row in range(len(lengths)):
        at = _put_run(out, at, head, 0, len(head))
        for place in range(lengths[row]):
            item = np.uint32(items[row, place])
            if place:
                at = _put(out, at, _COMMA)
            at = _put(out, at, _OPEN)
            at = _put_run(out, at, text, starts[item], starts[item + 1])
            at = _put(out, at, _COMMA)
            at = _put_score(out, at, scores[row, place])
            at = _put(out, at, _CLOSE)
        at = _put_run(out, at, tail, 0, len(tail))
        bounds[row + 1] = at
    return out[:at], bounds
