"""What the rating head keeps, and the fold-in of users against it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_stream.kernels.posterior import solve_rows
from recsys_stream.schema.arrays import Doubles, Floats, Longs
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions


@dataclass(frozen=True)
class RatingHead:
    mean: float
    spread: float
    item_factors: Floats
    item_biases: Floats
    item_variances: Floats
    counts: Longs
    sums: Doubles
    penalty: Floats
    item_shrinkage: float = 5.0

    @classmethod
    def untrained(cls) -> "RatingHead":
        none = np.zeros((0, 1), np.float32)
        return cls(0.0, 0.0, none, none[:, 0], none, np.zeros(0, np.int64), np.zeros(0), 5 * np.eye(2, dtype="f4"))

    @cached_property
    def _design(self) -> tuple[Floats, Floats, Floats]:
        design = np.pad(self.item_factors, (0, 1))
        design[:, -1] = 1
        return design, np.pad(self.item_variances, (0, 1)), np.pad(self.item_biases, (0, 1))

    def fold_in(self, data: Interactions, user_features: Floats | None = None) -> Floats:
        """Each user's factors, and their bias in the last column."""
        data = data.where(data.has(Kind.RATING))
        design, doubts, biases = self._design
        items = np.minimum(data.items, np.int32(len(biases) - 1))
        means = np.zeros((data.n_users, len(self.penalty)), np.float32)
        targets = data.ratings - np.float32(self.mean) - biases[items]
        solve_rows(data.starts, items, targets, design, doubts, self.penalty, means, np.empty_like(means))
        return means
