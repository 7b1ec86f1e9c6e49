"""Parameters of the rating head."""

import msgspec


class RatingParams(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    factors: int = 24
