"""Choosing the default variety: the most that costs at most 1% of NDCG@10 on the validation tail.

The replay of the tail leaves the heads of its lists in the model. Trying an amount only reorders those, so the choice
takes milliseconds, and can be made again when the catalogue's titles arrive.
"""

from dataclasses import replace

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.variety import ValidationLists, Variety
from recsys_stream.ranking.rules.sketches import ItemSketches, Sketches, word_weights
from recsys_stream.ranking.rules.variety import FULL_PENALTY, vary
from recsys_stream.schema.arrays import Doubles, Floats
from recsys_stream.state.descriptions import Descriptions

MOST_COST = 0.01
"""The share of NDCG that the default variety may cost."""

_CUTOFF = 10
_DISCOUNTS = 1 / np.log2(np.arange(_CUTOFF) + 2)
# The amounts that are tried, each about 1.25 times the last. The largest already parts all near-duplicates.
_AMOUNTS = np.geomspace(0.002, 0.2, 21).round(4).tolist()


def ideal_gain(gains: Floats) -> float:
    """The DCG@10 of a list that starts with all that was chosen at one moment, which has these gains."""
    best = np.sort(gains)[::-1][:_CUTOFF]
    return float(best @ _DISCOUNTS[: len(best)])


def with_variety(model: Model, descriptions: Descriptions) -> Model:
    """The model with its words' weights and its default variety, for a catalogue with these descriptions.

    An amount passes if its cost is within the limit by one standard error, as must every smaller amount's. So luck on a
    short tail does not buy variety that later lists pay for.
    """
    validation = model.variety.validation
    known = np.flatnonzero(model.known).astype(np.int32)
    variety = Variety(word_weights=word_weights(descriptions, known), validation=validation)
    model = replace(model, variety=variety)
    if validation is None or not len(validation.items):
        return model
    n_items = max(model.n_items, int(descriptions.changed_since(0).max(initial=0)) + 1)
    sketches = ItemSketches(model, descriptions).covering(validation.items, n_items)
    plain = _gains_at(0.0, validation, sketches)
    if not plain.any():
        return model
    for amount in _AMOUNTS:
        losses = (plain - _gains_at(amount, validation, sketches)) / plain.sum()
        standard_error = np.linalg.norm(losses - losses.mean())
        if losses.sum() + standard_error > MOST_COST:
            break
        variety = replace(variety, amount=amount, cost=float(losses.sum()))
    return replace(model, variety=variety)


def _gains_at(amount: float, validation: ValidationLists, sketches: Sketches) -> Doubles:
    """[lists]: each list's NDCG@10 with this much variety."""
    items = validation.items.copy()
    lengths = np.count_nonzero(items >= 0, axis=1).astype(np.int32)
    vary(
        items,
        validation.scores.copy(),
        lengths,
        np.full(len(items), FULL_PENALTY * amount, np.float32),
        sketches,
        items.shape[1],
    )
    top = items[:, :_CUTOFF]
    gains = ((top[:, :, None] == validation.items[:, None, :]) * validation.gains[:, None, :]).sum(axis=2)
    return np.asarray(gains @ _DISCOUNTS[: top.shape[1]])
