"""What users' attributes add to their fold-ins. It fades as their own events arrive."""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.features import of_attributes

WORTH = 3
"""The events that halve what features say of a user or an item."""


class AttributePrior(NamedTuple):
    """A row for each user, of zeros where their attributes say nothing.

    `taste` and `rating` are how such users differ from the usual one, so attributes that predict nothing give about 0.
    `direction` is `taste` with the usual user's added.
    """

    taste: Floats
    direction: Floats
    rating: Floats

    @classmethod
    def of(cls, model: Model, data: Interactions) -> "AttributePrior | None":
        if not data.attributes or model.user_map is None:
            return None
        attributes = (data.attributes.get(n, "{}") for n in range(data.n_users))
        rank = len(model.usual_taste)
        deviations, recognised = model.user_map.deviations([of_attributes(attributes)])
        counts = np.diff(data.starts), np.bincount(data.users(), data.has(Kind.RATING), data.n_users)
        by_rows, by_ratings = ((recognised * WORTH / (WORTH + n)).astype(np.float32)[:, None] for n in counts)
        taste = by_rows * deviations[:, :rank]
        return cls(taste, taste + by_rows * model.user_map.usual[:rank], by_ratings * deviations[:, rank:])

    def between(self, first: int, end: int) -> "AttributePrior":
        return AttributePrior(*(part[first:end] for part in self))

    def turned(self, vectors: Floats) -> Floats:
        """The taste head's fold-ins, each turned towards its direction."""
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors + np.where(lengths > 0, lengths, 1) * self.direction, np.float32)
