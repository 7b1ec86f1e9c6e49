"""Writing lists as JSON.

With NumPy and msgspec a full batch takes about 15% more CPU time (`benchmarks.devices`).
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs

DECIMALS = 4
_TEN = np.uint64(10)
_UNIT = np.uint64(10**DECIMALS)
_LONGEST_NUMBER = 20
_LARGEST_SCORE = 1e13
_OPEN, _CLOSE, _COMMA, _MINUS, _POINT, _ZERO = b"[],-.0"


@borrowing
def _put(out: Bytes, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte  # An unsigned index spares Numba's handling of negative ones.
    return at + 1


@borrowing
def _put_run(out: Bytes, at: int, text: Bytes, first: int, end: int) -> int:
    while first < end:
        at = _put(out, at, text[np.uint64(first)])
        first = first + 1
    return at


@borrowing
def _put_score(out: Bytes, at: int, score: float) -> int:
    units = np.uint64(min(abs(np.float64(score)), _LARGEST_SCORE) * 10**DECIMALS + 0.5)
    if score < 0 and units:
        at = _put(out, at, _MINUS)
    whole = units // _UNIT
    part = units % _UNIT
    digits = 1
    bound = _TEN
    while whole >= bound:
        digits = digits + 1
        bound = bound * _TEN
    _put_digits(out, at, whole, digits)
    return _put_digits(out, _put(out, at + digits, _POINT), part, DECIMALS)


@borrowing
def _put_digits(out: Bytes, at: int, number: np.uint64, digits: int) -> int:
    for place in range(digits):
        _put(out, at + digits - 1 - place, _ZERO + int(np.int64(number % _TEN)))
        number //= _TEN
    return at + digits


@kernel
def render_lists(
    head: Bytes, tail: Bytes, items: Ints, scores: Floats, lengths: Ints, text: Bytes, starts: Longs
) -> tuple[Bytes, Longs]:
    """Each list as `head ["id",score],… tail`, end to end, and where each starts.

    Item n's id, as a JSON string, is `text[starts[n]:starts[n + 1]]`.
    """
    size = len(lengths) * (len(head) + len(tail))
    for row in range(len(lengths)):
        for item in items[row, : lengths[row]]:
            size += starts[item + 1] - starts[item] + _LONGEST_NUMBER + 4
    out = np.empty(size, np.uint8)
    cuts = np.zeros(len(lengths) + 1, np.int64)
    at = 0
    for row in range(len(lengths)):
        at = _put_run(out, at, head, 0, len(head))
        for place in range(lengths[row]):
            item = np.uint32(items[row, place])
            at = _put(out, _put(out, at, _COMMA) if place else at, _OPEN)
            at = _put(out, _put_run(out, at, text, starts[item], starts[item + 1]), _COMMA)
            at = _put(out, _put_score(out, at, scores[row, place]), _CLOSE)
        at = _put_run(out, at, tail, 0, len(tail))
        cuts[row + 1] = at
    return out[:at], cuts
