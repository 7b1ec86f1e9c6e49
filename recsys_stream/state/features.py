"""Features of items and users: hashes of their words, categories and attributes. They depend on no model."""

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
from recsys_stream.state.words import DIGIT, GAP, LETTER, UNSPACED, hash_words

LONGEST_TEXT = 1000
"""The characters of a title or a description that are read."""

# Thai and Lao, Myanmar, Khmer, Japanese, and Chinese.
_UNSPACED = (0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)
_BANDS_PER_DOUBLING = 1, 4


class Bags(NamedTuple):
    """Row n has the features `hashes[starts[n]:starts[n + 1]]`."""

    starts: Longs
    hashes: Ints

    def owners(self) -> Longs:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def of_texts(texts: Sequence[str], field: str) -> Bags:
    """The same word in two fields is two features."""
    folded = [unicodedata.normalize("NFKC", text[:LONGEST_TEXT]).casefold() for text in texts]
    codes = np.frombuffer("".join(folded).encode("utf-32-le"), np.uint32).copy()
    return Bags(*hash_words(codes, np.array([0, *accumulate(map(len, folded))], np.int64), _classes(), _hash(field)))


def of_names(rows: Iterable[Iterable[str]]) -> Bags:
    """Each name, such as a category, is one feature."""
    hashes = [[_hash(name) for name in names] for names in rows]
    starts = np.array([0, *accumulate(map(len, hashes))], np.int64)
    return Bags(starts, np.fromiter(chain.from_iterable(hashes), np.int32))


def of_attributes(rows: Iterable[str]) -> Bags:
    """From users' attributes as JSON."""
    return of_names(_attribute_names(attributes) for attributes in rows)


def _attribute_names(attributes: str) -> Iterator[str]:
    for name, given in msgspec.json.decode(attributes).items():
        for value in given if isinstance(given, list) else [given]:
            yield f"{name}\0{value}".removesuffix(".0")
            # A number may be a code or a quantity. As a quantity it shares bands with those near it.
            if type(value) in (int, float) and value:
                for bands in _BANDS_PER_DOUBLING:
                    yield f"{name}\0{bands}\0{value > 0}\0{math.floor(bands * math.log2(abs(value)))}"


def _hash(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


@cache
def _classes() -> Bytes:
    """The class of every character. Those past the basic plane, such as emoji, count one by one."""
    classes = np.full(0x110000, UNSPACED, np.uint8)
    by_category = {"L": LETTER, "M": LETTER, "N": DIGIT}
    classes[:0x10000] = [by_category.get(unicodedata.category(chr(code))[0], GAP) for code in range(0x10000)]
    for first, end in _UNSPACED:
        classes[first:end][classes[first:end] == LETTER] = UNSPACED
    return classes
