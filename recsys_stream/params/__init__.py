"""Model parameters. The defaults are meant for every data set."""

from typing import Literal

import msgspec

from recsys_stream.params.ranking import RankingParams
from recsys_stream.params.rating import RatingParams
from recsys_stream.params.taste import TasteParams


class Params(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Everything that decides what a training run produces from given events."""

    rank_by: Literal["blend", "taste", "rating"] = "blend"
    taste: TasteParams = TasteParams()
    rating: RatingParams = RatingParams()
    ranking: RankingParams = RankingParams()
    seed: int = 0
