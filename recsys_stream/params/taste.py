"""Parameters of the taste head, which is implicit-feedback ALS: it learns what users choose, from events of any type.

See Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets", 2008. The model is in
`model/taste/`.
"""

from typing import Annotated

import msgspec
from msgspec import Meta


class TasteParams(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings of implicit-feedback ALS."""

    factors: Annotated[int, Meta(ge=1, le=512, description="The length of each vector.")] = 64
    regularisation: Annotated[float, Meta(gt=0, description="λ, the ridge penalty.")] = 30.0
    alpha: Annotated[float, Meta(gt=0, description="α, the confidence in an event of weight 1.")] = 3.0
    sweeps: Annotated[int, Meta(ge=1, description="Passes over users and items.")] = 10
