"""A linear map from sparse features, such as words and categories, to the trained heads' vectors.

It gives a vector to an item or a user that has features but no events. The idea is that of Gantner et al., "Learning
Attribute-to-Feature Mappings for Cold-Start Recommendations", 2010. Here the map is a weighted ridge regression from
the features x of the trained rows to their vectors y:

    m(x) = ȳ + (x - x̄) W        W minimises Σ t (y - m(x))² + λ ‖W‖²

The trust t is a sample weight: how well events have determined that component of that row's vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.numerics.sparse import add_products
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask
from recsys_stream.state.features import Bags

# The largest vocabulary, which limits the model's size. Set by judgement.
_MOST_FEATURES = 1 << 15
# λ, in rows of average trust. Chosen on withheld items of ml-latest-small and MovieTweetings.
_RIDGE = np.float32(7)
# Steps of conjugate gradients. How the number was chosen is not recorded.
_STEPS = 15
# Keeps a division by zero from giving NaN.
_TINY = np.float32(1e-30)


@dataclass(frozen=True)
class FeatureMap:
    """The fitted map: a row's vector is `usual + features @ weights - centre`.

    Features come in *fields*, such as the title and the categories. Each of a field's n features has the value 1 / √n.
    """

    vocabulary: Ints
    """The sorted hashes of the features that at least two training rows had. Other features are ignored."""
    weights: Floats
    """W, [vocabulary, vector length]."""
    centre: Floats
    """x̄ W."""
    usual: Floats
    """ȳ, the mean vector."""

    @classmethod
    def fit(cls, fields: Sequence[Bags], vectors: Floats, trust: Floats) -> "FeatureMap | None":
        """Fit the map to `vectors`, [rows, vector length]. `trust` has the same shape.

        Returns None if no two rows share a feature.
        """
        vocabulary = _vocabulary(fields)
        if not len(vocabulary):
            return None
        entries = _entries(fields, vocabulary)
        features = csr_array((entries.values, (entries.rows, entries.columns)), shape=(len(vectors), len(vocabulary)))
        shares = trust / (trust.sum(axis=0) + _TINY)
        # In each column, the trusts that are not 0 now have a mean of 1.
        trust = shares * np.count_nonzero(trust, axis=0).astype(np.float32)
        feature_means = features.T @ shares
        usual = (shares * vectors).sum(axis=0)
        weights = _solve(features, feature_means, trust, right_side=features.T @ (trust * (vectors - usual)))
        centre = (feature_means * weights).sum(axis=0)
        return cls(vocabulary, np.ascontiguousarray(weights, np.float32), centre, usual)

    def deviations(self, fields: Sequence[Bags]) -> tuple[Floats, Mask]:
        """Each row's vector less the mean vector, and whether the map knows any of its features.

        A row with no known feature gets zeros.
        """
        entries = _entries(fields, self.vocabulary)
        n_rows = len(fields[0].starts) - 1
        sums = np.zeros((n_rows, len(self.centre)), np.float32)
        add_products(entries.values, entries.rows, entries.columns, self.weights, sums)
        recognised = np.bincount(entries.rows, minlength=n_rows) > 0
        return (sums - self.centre) * recognised[:, None], recognised


class _Entries(NamedTuple):
    """The matrix of features in coordinate form. Entries in the same place add up."""

    values: Floats
    rows: Longs
    columns: Longs


def _vocabulary(fields: Sequence[Bags]) -> Ints:
    """The sorted hashes of the commonest features, among those that at least two rows have."""
    # A row's number and a hash are packed into one integer, so that a feature counts once in each row.
    pairs = np.unique(np.concatenate([bags.owners() << 32 | bags.hashes for bags in fields]))
    hashes, counts = np.unique(pairs.astype(np.int32), return_counts=True)
    size = min(np.count_nonzero(counts > 1), _MOST_FEATURES)
    commonest = np.argsort(-counts, kind="stable")[:size]
    return np.sort(hashes[commonest])


def _entries(fields: Sequence[Bags], vocabulary: Ints) -> _Entries:
    owners = [bags.owners() for bags in fields]
    field_lengths = np.concatenate([np.diff(bags.starts)[rows] for bags, rows in zip(fields, owners, strict=True)])
    hashes = np.concatenate([bags.hashes for bags in fields])
    columns = np.minimum(np.searchsorted(vocabulary, hashes), len(vocabulary) - 1)
    found = vocabulary[columns] == hashes
    return _Entries(
        values=(field_lengths[found] ** -0.5).astype(np.float32),
        rows=np.concatenate(owners)[found],
        columns=columns[found],
    )


def _solve(features: "csr_array[np.float32]", feature_means: Floats, trust: Floats, right_side: Floats) -> Floats:
    """Solve for W by conjugate gradients, on every column at once, with the diagonal as preconditioner.

    The features are centred inside each product, since the centred matrix would be dense.
    """
    transposed = features.T.tocsr()
    diagonal = transposed.power(2) @ trust + _RIDGE
    weights = np.zeros_like(right_side)
    residual = right_side
    direction = right_side / diagonal
    error = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        predicted = features @ direction - (feature_means * direction).sum(axis=0)
        change = transposed @ (trust * predicted) + _RIDGE * direction
        step = error / ((direction * change).sum(axis=0) + _TINY)
        weights = weights + step * direction
        residual = residual - step * change
        last_error = error
        error = (residual**2 / diagonal).sum(axis=0)
        direction = residual / diagonal + error / (last_error + _TINY) * direction
    return weights
