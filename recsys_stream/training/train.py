"""Train a model from a snapshot of the histories."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recsys_stream.errors import ModelError
from recsys_stream.model.blend import Blend
from recsys_stream.model.classic.neighbour_table import fit_neighbour_table
from recsys_stream.model.follows.table import fit_follows
from recsys_stream.model.model import Model
from recsys_stream.model.rating import fit_rating_head
from recsys_stream.model.taste.head import fit_taste
from recsys_stream.numerics.blas import one_blas_thread
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.params import Params
from recsys_stream.ranking.blend_weights import fixed_blend
from recsys_stream.ranking.scoring import Scorer
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.state.clock import real_times
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics, changes_between
from recsys_stream.state.weights import Weighting
from recsys_stream.training.blend_fit import fit_blend
from recsys_stream.training.examples import TrainingExamples, collect_examples, moments_of

_TAIL_SHARE = 0.25
_LONGEST_TAIL = 500_000
_FEWEST_MOMENTS = 500
_FEWEST_USERS = 20
_MOST_MOMENTS = 5_000
_NEWCOMERS_APART = 20

# Each moment scores the items that have events, so a large catalogue gets fewer.
_MOST_SCORES = 500_000_000


@one_blas_thread()
def train(
    data: Interactions,
    items: ItemIndex,
    params: Params,
    progress: Progress = silent,
    blocks: Blocks = ONE_BLOCK,
) -> Model:
    """Fit the heads on all rows, and the blend on the latest rows with heads that have not seen them.

    Where `data` is one of several `blocks`, the first block's model is the one with the learned blend.
    """
    if params.rank_by == "item-knn" and blocks.count > 1:
        raise ModelError('rank_by = "item-knn" trains on one machine only: use --engine local')
    if not blocks.sum(len(data)):
        return Model.untrained(params)
    weighting = Weighting.of(data, params.ranking, blocks)

    def fit_heads(rows: Interactions) -> Model:
        weights = weighting.weigh(rows)
        n_items = len(items)
        taste = fit_taste(rows, weights, n_items, params.taste, params.seed, progress, blocks)
        rating = fit_rating_head(rows, n_items, params.rating, params.seed, progress, blocks=blocks)
        follows = fit_follows(rows, weights, items.order, blocks)
        known = blocks.sum(np.bincount(rows.items, minlength=n_items)) > 0
        sizes = blocks.sum(rows.n_users), blocks.sum(len(rows))
        return Model(params, known, weighting, taste, rating, follows, fixed_blend(), *sizes)

    blend = fixed_blend()
    examples = 0
    if params.rank_by == "blend" and params.ranking.learn:
        blend, examples = _learn_blend(data, items, weighting, fit_heads, progress, blocks)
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
    blocks: Blocks,
) -> tuple[Blend, int]:
    """The blend and the number of examples behind it. Without enough of them the weights stay fixed."""
    n_rows = blocks.sum(len(data))
    times = real_times(data, blocks)
    past = times < np.quantile(blocks.sketch(times), 1 - min(_TAIL_SHARE, _LONGEST_TAIL / n_rows), method="lower")
    past |= times == 0
    moments = moments_of(data, np.flatnonzero(~past & (weighting.gains(data) > 0)))
    n_moments = blocks.sum(len(moments.cuts))
    n_users = blocks.sum(len(np.unique(moments.firsts)))
    if n_moments < _FEWEST_MOMENTS or n_users < _FEWEST_USERS or blocks.mean(past) < _TAIL_SHARE:
        return fixed_blend(), 0
    before = data.where(past)
    model = fit_heads(before)
    statistics = Statistics.of(before, items, model.params, n_rows, blocks)
    changes = changes_between(before, data, model.params)
    changes["user"] += blocks.before(data.n_users)
    changes = blocks.join(changes)
    n_scored = np.count_nonzero(blocks.sum(np.bincount(data.items, minlength=len(items))))
    data, moments = _sample(data, moments, int(n_scored), blocks)
    if blocks.index:
        return fixed_blend(), 0
    scorer = Scorer(model, statistics, items)
    rng = np.random.default_rng(model.params.seed)
    changes = changes[np.argsort(changes["time"], kind="stable")]
    examples = collect_examples(scorer, data, weighting.gains(data), changes, _with_newcomers(moments), rng, progress)
    if not len(examples.chosen):
        return fixed_blend(), 0
    return fit_blend(examples, min(n_users, len(examples.chosen)), rng), len(examples.chosen)


def _with_newcomers(moments: TrainingExamples) -> TrainingExamples:
    """Where hardly anybody is new, cut some histories to no row or one, so that newcomers' weights are no guess."""
    if np.count_nonzero(moments.cuts == moments.firsts) >= _FEWEST_USERS:
        return moments
    kept = np.arange(len(moments.cuts)) % _NEWCOMERS_APART
    return moments._replace(firsts=np.where(kept < 2, np.maximum(moments.firsts, moments.cuts - kept), moments.firsts))


def _sample(
    data: Interactions, moments: TrainingExamples, n_items: int, blocks: Blocks
) -> tuple[Interactions, TrainingExamples]:
    """Moments of all blocks, evenly spread in their order, and the rows that they refer to."""
    by_time = np.argsort(blocks.join(data.times[moments.cuts]), kind="stable")
    wanted = min(len(by_time), _MOST_MOMENTS, max(_MOST_SCORES // n_items, _FEWEST_MOMENTS))
    kept = by_time[np.arange(wanted) * len(by_time) // wanted]
    own = np.sort(kept) - blocks.before(len(moments.cuts))
    firsts, cuts, ends = (column[own[(own >= 0) & (own < len(column))]] for column in moments)
    # Moments of one user share their history.
    users, places = np.unique(firsts, return_inverse=True)
    rows = data.spans(users, data.starts[np.searchsorted(data.starts, users, side="right")])
    moves = rows.starts[places] + blocks.before(len(rows)) - firsts
    order = np.argsort(np.argsort(kept))
    starts = np.concatenate([[0], np.cumsum(blocks.join(np.diff(rows.starts)))])
    columns = blocks.join(rows.items), blocks.join(rows.kinds), blocks.join(rows.ratings), blocks.join(rows.times)
    return Interactions(starts, *columns), TrainingExamples(
        *(blocks.join(column + moves)[order] for column in (firsts, cuts, ends))
    )
