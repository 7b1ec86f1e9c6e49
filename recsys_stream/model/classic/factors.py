"""The form that the baselines and every factorisation share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsys_stream.model.rating import RatingHead
from recsys_stream.model.rating.solver import fast_width
from recsys_stream.numerics.simd import aligned_zeros
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions


@dataclass(frozen=True)
class Factors:
    """r̂ = mean + α_u + β_i + p_u·q_i, plus `time_terms(users, items, times)` where the method and the caller have one."""

    mean: float
    user_biases: Floats
    item_biases: Floats
    user_factors: Floats
    item_factors: Floats
    objective: tuple[float, ...] = ()
    time_terms: Callable[[Ints, Ints, Longs], Doubles] | None = None

    @classmethod
    def of_head(cls, head: RatingHead, data: Interactions) -> "Factors":
        """The head, with the users of `data` folded in."""
        vectors = head.fold_in(data)

        def time_terms(users: Ints, items: Ints, times: Longs) -> Doubles:
            first = int(users.min())
            end = int(users.max()) + 1
            return head.in_time(data.between(first, end), vectors[first:end], users - first, items, times)

        biases = (vectors[:, -1], head.item_biases)
        factors = (vectors[:, :-1], head.item_factors)
        return cls(head.mean, *biases, *factors, head.objective, None if head.drift is None else time_terms)

    def predict(self, users: Ints, items: Ints, times: Longs | None = None) -> Doubles:
        ratings = self.user_biases[users].astype(np.float64) + self.item_biases[items] + self.mean
        ratings += np.einsum("nk,nk->n", self.user_factors[users], self.item_factors[items])
        if self.time_terms is not None and times is not None and len(times):
            ratings += self.time_terms(users, items, times)
        return ratings


def random_factors(counts: Longs, rank: int, rng: np.random.Generator) -> Floats:
    """Small factors to start from, padded for the kernels. Those with no ratings get zeros, and keep them."""
    factors = aligned_zeros(len(counts), fast_width(rank))
    factors[:, :rank] = rng.standard_normal((len(counts), rank), np.float32) * np.float32(0.1) * (counts[:, None] > 0)
    return factors
