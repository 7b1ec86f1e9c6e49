"""The self-tuning trainer of the rating head, which needs no λ and no number of sweeps.

1. Scale the ratings to a mean of 0 and a variance of 1, and hold a few out.
2. Run the sweeps of `variational` until the held-out error stops falling.
3. Let the held-out ratings set the size of the user and item time biases.
4. Sweep twice more over all ratings, and scale the result back.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys_stream.model.rating.head import RatingHead
from recsys_stream.model.rating.item_time_bias import ItemTimeBias
from recsys_stream.model.rating.priors import embed_items
from recsys_stream.model.rating.user_time_bias import USUAL_VARIANCES, Timeline, Variances
from recsys_stream.model.rating.variational import Posterior, RatingMatrix
from recsys_stream.numerics.blocks import Blocks
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress

PROGRESS_LABEL = "rating head"

# These constants were chosen on validation splits of ml-latest-small and MovieTweetings, or limit the work.
_HELD_OUT_SHARE = 0.06
_MOST_HELD_OUT = 100_000
# Fewer held-out ratings than this say nothing reliable.
_FEWEST_HELD_OUT = 100
# The sweeps before early stopping may end the training, and those that then take in the held-out ratings.
_FIRST_SWEEPS = 6
_LAST_SWEEPS = 2
# The user time bias is fitted to the first users, who have about this many ratings.
_TIME_BIAS_RATINGS = 1_000_000
# The least and the most `item_shrinkage`, in ratings.
_SHRINKAGE_RANGE = (2.0, 25.0)


class _Validation(NamedTuple):
    """What the held-out ratings say. The defaults are for data with too few to hold out."""

    errors: tuple[float, ...] = ()
    """Their mean squared error after each sweep."""
    user_time_variances: Variances = USUAL_VARIANCES
    item_time_strength: float = 0.0


def fit_tuned(
    data: Interactions,
    blank: RatingHead,
    params: RatingParams,
    seed: int,
    progress: Progress,
    blocks: Blocks,
) -> RatingHead:
    """Train on `data`, whose rows all have a rating. `blank` is a head with their totals and nothing learned."""
    unit = np.float32(blank.spread or 1)
    n_items = len(blank.counts)
    data = replace(data, ratings=(data.ratings - np.float32(blank.mean)) / unit)
    embeddings = embed_items(_by_user(data), n_items, seed, blocks)
    whole = RatingMatrix.of(_by_user(data), n_items, blocks)
    posterior = Posterior(whole, embeddings, params.factors, seed)

    validation = _sweep_until_worse(posterior, data, params, seed, progress)
    sweeps_left = _LAST_SWEEPS if validation.errors else _FIRST_SWEEPS + _LAST_SWEEPS
    for _ in range(min(params.sweeps, sweeps_left)):
        posterior.sweep(whole)
    progress(PROGRESS_LABEL, params.sweeps, params.sweeps)

    item_time_bias = None
    if validation.item_time_strength:
        residuals = posterior.errors(whole.by_user) * np.float32(validation.item_time_strength * unit)
        item_time_bias = ItemTimeBias.of(data.items, data.times, residuals, n_items, blocks)
    return replace(
        _head(posterior, blank, embeddings, unit),
        drift=validation.user_time_variances,
        seasons=item_time_bias,
        objective=tuple(error * float(unit) ** 2 for error in validation.errors),
    )


def _by_user(data: Interactions) -> SparseRows:
    return SparseRows(data.starts, data.items, data.ratings)


def _sweep_until_worse(
    posterior: Posterior, data: Interactions, params: RatingParams, seed: int, progress: Progress
) -> _Validation:
    """Early stopping: hold some ratings out, and sweep over the rest. With too few ratings or sweeps, do nothing."""
    blocks = posterior.blocks
    total = blocks.sum(len(data))
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / total)
    if share * total < _FEWEST_HELD_OUT or params.sweeps <= _LAST_SWEEPS:
        return _Validation()
    rng = np.random.default_rng(seed)
    is_held_out = blocks.draw(len(data), lambda rows: rng.random(rows, np.float32)) < share
    kept = data.where(~is_held_out)
    held_out = data.where(is_held_out)
    matrix = RatingMatrix.of(_by_user(kept), len(posterior.items.vectors), blocks)
    errors: list[float] = []
    for sweep in range(params.sweeps - _LAST_SWEEPS):
        progress(PROGRESS_LABEL, sweep, params.sweeps)
        posterior.sweep(matrix)
        errors.append(blocks.mean(posterior.errors(_by_user(held_out)) ** 2))
        if len(errors) >= _FIRST_SWEEPS and errors[-1] > errors[-2] * (1 - params.tolerance):
            break
    return _Validation(
        errors=tuple(errors),
        user_time_variances=_user_time_variances(posterior, kept, held_out),
        item_time_strength=_item_time_strength(posterior, kept, held_out),
    )


def _user_time_variances(posterior: Posterior, kept: Interactions, held_out: Interactions) -> Variances:
    still_wanted = _TIME_BIAS_RATINGS - posterior.blocks.before(len(kept))
    n_users = min(int(np.searchsorted(kept.starts, still_wanted)), kept.n_users)
    kept = kept.between(0, n_users)
    held_out = held_out.between(0, n_users)
    return Timeline.of(kept.starts, kept.times).fit(
        residuals=posterior.errors(_by_user(kept)),
        users=held_out.users(),
        times=held_out.times,
        held_out=posterior.errors(_by_user(held_out)),
        blocks=posterior.blocks,
    )


def _item_time_strength(posterior: Posterior, kept: Interactions, held_out: Interactions) -> float:
    n_items = len(posterior.items.vectors)
    blocks = posterior.blocks
    bias = ItemTimeBias.of(kept.items, kept.times, posterior.errors(_by_user(kept)), n_items, blocks)
    return bias.strength(held_out.items, held_out.times, posterior.errors(_by_user(held_out)), blocks)


def _head(posterior: Posterior, blank: RatingHead, embeddings: Floats, unit: np.float32) -> RatingHead:
    """The head, back in the units of the ratings, and with the average item at the origin, where unknown items are.

    Moving every q by -q̄ changes no prediction if each α gains p·q̄. That is a linear map of the user's vector, which
    carries over to its prior mean and its penalty.
    """
    items = posterior.items
    has_ratings = blank.counts > 0
    factors = items.vectors[:, : posterior.rank]
    average = factors[has_ratings].mean(axis=0, dtype=np.float64).astype(np.float32)
    shift = np.eye(posterior.rank + 1, dtype=np.float32)
    shift[-1, :-1] = average
    unshift = np.linalg.inv(shift)
    return replace(
        blank,
        item_factors=(factors - average) * has_ratings[:, None],
        item_biases=np.where(has_ratings, factors[:, -1], average[-1]) * unit,
        unrated_bias=float(average[-1] * unit),
        item_variances=items.variances[:, : posterior.rank] * has_ratings[:, None],
        item_places=embeddings,
        item_shrinkage=float(np.clip(1 / items.covariance[-1, -1], *_SHRINKAGE_RANGE)),
        penalty=unshift.T @ posterior.users.penalty(posterior.noise) @ unshift,
        user_prior=posterior.users.prior_map @ shift.T * unit,
    )
