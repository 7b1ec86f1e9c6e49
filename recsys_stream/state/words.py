"""Cutting text into words, and hashing them."""

import numpy as np
from numpy.typing import NDArray

from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Bytes, Ints, Longs

GAP, LETTER, DIGIT, UNSPACED = range(4)
"""The classes of characters. Scripts that put no spaces between words are UNSPACED."""

_STEM = 5
_FNV_PRIME = 16777619
_BITS = 0x7FFFFFFF


@kernel
def hash_words(text: NDArray[np.uint32], starts: Longs, classes: Bytes, seed: int) -> tuple[Longs, Ints]:
    """Where the hashes of each text `text[starts[n]:starts[n + 1]]` start, and the hashes.

    A long word also gives its first letters, which stand in for its stem, and a number all but its last digit, which
    makes a decade of a year. An unspaced script gives each pair of neighbouring characters.
    """
    firsts = np.zeros(len(starts), np.int64)
    hashes = np.empty(len(text), np.int32)
    count = 0
    for n in range(len(starts) - 1):
        first = starts[n]
        end = starts[n + 1]
        while first < end:
            kind = classes[text[first]]
            last = first + 1
            while last < end and classes[text[last]] == kind and (kind != UNSPACED or last < first + 2):
                last += 1
            stem = last - first - 1 if kind == DIGIT else _STEM
            word = seed
            for at in range(first, first if kind == GAP else last):
                if at - first == stem and stem > 1:
                    hashes[count] = word ^ 1
                    count += 1
                word = (word ^ text[at]) * _FNV_PRIME & _BITS
            if kind != GAP:
                hashes[count] = word
                count += 1
            first = first + 1 if kind == UNSPACED else last
        firsts[n + 1] = count
    return firsts, hashes[:count]
