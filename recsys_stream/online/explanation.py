"""Why an item has its score."""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.ridge import gather
from recsys_stream.kernels.signals import PERSONAL, SIGNALS, TASTE
from recsys_stream.online.scoring import Folded, Scorer
from recsys_stream.schema.arrays import Doubles, Floats, Ints

REMAINDER = "remainder"

# Signals that mean the same to a reader share a part: the first whose word is in the signal's name.
_PARTS = {
    "popular": "popularity",
    "follows": "follows",
    "audience": "audience",
    "taste": "similarity",
    "item_bias": "item_bias",
    "personal_rating": "rating_prior",
    "aversion": "aversion",
    "": "novelty",
}
_PART_OF = np.array([next(part for word, part in _PARTS.items() if word in signal) for signal in SIGNALS])

_Split = tuple[Doubles, dict[str, Doubles]]


class Explanation(NamedTuple):
    """For the n-th item asked about, `rows[n].sum()` and every `parts[name][n]` add up to `scores[n]`.

    `rows[n, r]` is what row r of the history contributes through the ridge solves. The part "remainder" is what is
    not linear in any signal. It is -inf for an item that cannot be listed.
    """

    scores: Floats
    rows: Doubles
    parts: dict[str, Doubles]


def explain(scorer: Scorer, user: Folded, items: Ints, scores: Floats, candidates: Ints) -> Explanation:
    """Split one user's `scores` for `items`. `candidates` are those that the second stage scored."""
    listed, rows, parts = np.isfinite(scores), np.zeros((len(items), len(user.data))), {}
    if listed.any():
        rows[listed], found = _split(scorer, user, items[listed], candidates)
        for name, values in found.items():
            parts[name] = np.zeros(len(items))
            parts[name][listed] = values
    return Explanation(scores, rows, parts | {REMAINDER: scores - rows.sum(axis=1) - sum(parts.values())})


def _split(scorer: Scorer, user: Folded, items: Ints, candidates: Ints) -> _Split:
    if scorer.rank_by == "blend" or scorer.speechless(user)[0]:
        return _split_blend(scorer, user, items, candidates)
    if scorer.rank_by == "taste":
        return scorer.placement.contributions(user.data, user.weights, items), {}
    if scorer.model.neighbours is not None:
        return scorer.model.neighbours.contributions(user.data, user.weights, items), {}
    rows, live = scorer.model.rating.contributions(user.data, items).rows, scorer.live_biases()
    prior = gather(scorer.placement.rating.item_factors, items) @ user.rating[0, :-1] - rows.sum(axis=1)
    mean, user_bias = (np.full(len(items), value, np.float64) for value in (live.mean, user.rating[0, -1]))
    item_bias = live.items[items].astype(np.float64)
    return rows, {"mean": mean, "user_bias": user_bias, "item_bias": item_bias, "rating_prior": prior}


def _split_blend(scorer: Scorer, user: Folded, items: Ints, candidates: Ints) -> _Split:
    model, found = scorer.model, scorer.candidates(user, items[None])
    second_stage = model.blend.linear @ found.contexts[0]
    weights = np.where(np.isin(items, candidates), second_stage[:, None], model.blend.first_stage[:, None])
    deviation = float(model.taste.standardise(user.taste)[1][0]) or np.inf
    by_taste = weights[TASTE, :, None] / deviation * scorer.placement.contributions(user.data, user.weights, items)
    by_rating = weights[PERSONAL, :, None] * model.rating_unit * model.rating.contributions(user.data, items).rows
    terms = weights.astype(np.float64) * found.signals[0]
    terms[TASTE] -= by_taste.sum(axis=1)
    terms[PERSONAL] -= by_rating.sum(axis=1)
    return by_taste + by_rating, {part: terms[part == _PART_OF].sum(axis=0) for part in _PARTS.values()}
