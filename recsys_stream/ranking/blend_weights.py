"""The blend's weights before any are learned."""

import numpy as np

from recsys_stream.model.blend import Blend
from recsys_stream.ranking.signals.items import SIGNALS
from recsys_stream.ranking.signals.user_profile import CONTEXT
from recsys_stream.schema.arrays import Floats

_POPULARITY = {"popular_lately": 0.2, "popular_this_season": 0.3, "popular_this_era": 0.3}
_FIRST_STAGE = {
    "popular_lately": 0.3,
    "popular_this_season": 0.4,
    "popular_this_era": 0.2,
    "taste": 0.12,
    "follows_latest": 4.5,
    "live_follows": 3.5,
}
_SECOND_STAGE = {
    "popular_lately": 0.25,
    "popular_this_season": 0.5,
    "popular_this_era": 0.1,
    "item_bias": 0.65,
    "taste": 0.08,
    "latest_taste": 1.6,
    "lasting_taste": 1.5,
    "latest_audience": 2.0,
    "lasting_audience": 2.0,
    "personal_rating": 1.2,
    "follows_latest": 3.5,
    "follows_recent": 0.5,
    "live_follows": 2.5,
    "turn_of_taste": 1.5,
    "aversion": -25.0,
}


def fixed_blend() -> Blend:
    """Sound weights for data that is too small to learn from, and the point that learning starts at."""
    linear = np.zeros((len(SIGNALS), CONTEXT), np.float32)
    linear[:, 0] = _by_signal(_SECOND_STAGE)
    hidden = np.zeros((0, len(SIGNALS)), np.float32)
    return Blend(_by_signal(_FIRST_STAGE), linear, hidden, np.zeros((0, CONTEXT), np.float32), np.zeros(0, np.float32))


def _by_signal(weights: dict[str, float]) -> Floats:
    vector = np.zeros(len(SIGNALS), np.float32)
    vector[[SIGNALS.index(name) for name in weights]] = list(weights.values())
    return vector
