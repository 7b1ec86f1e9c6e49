"""An item's bias through time: ratings just after a release differ from later ones."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.schema.arrays import Floats, Ints, Longs

_PERIODS = 32
# A period takes this share of the weight of the next one's ratings, and a season of 0 is worth this many ratings.
_NEXT_PERIOD = 0.5
_SHRINKAGE = 30
_SAMPLE = 100_000
# In units of noise variance: what held-out ratings must explain before seasons count half.
_INERTIA = 1.0


@dataclass(frozen=True)
class Seasons:
    """`biases[item, period]` adds to the item's bias. Periods hold equally many ratings, and the last never ends."""

    ends: Longs
    biases: Floats

    @classmethod
    def of(cls, items: Ints, times: Longs, residuals: Floats, n_items: int, blocks: Blocks) -> "Seasons":
        """The shrunk mean of each item's residuals in and around each period."""
        sample = blocks.join(times[blocks.thinned(len(times), _SAMPLE)])
        ends = np.quantile(sample, np.arange(1, _PERIODS) / _PERIODS, method="lower")
        cells = np.searchsorted(ends, times)
        periods = np.arange(_PERIODS)
        cells += items * np.int64(_PERIODS)
        nearness = (_NEXT_PERIOD ** np.abs(periods[:, None] - periods)).astype(np.float32)
        sums, counts = (
            blocks.sum(np.bincount(cells, weights, n_items * _PERIODS).astype(np.float32)).reshape(n_items, -1)
            @ nearness
            for weights in (residuals, None)
        )
        return cls(ends.astype(np.int64), sums / (counts + _SHRINKAGE))

    def at(self, items: Ints, times: Longs) -> Floats:
        known = (items >= 0) & (items < len(self.biases))
        return np.asarray(self.biases[items * known, np.searchsorted(self.ends, times)] * known)

    def strength(self, items: Ints, times: Longs, held_out: Floats, blocks: Blocks) -> float:
        """The multiple of these seasons that best explains held-out residuals."""
        seasons = self.at(items, times)
        inertia = _INERTIA * blocks.mean(held_out**2) + 1e-12
        explained, size = blocks.sum(np.array([seasons @ held_out, seasons @ seasons]))
        return float(np.clip(explained / (size + inertia), 0, 2))
