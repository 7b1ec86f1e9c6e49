"""Hashed features of items and users: bags of words, of categories and of attributes (the hashing trick).

The content model learns from them where to place an item or a user that has no events yet. A feature is a 31-bit hash,
so there is no vocabulary to keep, and features depend on no model.
"""

import math
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import NamedTuple

import msgspec
import numpy as np

from recsys_stream.schema.arrays import Bytes, Ints, Longs
from recsys_stream.state.words import DIGIT, LETTER, SEPARATOR, UNSPACED, hash_words

LONGEST_TEXT = 1000
"""The characters of a title or a description that are read. A judgement, which bounds the work for one item."""

# The code points of scripts with no spaces between words: Thai and Lao, Myanmar, Khmer, Japanese, and Chinese.
_UNSPACED_RANGES = (0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)
# A numeric attribute falls into one coarse and one fine band on a log scale. Their widths are a judgement.
_BANDS_PER_DOUBLING = 1, 4


class Bags(NamedTuple):
    """A bag of features for each of some items or users. Row n has `hashes[starts[n]:starts[n + 1]]`."""

    starts: Longs
    hashes: Ints

    def owners(self) -> Longs:
        """Return the row that each hash belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def of_texts(texts: Sequence[str], field: str) -> Bags:
    """Return the bag of words of each text. `field` seeds the hash, so one word in two fields is two features."""
    folded = [unicodedata.normalize("NFKC", text[:LONGEST_TEXT]).casefold() for text in texts]
    codes = np.frombuffer("".join(folded).encode("utf-32-le"), np.uint32).copy()
    starts = np.array([0, *accumulate(map(len, folded))], np.int64)
    return Bags(*hash_words(codes, starts, _classes(), _hash(field)))


def of_names(rows: Iterable[Iterable[str]]) -> Bags:
    """Return a bag for each row of names, such as categories. Each whole name is one feature."""
    hashes = [[_hash(name) for name in names] for names in rows]
    starts = np.array([0, *accumulate(map(len, hashes))], np.int64)
    return Bags(starts, np.fromiter(chain.from_iterable(hashes), np.int32))


def of_attributes(rows: Iterable[str]) -> Bags:
    """Return a bag for each user's attributes, which are given as JSON."""
    return of_names(_attribute_names(attributes) for attributes in rows)


def _attribute_names(attributes: str) -> Iterator[str]:
    """Yield a feature name for each value of each attribute. The numbers 3 and 3.0 get the same one."""
    for name, given in msgspec.json.decode(attributes).items():
        values = given if isinstance(given, list) else [given]
        for value in values:
            yield f"{name}\0{value}".removesuffix(".0")
            # A number may be a code or a quantity. As a quantity it shares bands with those near it.
            if type(value) in (int, float) and value:
                for bands in _BANDS_PER_DOUBLING:
                    band = math.floor(bands * math.log2(abs(value)))
                    yield f"{name}\0{bands}\0{value > 0}\0{band}"


def _hash(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


@cache
def _classes() -> Bytes:
    """Return the class of every code point. Those past the basic plane, such as emoji, count as UNSPACED."""
    classes = np.full(0x110000, UNSPACED, np.uint8)
    by_category = {"L": LETTER, "M": LETTER, "N": DIGIT}
    classes[:0x10000] = [by_category.get(unicodedata.category(chr(code))[0], SEPARATOR) for code in range(0x10000)]
    for first, end in _UNSPACED_RANGES:
        classes[first:end][classes[first:end] == LETTER] = UNSPACED
    return classes
