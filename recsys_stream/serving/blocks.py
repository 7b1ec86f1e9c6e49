"""Long replies that are computed and encoded a block at a time, so that the caller can pause or drop the work."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from recsys_stream.serving.replies import Entry, Listing

Element = TypeVar("Element")


class LazyListing(NamedTuple):
    """A listing whose items are those of `blocks`, and whose other fields are those of `envelope`.

    Each block is computed when it is asked for, so the listing can be read only once.
    """

    envelope: Listing
    blocks: Iterable[list[Entry]]

    def whole(self) -> Listing:
        """Compute all blocks, and return the complete listing."""
        return replace(self.envelope, items=list(chain.from_iterable(self.blocks)))

    def encoded(self) -> Iterator[bytes]:
        """The listing's JSON in pieces, one for each block."""
        return encode_in_blocks(self.envelope, "items", self.blocks)


def encode_in_blocks(envelope: msgspec.Struct, field: str, blocks: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Pieces of the envelope's JSON, in which the array `field` holds the elements of all blocks."""
    empty = msgspec.json.encode(replace(envelope, **{field: []}))
    before, opening, after = empty.partition(b'"%s":[' % field.encode())
    yield before + opening
    separator = b""
    for block in filter(None, blocks):
        yield separator + msgspec.json.encode(block)[1:-1]
        separator = b","
    yield after


def blocks_of(elements: Sequence[Element], size: int) -> Iterator[Sequence[Element]]:
    """Consecutive slices of `size` elements. The last may be shorter."""
    return (elements[first : first + size] for first in range(0, len(elements), size))
