"""Everything that a training run produces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_stream.model.blend import Blend
from recsys_stream.model.classic.neighbour_table import NeighbourTable
from recsys_stream.model.content.feature_map import FeatureMap
from recsys_stream.model.follows.table import Follows
from recsys_stream.model.rating import RatingHead
from recsys_stream.model.taste.head import TasteHead
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Floats, Mask
from recsys_stream.state.weights import Weighting, weights_by_kinds

_NEGLIGIBLE = 1e-15


@dataclass(frozen=True)
class Model:
    """Immutable, and indexed by item number. `known` marks the items that the heads could place.

    `blend_examples` counts the recent choices that the blend was learned from: 0 means fixed weights. The maps place
    new items and users by their features, and `neighbours` is there only where item k-NN ranks.
    """

    params: Params
    known: Mask
    weighting: Weighting
    taste: TasteHead
    rating: RatingHead
    follows: Follows
    blend: Blend
    n_users: int = 0
    n_events: int = 0
    blend_examples: int = 0
    item_map: FeatureMap | None = None
    user_map: FeatureMap | None = None
    neighbours: NeighbourTable | None = None

    @classmethod
    def untrained(cls, params: Params) -> "Model":
        """Lists come from popularity alone."""
        heads = TasteHead.untrained(), RatingHead.untrained(), Follows.untrained()
        return cls(params, np.zeros(0, bool), Weighting(weights_by_kinds(params.ranking)), *heads, Blend.untrained())

    @property
    def n_items(self) -> int:
        return len(self.known)

    @property
    def rating_unit(self) -> float:
        """What turns rating points into deviations of the ratings; 0 if they do not differ."""
        return 1 / self.rating.spread if self.rating.spread else 0.0

    @cached_property
    def inverse_lengths(self) -> Floats:
        """What turns each item's taste factors into a unit vector; 0 if it has none."""
        lengths = np.sqrt(np.vecdot(self.taste.item_factors, self.taste.item_factors))
        return np.asarray(np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > _NEGLIGIBLE))

    @cached_property
    def usual_taste(self) -> Floats:
        """The mean unit vector of the items in the training rows."""
        counts = self.follows.counts
        shares = (counts / max(counts.sum(), 1) * self.inverse_lengths[: len(counts)]).astype(np.float32)
        return shares @ self.taste.item_factors[: len(counts)]
