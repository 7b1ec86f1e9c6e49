"""Parameters of the rating head."""

from typing import Annotated

import msgspec
from msgspec import Meta


class RatingParams(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    factors: Annotated[int, Meta(ge=1, le=256, description="The length of each vector.")] = 24
    regularisation: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="A fixed λ gives plain ALS. Without one the head tunes itself."),
    ] = None
    biases: Annotated[bool, Meta(description="Whether plain ALS has user and item biases.")] = True
    sweeps: Annotated[int, Meta(ge=1, description="The most passes over users and items.")] = 10
