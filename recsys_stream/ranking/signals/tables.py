"""The item tables that the signals' kernels read, as named records of arrays.

Kernels cannot read the model's dataclasses. These records share their memory, and copy nothing.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.vectors import dot
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.state.statistics.trends import Trends


class FactorTables(NamedTuple):
    """Every item's taste (implicit-feedback ALS) vectors. `ranking/live_factors.py` keeps them up to date.

    The first four come from the model, and end with its last item. The others cover every item.
    """

    known: Mask
    """[model's item]: whether the item had events in training."""
    taste: Floats
    """[model's item, rank]: the trained factors."""
    inverse_lengths: Floats
    """[model's item]: what turns those into a unit vector, or 0 if they are all zeros."""
    mean_direction: Floats
    """[rank]: the mean of those unit vectors over the training rows."""
    placed_rows: Ints
    """[item]: the row of `placed` for an item that the model does not know, and otherwise 0."""
    placed: Floats
    """[row, rank]: factors of items that were placed (folded in) after training. Row 0 is zeros."""
    cooccurrence: Floats
    """[item, rank]: the co-occurrence embeddings of `cooccurrence.py`."""


class LiveTables(NamedTuple):
    """The tables that change with events."""

    trends: Trends
    factors: FactorTables


class RatingSignalTables(NamedTuple):
    """The parts of the rating head that signals use. The arrays end with the last item that the head knows."""

    factors: Floats
    biases: Floats
    counts: Longs
    """Each item's number of ratings at training time."""
    sums: Doubles
    """The sum of those ratings."""
    mean: float
    unrated_bias: float
    """The bias of an item that the head does not know."""
    shrinkage: float
    """The strength of the prior on an item's bias, in ratings."""
    unit: float
    """One over the standard deviation of ratings, or 0 if they do not differ."""


class FollowTable(NamedTuple):
    """For each item, the items that users tend to choose soon after it or just before it, as of the last training.

    Item i's neighbours are `neighbours[starts[i]:starts[i + 1]]`, strongest first.
    """

    starts: Longs
    neighbours: Ints
    strengths: Floats


class TasteMoments(NamedTuple):
    """Moments of the trained item factors, from which a user's scores are standardised without scoring every item."""

    mean: Floats
    """[rank]"""
    covariance: Floats
    """[rank, rank]"""
    deviation: float
    """The standard deviation of a typical unit vector's scores over all items."""


@borrowing
def is_trained(factors: FactorTables, item: np.uint32) -> bool:
    """Whether the item's factors are in `factors.taste`, and not in `factors.placed`."""
    return bool(item < min(len(factors.known), len(factors.taste)) and factors.known[item])


@borrowing
def inverse_length_of(factors: FactorTables, item: np.uint32) -> np.float32:
    """What turns the item's factors, trained or placed, into a unit vector. It is finite for factors of zeros."""
    if is_trained(factors, item):
        return np.float32(factors.inverse_lengths[item])
    vector = factors.placed[factors.placed_rows[item]]
    return np.float32(np.float32(1) / np.sqrt(dot(vector, vector) + np.float32(1e-30)))
