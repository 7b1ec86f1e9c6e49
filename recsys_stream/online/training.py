"""Train a model from a snapshot of the histories."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recsys_stream.model.blend import Blend
from recsys_stream.model.blend_fit import fit_blend
from recsys_stream.model.clock import real_times
from recsys_stream.model.follows import fit_follows
from recsys_stream.model.methods.neighbour_table import fit_neighbour_table
from recsys_stream.model.model import Model
from recsys_stream.model.rating import fit_rating_head
from recsys_stream.model.taste import fit_taste
from recsys_stream.model.weights import Weighting
from recsys_stream.online.examples import Moments, collect_examples, moments_of
from recsys_stream.online.items import ItemIndex
from recsys_stream.online.scoring import Scorer
from recsys_stream.online.statistics import Statistics, changes_between
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent

_TAIL_SHARE, _LONGEST_TAIL = 0.25, 500_000
_FEWEST_MOMENTS, _FEWEST_USERS, _MOST_MOMENTS = 500, 20, 5_000
_NEWCOMERS_APART = 20

# Each moment scores the whole catalogue, so a large one gets fewer.
_MOST_SCORES = 500_000_000


def train(
    data: Interactions,
    items: ItemIndex,
    params: Params,
    progress: Progress = silent,
    item_features: Floats | None = None,
    user_features: Floats | None = None,
) -> Model:
    """Fit the heads on all rows, and the blend on the latest rows with heads that have not seen them.

    The features, a row for each item number and for each user of `data`, go to the heads in both fits.
    """
    if not len(data):
        return Model.untrained(params)
    weighting = Weighting.of(data, params.ranking)

    def fit_heads(rows: Interactions) -> Model:
        weights, n_items = weighting.weigh(rows), len(items)
        taste = fit_taste(rows, weights, n_items, params.taste, params.seed, progress)
        rating = fit_rating_head(rows, n_items, params.rating, params.seed, progress, item_features, user_features)
        known, follows = np.bincount(rows.items, minlength=n_items) > 0, fit_follows(rows, weights, items.order)
        return Model(params, known, weighting, taste, rating, follows, Blend.fixed(), rows.n_users, len(rows))

    blend, examples = Blend.fixed(), 0
    if params.rank_by == "blend" and params.ranking.learn:
        blend, examples = _learn_blend(data, items, weighting, fit_heads, progress)
    model = replace(fit_heads(data), blend=blend, blend_examples=examples)
    if params.rank_by == "item-knn":
        return replace(
            model, neighbours=fit_neighbour_table(data, weighting.weigh(data), len(items), params.neighbours)
        )
    return model


def _learn_blend(
    data: Interactions,
    items: ItemIndex,
    weighting: Weighting,
    fit_heads: Callable[[Interactions], Model],
    progress: Progress,
) -> tuple[Blend, int]:
    """The blend and the number of examples behind it. Without enough of them the weights stay fixed."""
    times, gains = real_times(data), weighting.gains(data)
    past = times < np.quantile(times, 1 - min(_TAIL_SHARE, _LONGEST_TAIL / len(data)), method="lower")
    past |= times == 0
    moments = moments_of(data, np.flatnonzero(~past & (gains > 0)))
    n_users = len(np.unique(moments.firsts))
    if len(moments.cuts) < _FEWEST_MOMENTS or n_users < _FEWEST_USERS or past.mean() < _TAIL_SHARE:
        return Blend.fixed(), 0
    before = data.where(past)
    model = fit_heads(before)
    scorer = Scorer(model, Statistics.of(before, items, model.params, len(data)), items)
    changes, rng = changes_between(before, data, model.params), np.random.default_rng(model.params.seed)
    examples = collect_examples(
        scorer, data, gains, changes, _with_newcomers(_thin(moments, len(items))), rng, progress
    )
    if not len(examples.chosen):
        return Blend.fixed(), 0
    return fit_blend(examples, min(n_users, len(examples.chosen)), rng), len(examples.chosen)


def _with_newcomers(moments: Moments) -> Moments:
    """Where hardly anybody is new, cut some histories to no row or one, so that newcomers' weights are no guess."""
    if np.count_nonzero(moments.cuts == moments.firsts) >= _FEWEST_USERS:
        return moments
    kept = np.arange(len(moments.cuts)) % _NEWCOMERS_APART
    return moments._replace(firsts=np.where(kept < 2, np.maximum(moments.firsts, moments.cuts - kept), moments.firsts))


def _thin(moments: Moments, n_items: int) -> Moments:
    wanted = min(len(moments.cuts), _MOST_MOMENTS, max(_MOST_SCORES // n_items, _FEWEST_MOMENTS))
    kept = np.arange(wanted) * len(moments.cuts) // wanted
    return Moments(*(column[kept] for column in moments))
