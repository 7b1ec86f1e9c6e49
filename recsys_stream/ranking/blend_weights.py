"""Blends made from the weights that the signals declare, and the blend that a stored model is served with.

The declared weights are judgements from development, not the result of a recorded search.
"""

import numpy as np

from recsys_stream.errors import ModelError
from recsys_stream.model.blend import Blend
from recsys_stream.ranking.signals.popularity import POPULARITY_SIGNALS
from recsys_stream.ranking.signals.registry import SIGNALS
from recsys_stream.ranking.signals.user_features import CONSTANT, N_CONTEXT
from recsys_stream.schema.arrays import Floats


def fixed_blend() -> Blend:
    """The blend for data that is too small to learn from, and the point that learning starts at."""
    return _linear_blend(
        first_stage=[signal.first_stage_weight for signal in SIGNALS],
        second_stage=[signal.weight for signal in SIGNALS],
    )


def serving_blend(stored: Blend) -> Blend:
    """A model's blend, with a weight for each of today's signals.

    An untrained model ranks by popularity. A model that was trained before a signal was added gives it weight 0.
    """
    n_stored = len(stored.first_stage)
    if n_stored == 0:
        weights = [signal.untrained_weight for signal in SIGNALS]
        return _linear_blend(first_stage=weights, second_stage=weights)
    n_added = len(SIGNALS) - n_stored
    if n_added < 0:
        raise ModelError(f"the model has {n_stored} signals, and this release has {len(SIGNALS)}: upgrade, or retrain")
    if n_added == 0:
        return stored
    return Blend(
        first_stage=np.pad(stored.first_stage, (0, n_added)),
        linear=np.pad(stored.linear, ((0, n_added), (0, 0))),
        hidden=np.pad(stored.hidden, ((0, 0), (0, n_added))),
        hidden_context=stored.hidden_context,
        output=stored.output,
    )


def trending_weights(blend: Blend) -> Floats:
    """weights[level]: the first stage's weights of the popularity signals, which make up the trending score."""
    return blend.first_stage[[SIGNALS.index(signal) for signal in POPULARITY_SIGNALS]]


def _linear_blend(first_stage: list[float], second_stage: list[float]) -> Blend:
    """A blend with no hidden units, whose weights do not depend on the user's context."""
    linear = np.zeros((len(SIGNALS), N_CONTEXT), np.float32)
    linear[:, CONSTANT] = second_stage
    return Blend(
        first_stage=np.array(first_stage, np.float32),
        linear=linear,
        hidden=np.zeros((0, len(SIGNALS)), np.float32),
        hidden_context=np.zeros((0, N_CONTEXT), np.float32),
        output=np.zeros(0, np.float32),
    )
