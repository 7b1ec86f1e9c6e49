"""The settings and the catalogue from which every part of an evaluation builds its `Recommender`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from recsys_stream.params import Params
from recsys_stream.recommender import Recommender
from recsys_stream.schema.item import Item
from recsys_stream.schema.scale import Scale

MODEL = "model"
"""The evaluated model's name among the contenders."""


@dataclass(frozen=True)
class Setup:
    """All that a `Recommender` needs apart from events. With `scale=None`, the scale is inferred from the ratings."""

    params: Params = field(default_factory=Params)
    scale: Scale | None = None
    catalogue: Sequence[Item] = ()

    def recommender(self) -> Recommender:
        """Return a new recommender that knows the catalogue, and has not been fitted."""
        recommender = Recommender(self.params, self.scale)
        recommender.update_items(self.catalogue)
        return recommender
