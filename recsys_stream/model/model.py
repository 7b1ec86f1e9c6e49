"""Everything that a training run produces."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.model.blend import Blend
from recsys_stream.model.follows import Follows
from recsys_stream.model.rating import RatingHead
from recsys_stream.model.taste import TasteHead
from recsys_stream.model.weights import Weighting, weights_by_kinds
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Mask


@dataclass(frozen=True)
class Model:
    """Immutable, and indexed by item number. `known` marks the items that the heads could place."""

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
    """The recent events that the blend was learned from; 0 means fixed weights."""

    @classmethod
    def untrained(cls, params: Params) -> "Model":
        """Lists come from popularity alone."""
        heads = TasteHead.untrained(), RatingHead.untrained(), Follows.untrained()
        return cls(params, np.zeros(0, bool), Weighting(weights_by_kinds(params.ranking)), *heads, Blend.popularity())

    @property
    def n_items(self) -> int:
        return len(self.known)
