"""A linear map from sparse features to vectors, fitted by ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.numerics.sparse import add_products
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask
from recsys_stream.state.features import Bags

_MOST_FEATURES = 1 << 15
# In rows of average trust.
_RIDGE = np.float32(7)
_STEPS = 15
_TINY = np.float32(1e-30)


@dataclass(frozen=True)
class FeatureMap:
    """A row's vector is `usual + features @ weights - centre`. A field's features have a length of at most 1.

    `vocabulary` holds the sorted hashes that at least two training rows had. The others say nothing.
    """

    vocabulary: Ints
    weights: Floats
    centre: Floats
    usual: Floats

    @classmethod
    def fit(cls, fields: Sequence[Bags], vectors: Floats, trust: Floats) -> "FeatureMap | None":
        """Minimises Σ trust · (vector - its prediction)² + λ Σ weights², with a trust for each row and column.

        There is no map if no two rows share a feature.
        """
        if not len(vocabulary := _vocabulary(fields)):
            return None
        features = csr_array(_cells(fields, vocabulary), (len(vectors), len(vocabulary)))
        shares = trust / (trust.sum(axis=0) + _TINY)
        trust = shares * np.count_nonzero(trust, axis=0).astype(np.float32)
        means = features.T @ shares
        usual = (shares * vectors).sum(axis=0)
        weights = _solve(features, means, trust, features.T @ (trust * (vectors - usual)))
        return cls(vocabulary, np.ascontiguousarray(weights, np.float32), (means * weights).sum(axis=0), usual)

    def deviations(self, fields: Sequence[Bags]) -> tuple[Floats, Mask]:
        """How each row differs from the usual vector, and whether it has a feature that the map knows, else zeros."""
        values, (rows, columns) = _cells(fields, self.vocabulary)
        sums = np.zeros((len(fields[0].starts) - 1, len(self.centre)), np.float32)
        add_products(values, rows, columns, self.weights, sums)
        recognised = np.bincount(rows, minlength=len(sums)) > 0
        return (sums - self.centre) * recognised[:, None], recognised


def _vocabulary(fields: Sequence[Bags]) -> Ints:
    pairs = np.unique(np.concatenate([bags.owners() << 32 | bags.hashes for bags in fields]))
    hashes, counts = np.unique(pairs.astype(np.int32), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), _MOST_FEATURES)]
    return np.sort(hashes[commonest])


def _cells(fields: Sequence[Bags], vocabulary: Ints) -> tuple[Floats, tuple[Longs, Longs]]:
    """The values of the matrix of features, with their rows and columns. Those in one place add up."""
    owners = [bags.owners() for bags in fields]
    lengths = np.concatenate([np.diff(bags.starts)[rows] for bags, rows in zip(fields, owners, strict=True)])
    hashes = np.concatenate([bags.hashes for bags in fields])
    columns = np.minimum(np.searchsorted(vocabulary, hashes), len(vocabulary) - 1)
    found = vocabulary[columns] == hashes
    return (lengths[found] ** -0.5).astype(np.float32), (np.concatenate(owners)[found], columns[found])


def _solve(features: "csr_array[np.float32]", means: Floats, trust: Floats, right: Floats) -> Floats:
    """Conjugate gradients on every column at once, with the features centred and the diagonal as preconditioner."""
    transposed = features.T.tocsr()
    diagonal = transposed.power(2) @ trust + _RIDGE
    weights = np.zeros_like(right)
    residual = right
    direction = right / diagonal
    error = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        change = transposed @ (trust * (features @ direction - (means * direction).sum(axis=0))) + _RIDGE * direction
        step = error / ((direction * change).sum(axis=0) + _TINY)
        weights = weights + step * direction
        residual = residual - step * change
        before = error
        error = (residual**2 / diagonal).sum(axis=0)
        direction = residual / diagonal + error / (before + _TINY) * direction
    return weights
