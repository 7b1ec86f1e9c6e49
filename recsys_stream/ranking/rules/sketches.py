"""Item sketches: one short vector for each item, whose dot products say how alike two items look in a list.

A sketch joins two unit vectors: the item's taste factors, and a random projection of its title's words (weighted by
inverse document frequency) and its categories. So likeness is a weighted mean of the two cosines.
"""

import threading

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.model.model import Model
from recsys_stream.numerics.hashing import mixed
from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.vectors import unit_rows
from recsys_stream.schema.arrays import Floats, Ints, Mask, SignedBytes
from recsys_stream.state.descriptions import Descriptions, with_room
from recsys_stream.state.features import Bags

Sketches = SignedBytes

SKETCH_LENGTH = 127
"""The Euclidean length of a sketch, which is the most that its 8-bit entries can hold."""
SKETCH_RUN = 128
"""A sketch is padded with zeros to a multiple of this many entries, which a kernel multiplies at once."""

# One dimension for each bit of a hash. Unrelated texts then have cosines of about ±1/8.
_TEXT_DIMENSIONS = 64
# The text's share of the likeness. Of 0.5, 0.75 and 1, it left the fewest near-duplicates for the same cost in NDCG on
# Online Retail's validation tail.
_TEXT_SHARE = 0.75
# The weight of the categories beside the title's 1. A judgement: many items of one category are no duplicates.
_CATEGORY_WEIGHT = 0.6
# Words are counted in this many buckets of their hashes, which keeps the model's table at 64 KB.
_WORD_BUCKETS = 1 << 14
# A word in fewer than this share of the titles weighs no more than one in this share. Without the limit, the one
# word that tells two near-duplicates apart would outweigh all that they share. A judgement.
_RAREST_SHARE = 0.02
# The weights are counted on at most this many titles, which bounds the time.
_MOST_TITLES = 50_000
# Making any sketches costs about as much as making a few hundred, so this many more are made each time. A judgement.
_MADE_AHEAD = 256


def word_weights(descriptions: Descriptions, items: Ints) -> Floats:
    """[buckets]: the inverse document frequency of the words in these items' titles. Empty if they have none."""
    titles = descriptions.field("title", items[:: 1 + len(items) // _MOST_TITLES])
    n_titles = np.count_nonzero(np.diff(titles.starts))
    if not n_titles:
        return np.zeros(0, np.float32)
    shares = np.bincount(titles.hashes % _WORD_BUCKETS, minlength=_WORD_BUCKETS) / n_titles
    return np.asarray(np.log1p(1 / np.maximum(shares, _RAREST_SHARE)), np.float32)


class ItemSketches:
    """The sketches under one model. Each is made when it is first needed, and again when its description changes.

    Threads may share it while the descriptions stand still.
    """

    def __init__(self, model: Model, descriptions: Descriptions) -> None:
        self._model = model
        self._descriptions = descriptions
        self._revision = descriptions.revision
        self._rank = model.taste.item_factors.shape[1]
        self._dimensions = self._rank + _TEXT_DIMENSIONS
        self._table: Sketches = np.zeros((0, self._dimensions + -self._dimensions % SKETCH_RUN), np.int8)
        self._is_made: Mask = np.zeros(0, np.bool_)
        self._lock = threading.Lock()

    def covering(self, items: Ints, n_items: int) -> Sketches:
        """[at least n_items, dimensions]: a table in which these items have their sketches. Item -1 is padding."""
        with self._lock:
            if len(self._table) <= n_items:
                # A spare row at the end serves item -1.
                self._is_made[-1:] = False
                self._table = with_room(self._table, n_items + 1)
                self._is_made = with_room(self._is_made, n_items + 1)
                self._is_made[-1] = True
            if self._revision != self._descriptions.revision:
                self._is_made[self._descriptions.changed_since(self._revision)] = False
                self._revision = self._descriptions.revision
            if not _are_made(self._is_made, items.ravel()):
                others = np.flatnonzero(~self._is_made[:n_items])[:_MADE_AHEAD]
                missing = np.union1d(items[~self._is_made[items]], others).astype(np.int32)
                self._table[missing, : self._dimensions] = self._sketches_of(missing)
                self._is_made[missing] = True
            return self._table

    def _sketches_of(self, items: Ints) -> Sketches:
        model = self._model
        factors = np.zeros((len(items), self._rank), np.float32)
        is_trained = items < model.n_items
        is_trained[is_trained] = model.known[items[is_trained]]
        factors[is_trained] = model.taste.item_factors[items[is_trained]]
        title = _projected(self._descriptions.field("title", items), model.variety.word_weights)
        categories = _projected(self._descriptions.field("categories", items), np.zeros(0, np.float32))
        text = unit_rows(title + _CATEGORY_WEIGHT * categories)
        joined = np.hstack([unit_rows(factors) * (1 - _TEXT_SHARE) ** 0.5, text * _TEXT_SHARE**0.5])
        return np.asarray(np.rint(SKETCH_LENGTH * unit_rows(joined)), np.int8)


@kernel
def _are_made(is_made: Mask, items: Ints) -> bool:
    all_made = True
    for item in items:
        all_made &= is_made[item]
    return all_made


def _projected(bags: Bags, bucket_weights: Floats) -> Floats:
    """[bags, dimensions]: the unit vector of the weighted sum of each bag's features, each a vector of random signs."""
    n_features = len(bags.hashes)
    bits = np.unpackbits(mixed(bags.hashes).view(np.uint8)).reshape(n_features, _TEXT_DIMENSIONS)
    weights = bucket_weights[bags.hashes % _WORD_BUCKETS] if len(bucket_weights) else np.ones(n_features, np.float32)
    by_bag = csr_array((weights, np.arange(n_features), bags.starts), shape=(len(bags.starts) - 1, n_features))
    return unit_rows(by_bag @ (2 * bits.astype(np.float32) - 1))
