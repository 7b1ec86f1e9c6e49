"""The weights that turn signals into scores."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.ranking.blend import blend_scores
from recsys_stream.ranking.signals.items import SIGNALS
from recsys_stream.ranking.signals.user_profile import CONTEXT
from recsys_stream.schema.arrays import Doubles, Floats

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


@dataclass(frozen=True)
class Blend:
    """`first_stage` weighs signals to pick candidates. The rest orders them, given the user's context."""

    first_stage: Floats
    linear: Floats
    hidden: Floats
    hidden_context: Floats
    output: Floats

    @classmethod
    def fixed(cls) -> "Blend":
        """Sound weights for data that is too small to learn from, and the point that learning starts at."""
        return cls._of(_FIRST_STAGE, _SECOND_STAGE)

    @classmethod
    def popularity(cls) -> "Blend":
        return cls._of(_POPULARITY, _POPULARITY)

    @classmethod
    def _of(cls, first: dict[str, float], second: dict[str, float]) -> "Blend":
        linear = np.zeros((len(SIGNALS), CONTEXT), np.float32)
        linear[:, 0] = _by_signal(second)
        hidden = np.zeros((0, len(SIGNALS)), np.float32)
        hidden_context = np.zeros((0, CONTEXT), np.float32)
        return cls(_by_signal(first), linear, hidden, hidden_context, np.zeros(0, np.float32))

    def scores(self, signals: Floats, contexts: Floats) -> Floats:
        """scores[user, candidate] from signals[user, signal, candidate]."""
        return blend_scores(signals, contexts, self.linear, self.hidden, self.hidden_context, self.output)

    def weights_at(self, signals: Doubles, context: Floats) -> Doubles:
        """weights[signal, candidate] for one user. Given which hidden units are on, a score is linear."""
        on = self.hidden @ signals + (self.hidden_context @ context)[:, None] > 0
        return np.asarray((self.linear @ context)[:, None] + self.hidden.T @ (self.output[:, None] * on), np.float64)


def _by_signal(weights: dict[str, float]) -> Floats:
    vector = np.zeros(len(SIGNALS), np.float32)
    vector[[SIGNALS.index(name) for name in weights]] = list(weights.values())
    return vector
