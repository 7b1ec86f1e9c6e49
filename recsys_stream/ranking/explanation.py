"""Why an item has its score."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.ridge import gather
from recsys_stream.ranking.fold_in import Folded
from recsys_stream.ranking.scoring import Scorer
from recsys_stream.ranking.signals import items as s
from recsys_stream.ranking.signals.user_profile import LATEST, MEMORY, Profiles
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Records

REMAINDER = "remainder"
_NEGLIGIBLE = 1e-15

# Signals that mean the same to a reader share a part: the first whose word is in the signal's name.
_PARTS = {
    "popular": "popularity",
    "follows": "follows",
    "audience": "taste_prior",
    "taste": "taste_prior",
    "item_bias": "item_bias",
    "personal_rating": "rating_prior",
    "aversion": "aversion",
    "": "novelty",
}
_PART_OF = np.array([next(part for word, part in _PARTS.items() if word in signal) for signal in s.SIGNALS])

_Split = tuple[Doubles, dict[str, Doubles]]


class Explanation(NamedTuple):
    """For the n-th item asked about, `rows[n].sum()` and every `parts[name][n]` add up to `scores[n]`.

    `rows[n, r]` is what row r of the history contributes through both heads. The part "remainder" is what depends
    on no signal. It is -inf for an item that cannot be listed.
    """

    scores: Floats
    rows: Doubles
    parts: dict[str, Doubles]


def explain(scorer: Scorer, user: Folded, items: Ints, scores: Floats, candidates: Ints) -> Explanation:
    """Split one user's `scores` for `items`. `candidates` are those that the second stage scored."""
    listed = np.isfinite(scores)
    rows = np.zeros((len(items), len(user.data)))
    parts = {}
    if listed.any():
        rows[listed], found = _split(scorer, user, items[listed], candidates)
        for name, values in found.items():
            parts[name] = np.zeros(len(items))
            parts[name][listed] = values
    return Explanation(scores, rows, parts | {REMAINDER: scores - rows.sum(axis=1) - sum(parts.values())})


def _split(scorer: Scorer, user: Folded, items: Ints, candidates: Ints) -> _Split:
    if scorer.rank_by == "blend" or scorer.cold_users(user)[0]:
        return _split_blend(scorer, user, items, candidates)
    if scorer.rank_by == "taste":
        return scorer.placement.contributions(user.data, user.weights, items), {}
    if scorer.model.neighbours is not None:
        return scorer.model.neighbours.contributions(user.data, user.weights, items), {}
    rows = scorer.model.rating.contributions(user.data, items).rows
    live = scorer.live_biases()
    prior = gather(scorer.placement.rating.item_factors, items) @ user.rating[0, :-1] - rows.sum(axis=1)
    mean, user_bias = (np.full(len(items), value, np.float64) for value in (live.mean, user.rating[0, -1]))
    item_bias = live.items[items].astype(np.float64)
    return rows, {"mean": mean, "user_bias": user_bias, "item_bias": item_bias, "rating_prior": prior}


def _split_blend(scorer: Scorer, user: Folded, items: Ints, candidates: Ints) -> _Split:
    model = scorer.model
    found = scorer.candidates(user, items[None])
    signals = found.signals[0].astype(np.float64)
    second_stage = model.blend.weights_at(signals, found.contexts[0])
    is_candidate = np.isin(items, candidates)
    weights = np.where(is_candidate, second_stage, model.blend.first_stage[:, None])
    by_taste = _by_taste(scorer, user, items, found.profiles, signals, weights)
    by_rating = weights[s.PERSONAL, :, None] * model.rating_unit * model.rating.contributions(user.data, items).rows
    terms = weights * signals
    terms[s.UNKNOWN] += is_candidate * scorer.penalties(items[None])[0]
    terms[s.TASTE] -= by_taste.sum(axis=1)
    terms[s.PERSONAL] -= by_rating.sum(axis=1)
    return by_taste + by_rating, {part: terms[part == _PART_OF].sum(axis=0) for part in _PARTS.values()}


def _by_taste(
    scorer: Scorer, user: Folded, items: Ints, profiles: Profiles, signals: Doubles, weights: Doubles
) -> Doubles:
    """Each row's share of the taste and audience signals. Given the vectors' lengths, they are linear in the rows."""
    placement = scorer.placement
    taste = scorer.model.taste
    rows = user.data.items
    towards, inverse_lengths = _units(placement.factors_of(items).astype(np.float64))
    standard = weights[s.TASTE] + weights[s.TASTE_ROOT] / np.sqrt(1 + np.abs(signals[s.TASTE]))
    slopes = (standard * profiles.scales[0, 0] + weights[s.TASTE_ANGLE] * inverse_lengths) * _units(user.taste)[1]
    shares = slopes[:, None] * placement.contributions(user.data, user.weights, items)

    latest = np.zeros(len(rows))
    remembered = min(len(rows), MEMORY)
    latest[len(rows) - remembered :] = profiles.shares[0, LATEST, :remembered]
    turn = weights[s.TURN] * (signals[s.TURN] > 0)
    units = _units(gather(taste.item_factors, rows))[0]
    for row_weights, by_item, by_audience in (
        (latest, weights[s.LATEST_TASTE] + turn, weights[s.LATEST_AUDIENCE]),
        (np.maximum(user.weights, 0), weights[s.LASTING_TASTE] - turn, weights[s.LASTING_AUDIENCE]),
    ):
        targets = by_item[:, None] * towards + by_audience[:, None] * placement.factors.audiences[items]
        shares += targets @ units.T * row_weights * _units((row_weights @ units)[None])[1]
    return np.asarray(shares)


def _units(vectors: Records) -> tuple[Doubles, Doubles]:
    """Unit vectors, and one over the lengths. Both are 0 for a vector of zeros."""
    lengths = np.linalg.norm(vectors, axis=1)
    inverse = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > _NEGLIGIBLE)
    return vectors * inverse[:, None], inverse
