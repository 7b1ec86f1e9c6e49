"""Writing lists as JSON. In Python this would cost more than ranking them."""

import numpy as np

from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs

DECIMALS = 4
_LONGEST_NUMBER = 20
_LARGEST_SCORE = 1e13
_OPEN, _CLOSE, _COMMA, _MINUS, _POINT, _ZERO = b"[],-.0"


@inline
def _write_score(out: Bytes, at: int, score: float) -> int:
    left = int(min(abs(np.float64(score)), _LARGEST_SCORE) * 10**DECIMALS + 0.5)
    if score < 0 and left:
        out[at] = _MINUS
        at += 1
    digits, bound = DECIMALS + 1, 10 ** (DECIMALS + 1)
    while left >= bound:
        digits, bound = digits + 1, bound * 10
    for place in range(digits + 1):
        if place == DECIMALS:
            out[at + digits - place] = _POINT
        else:
            out[at + digits - place] = _ZERO + left % 10
            left //= 10
    return at + digits + 1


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
    out, cuts, at = np.empty(size, np.uint8), np.zeros(len(lengths) + 1, np.int64), 0
    for row in range(len(lengths)):
        for byte in head:
            out[at] = byte
            at += 1
        for place in range(lengths[row]):
            if place:
                out[at] = _COMMA
                at += 1
            out[at] = _OPEN
            for n in range(starts[items[row, place]], starts[items[row, place] + 1]):
                at += 1
                out[at] = text[n]
            out[at + 1] = _COMMA
            at = _write_score(out, at + 2, scores[row, place])
            out[at] = _CLOSE
            at += 1
        for byte in tail:
            out[at] = byte
            at += 1
        cuts[row + 1] = at
    return out[:at], cuts
