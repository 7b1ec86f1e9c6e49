"""The tokeniser for items' titles and descriptions: it cuts text into words and hashes them, in any script.

`features.py` prepares the text and calls it. A word's hash is FNV-1a over its code points, cut to 31 bits.
"""

import numpy as np
from numpy.typing import NDArray

from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Bytes, Ints, Longs

SEPARATOR, LETTER, DIGIT, UNSPACED = range(4)
"""The classes of characters. Scripts that put no spaces between words are UNSPACED."""

# The letters that serve as a word's stem. A judgement: it needs no stemmer for each language.
_STEM_LETTERS = 5
_FNV_PRIME = 16777619
_HASH_MASK = 0x7FFFFFFF


@kernel
def hash_words(text: NDArray[np.uint32], starts: Longs, classes: Bytes, seed: int) -> tuple[Longs, Ints]:
    """Hash the words of each text `text[starts[n]:starts[n + 1]]`. Returns starts [texts + 1] and hashes [words].

    `text` is [characters] of code points, and `classes` gives the class of every code point. A long word also yields
    its first letters, which serve as its stem, and a number all but its last digit, which makes a decade of a year. An
    unspaced script yields each pair of neighbouring characters.
    """
    hash_starts = np.zeros(len(starts), np.int64)
    hashes = np.empty(len(text), np.int32)
    count = 0
    for n in range(len(starts) - 1):
        first = starts[n]
        text_end = starts[n + 1]
        while first < text_end:
            # The word is `text[first:end]`.
            kind = classes[text[first]]
            furthest = min(first + 2, text_end) if kind == UNSPACED else text_end
            end = first + 1
            while end < furthest and classes[text[end]] == kind:
                end += 1

            if kind != SEPARATOR:
                stem_length = end - first - 1 if kind == DIGIT else _STEM_LETTERS
                word = seed
                for at in range(first, end):
                    if at - first == stem_length and stem_length > 1:
                        hashes[count] = word ^ 1  # The flipped bit tells a stem from a whole word of those letters.
                        count += 1
                    word = (word ^ text[at]) * _FNV_PRIME & _HASH_MASK
                hashes[count] = word
                count += 1
            first = first + 1 if kind == UNSPACED else end
        hash_starts[n + 1] = count
    return hash_starts, hashes[:count]
