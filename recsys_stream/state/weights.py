"""How much each row of a history counts."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.params.ranking import RankingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.row_kernels import weigh_rows

_STRAY_SHARE = 0.001


@dataclass(frozen=True)
class Weighting:
    """Gives liked rows a weight of about 1, and disliked rows a negative one.

    Ratings are placed between `low` and `high`. `unit` is the mean positive weight of the training rows, so a shop
    with only views trains as well as one with only purchases.
    """

    by_kinds: Floats
    low: float = 0.0
    high: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(cls, data: Interactions, params: RankingParams, blocks: Blocks = ONE_BLOCK) -> "Weighting":
        raw = cls(weights_by_kinds(params), *rating_range(data, blocks))
        weights = raw.weigh(data)
        return replace(raw, unit=blocks.mean(weights[weights > 0]) or 1.0)

    def weigh(self, data: Interactions) -> Floats:
        return weigh_rows(data.kinds, data.ratings, *self.tables)

    @property
    def tables(self) -> tuple[Floats, float, float, float]:
        return self.by_kinds, float(self.low), float(self.high), float(self.unit)

    def gains(self, data: Interactions) -> Floats:
        """What it is worth to have listed each row's item: its weight, but nothing for a rating short of liked."""
        weights = replace(self, unit=1.0).weigh(data)
        return np.where(data.has(Kind.RATING) & (weights < 1), 0, weights.clip(0))


@lru_cache(maxsize=16)
def weights_by_kinds(params: RankingParams) -> Floats:
    """The weight of each combination of event types, ratings aside: the heaviest, unless there is a dislike."""
    combinations = np.arange(256)
    table = np.zeros(256, np.float32)
    for kind in (Kind.INTERACTION, Kind.VIEW, Kind.CLICK, Kind.LIKE, Kind.PURCHASE):
        np.maximum(table, getattr(params, kind.name.lower()) * (combinations >> kind & 1), out=table)
    # Even a dislike of no strength must outrank the row's rating, so it stays below zero.
    table[combinations >> Kind.DISLIKE & 1 == 1] = -max(params.dislike, 1e-9)
    return table


def rating_range(data: Interactions, blocks: Blocks = ONE_BLOCK) -> tuple[float, float]:
    """The ratings that mean worst and best, a few strays aside.

    The worst is at most a fifth of the best: where everyone gives four or five stars, four is no dislike.
    """
    ratings = blocks.sketch(data.ratings[data.has(Kind.RATING)])
    if not len(ratings):
        return 0.0, 0.0
    low, high = np.quantile(ratings, [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest").tolist()
    if low == high:
        low = float(ratings.min())
        high = float(ratings.max())
    return min(low, high / 5) if high > 0 else low, high
