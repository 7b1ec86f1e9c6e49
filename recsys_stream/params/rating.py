"""Parameters of the rating head, a matrix factorisation that predicts ratings. The model is in `model/rating/`."""

from typing import Annotated

import msgspec
from msgspec import Meta


class RatingParams(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings of the matrix factorisation that predicts ratings."""

    factors: Annotated[int, Meta(ge=1, le=256, description="The length of each vector.")] = 24
    sweeps: Annotated[int, Meta(ge=0, description="The most passes over users and items.")] = 20
    regularisation: Annotated[
        Annotated[float, Meta(ge=0, le=1e12)] | None,
        Meta(description="A fixed λ gives plain ALS. Without one the head tunes itself."),
    ] = None
    biases: Annotated[bool, Meta(description="Whether plain ALS has user and item biases.")] = True
    centred: Annotated[bool, Meta(description="Whether plain ALS takes out the global mean.")] = True
    tolerance: Annotated[float, Meta(ge=0, lt=1, description="A sweep that gains a smaller share is the last.")] = 5e-4
