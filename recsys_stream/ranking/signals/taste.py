"""The taste signals: how well an item's implicit-feedback ALS factors q match the user's vectors.

`user_features.py` makes those vectors: the fold-in p, and the mean directions of the latest liked items (L), of all
liked items (H) and of the disliked items (D). d is the disliked share of the user's recent weight, and c is the item's
co-occurrence embedding.

    taste = z = (p·q − mean) / deviation, both over all items
    taste_root = z / √(1 + |z|)
    taste_angle = cos(p, q)
    latest_taste = cos(L, q)
    lasting_taste = cos(H, q)
    latest_cooccurrence = c·L / |L|
    lasting_cooccurrence = c·H / |H|
    turn_of_taste = max(latest_taste − lasting_taste, 0)
    aversion = max(d cos(D, q) − (1 − d) max(cos(p, q), 0), 0) + d √max(−F, 0)

F is the recent follow sum of `follows.py`, which is negative for an item that follows the disliked ones.
One kernel computes all of these, so that each candidate's factors are read once.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.numerics.vectors import four_dots
from recsys_stream.ranking.signals.follows import RECENT_SUM
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.ranking.signals.tables import inverse_length_of, is_trained
from recsys_stream.ranking.signals.user_features import (
    DISLIKED_SHARE,
    TASTE_GAIN,
    TASTE_OFFSET,
)
from recsys_stream.schema.arrays import Floats

# A candidate's factors are prefetched this many candidates before they are read. A judgement, not a measurement.
_PREFETCH_DISTANCE = 8


@borrowing
def _taste_signals(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    items = inputs.items
    factors = inputs.factors
    embeddings = factors.cooccurrence
    directions = inputs.directions
    gain = inputs.scales[TASTE_GAIN]
    offset = inputs.scales[TASTE_OFFSET]
    disliked_share = inputs.scales[DISLIKED_SHARE]
    for n in range(len(items)):
        item = np.uint32(items[n])
        upcoming = np.int64(items[min(n + _PREFETCH_DISTANCE, len(items) - 1)])
        fetch_row(factors.taste, upcoming)
        fetch_row(embeddings, upcoming)
        vector = factors.taste[item] if is_trained(factors, item) else factors.placed[factors.placed_rows[item]]
        inverse_length = inverse_length_of(factors, item)
        latest, lasting, folded, disliked = four_dots(directions, vector)
        latest_cooccurrence, lasting_cooccurrence, _, _ = four_dots(directions, embeddings[item])

        standard_score = folded * gain - offset
        signals[row.taste, n] = standard_score
        signals[row.taste_root, n] = standard_score / np.sqrt(np.float32(1) + abs(standard_score))
        signals[row.taste_angle, n] = folded * inverse_length
        signals[row.latest_taste, n] = latest * inverse_length
        signals[row.lasting_taste, n] = lasting * inverse_length
        signals[row.latest_cooccurrence, n] = latest_cooccurrence
        signals[row.lasting_cooccurrence, n] = lasting_cooccurrence
        signals[row.turn_of_taste, n] = max(latest - lasting, np.float32(0)) * inverse_length
        aversion = disliked_share * disliked - (np.float32(1) - disliked_share) * max(folded, np.float32(0))
        signals[row.aversion, n] = max(aversion, np.float32(0)) * inverse_length

    if disliked_share > 0:
        for n in range(len(items)):
            recent_follows = inputs.follow_sums[RECENT_SUM, np.uint32(inputs.columns[n])]
            signals[row.aversion, n] += disliked_share * np.sqrt(max(-recent_follows, np.float32(0)))


# An explanation gives these signals' shares to the history's rows. This part holds what is left of them.
_PART = "taste_prior"

# Not learned: explanations rely on the ridge solve entering a score linearly, and with the right sign.
TASTE = Signal("taste", _taste_signals, part=_PART, weight=0.08, first_stage_weight=0.12, learned=False)
TASTE_ROOT = Signal("taste_root", _taste_signals, part=_PART)
TASTE_ANGLE = Signal("taste_angle", _taste_signals, part=_PART)
LATEST_TASTE = Signal("latest_taste", _taste_signals, part=_PART, weight=1.6)
LASTING_TASTE = Signal("lasting_taste", _taste_signals, part=_PART, weight=1.5)
LATEST_COOCCURRENCE = Signal("latest_cooccurrence", _taste_signals, part=_PART, weight=2.0)
LASTING_COOCCURRENCE = Signal("lasting_cooccurrence", _taste_signals, part=_PART, weight=2.0)
# Not learned, so that no data can teach the blend to ignore a change of taste, or to follow dislikes.
TURN_OF_TASTE = Signal("turn_of_taste", _taste_signals, part=_PART, weight=1.5, learned=False)
AVERSION = Signal("aversion", _taste_signals, part="aversion", weight=-25.0, learned=False)
