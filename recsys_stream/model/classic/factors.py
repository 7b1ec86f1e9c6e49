"""A trained latent factor model, in the one form that the baseline and every factorisation share.

    r̂ = μ + α_u + β_i + p_u·q_i

Unlike the streaming heads, it keeps a vector for each training user.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsys_stream.model.rating import RatingHead
from recsys_stream.numerics.simd import aligned_zeros, fast_width
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions

# The standard deviation of a factor before training. It is the customary value, and was not tuned.
_FIRST_DEVIATION = np.float32(0.1)


@dataclass(frozen=True)
class Factors:
    """The mean, biases and factors of a trained method. A baseline has factors of length 0."""

    mean: float
    user_biases: Floats
    item_biases: Floats
    user_factors: Floats
    item_factors: Floats
    objective: tuple[float, ...] = ()
    """The value that the method lowers, after each iteration."""
    time_terms: Callable[[Ints, Ints, Longs], Doubles] | None = None
    """For a method that models time: what `(users, items, times)` add to their predictions."""

    @classmethod
    def of_head(cls, head: RatingHead, data: Interactions) -> "Factors":
        """A rating head in this form, with the users of `data` folded in."""
        vectors = head.fold_in(data)

        def time_terms(users: Ints, items: Ints, times: Longs) -> Doubles:
            # The work grows with the histories that are passed, so pass only the range that is asked about.
            first = int(users.min())
            end = int(users.max()) + 1
            return head.time_biases(data.between(first, end), vectors[first:end], users - first, items, times)

        return cls(
            mean=head.mean,
            user_biases=vectors[:, -1],
            item_biases=head.item_biases,
            user_factors=vectors[:, :-1],
            item_factors=head.item_factors,
            objective=head.objective,
            time_terms=None if head.drift is None else time_terms,
        )

    def predict(self, users: Ints, items: Ints, times: Longs | None = None) -> Doubles:
        """Each user's rating of the item beside them. `times` count only where the method models time."""
        ratings = self.user_biases[users].astype(np.float64) + self.item_biases[items] + self.mean
        ratings += np.einsum("nk,nk->n", self.user_factors[users], self.item_factors[items])
        if self.time_terms is not None and times is not None and len(times):
            ratings += self.time_terms(users, items, times)
        return ratings


def random_factors(counts: Longs, rank: int, rng: np.random.Generator) -> Floats:
    """Small factors to start from, padded for SIMD. Rows whose count of ratings is 0 get zeros, and keep them."""
    factors = aligned_zeros(len(counts), fast_width(rank))
    factors[:, :rank] = rng.standard_normal((len(counts), rank), np.float32) * _FIRST_DEVIATION * (counts[:, None] > 0)
    return factors
