"""The cold-start prior for users: what their attributes predict of their vectors.

The model's user map is a regression from attributes to vectors. Its prediction is added to a user's fold-in with the
weight h / (h + n), for a user with n events, so it fades as their own events arrive.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.schema.arrays import Floats, Mask, Records
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.features import of_attributes

PRIOR_STRENGTH = 3
"""The h above: after this many events, what features predict of a user or an item counts half. It is a judgement."""


class AttributePrior(NamedTuple):
    """The weighted predictions, with a row for each user. A row is zeros if the user's attributes say nothing."""

    taste: Floats
    """[users, taste rank]: how such users differ from the mean user. Attributes that predict nothing give about 0."""
    direction: Floats
    """[users, taste rank]: `taste` with the mean user's taste added."""
    rating: Floats
    """[users, rating rank + 1]: how their rating factors and bias differ from the mean user's."""

    @classmethod
    def of(cls, model: Model, data: Interactions) -> "AttributePrior | None":
        """The prior of these users, or None if none has attributes or the model has no user map."""
        if not data.attributes or model.user_map is None:
            return None
        attributes = (data.attributes.get(user, "{}") for user in range(data.n_users))
        deviations, is_recognised = model.user_map.deviations([of_attributes(attributes)])
        n_rows = np.diff(data.starts)
        n_ratings = np.bincount(data.users(), data.has(Kind.RATING), data.n_users)
        taste_weights = _weights(is_recognised, n_rows)
        rating_weights = _weights(is_recognised, n_ratings)
        rank = len(model.usual_taste)
        taste = taste_weights * deviations[:, :rank]
        return cls(
            taste=taste,
            direction=taste + taste_weights * model.user_map.usual[:rank],
            rating=rating_weights * deviations[:, rank:],
        )

    def between(self, first: int, end: int) -> "AttributePrior":
        """The prior of the users `first:end`."""
        return AttributePrior(self.taste[first:end], self.direction[first:end], self.rating[first:end])

    def added_to_taste(self, vectors: Floats) -> Floats:
        """The users' taste vectors plus `direction`, scaled by each vector's length: the map predicts unit vectors."""
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors + np.where(lengths > 0, lengths, 1) * self.direction, np.float32)


def _weights(is_recognised: Mask, n_events: Records) -> Floats:
    """[users, 1]: h / (h + n), or 0 for a user none of whose attributes the map knows."""
    weights = is_recognised * PRIOR_STRENGTH / (PRIOR_STRENGTH + n_events)
    return np.asarray(weights, np.float32)[:, None]
