"""What the evaluated model is built from."""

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
    """Unset, `scale` follows from the ratings."""

    params: Params = field(default_factory=Params)
    scale: Scale | None = None
    catalogue: Sequence[Item] = ()

    def recommender(self) -> Recommender:
        """A recommender that knows the catalogue, and has not been fitted."""
        recommender = Recommender(self.params, self.scale)
        recommender.update_items(self.catalogue)
        return recommender
