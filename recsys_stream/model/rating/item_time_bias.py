"""The item time bias b_i(t): how an item's ratings in one period differ from its usual ones, as after its release.

The training time is cut into periods, as in Koren, "Collaborative Filtering with Temporal Dynamics", 2009. Here an
item's bias in a period is a shrunk mean of its residuals e, in which nearby periods count too:

    b_i(period) = Σ w e / (30 + Σ w)        w = 2^-(distance in periods)
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.schema.arrays import Floats, Ints, Longs

# The model's constants were chosen on validation splits of ml-latest-small and MovieTweetings.
_PERIODS = 32
# The weight of a rating from an adjacent period.
_NEXT_PERIOD = 0.5
# The strength, in ratings, of the prior that shrinks a bias towards 0.
_SHRINKAGE = 30
# In units of noise variance: what the biases must explain of the held-out ratings before they count half.
_PRIOR_STRENGTH = 1.0
_MOST_STRENGTH = 2
# The most times from which the periods are cut, which limits the work.
_SAMPLE = 100_000


@dataclass(frozen=True)
class ItemTimeBias:
    """Each item's bias in each period. Periods hold equally many ratings, and the last never ends."""

    ends: Longs
    """[periods - 1]: the last time in each period."""
    biases: Floats
    """[items, periods]."""

    @classmethod
    def of(cls, items: Ints, times: Longs, residuals: Floats, n_items: int, blocks: Blocks) -> "ItemTimeBias":
        """Fit the biases to the ratings' residuals. `items`, `times` and `residuals` have one entry for each rating."""
        sample = blocks.join(times[blocks.thinned(len(times), _SAMPLE)])
        ends = np.quantile(sample, np.arange(1, _PERIODS) / _PERIODS, method="lower")
        cells = np.searchsorted(ends, times)
        cells += items * np.int64(_PERIODS)
        periods = np.arange(_PERIODS)
        nearness = (_NEXT_PERIOD ** np.abs(periods[:, None] - periods)).astype(np.float32)

        def smoothed_totals(values: Floats | None) -> Floats:
            totals = blocks.sum(np.bincount(cells, values, n_items * _PERIODS).astype(np.float32))
            return np.asarray(totals.reshape(n_items, -1) @ nearness)

        sums = smoothed_totals(residuals)
        counts = smoothed_totals(None)
        return cls(ends.astype(np.int64), sums / (counts + _SHRINKAGE))

    def at(self, items: Ints, times: Longs) -> Floats:
        """Each item's bias at the time beside it. An unknown item's is 0."""
        known = (items >= 0) & (items < len(self.biases))
        return np.asarray(self.biases[items * known, np.searchsorted(self.ends, times)] * known)

    def strength(self, items: Ints, times: Longs, held_out: Floats, blocks: Blocks) -> float:
        """The multiple of these biases that best explains the `held_out` residuals, by ridge regression."""
        biases = self.at(items, times)
        penalty = _PRIOR_STRENGTH * blocks.mean(held_out**2) + 1e-12
        explained, size = blocks.sum(np.array([biases @ held_out, biases @ biases]))
        return float(np.clip(explained / (size + penalty), 0, _MOST_STRENGTH))
