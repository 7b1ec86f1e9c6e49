"""The self-tuning head: sweep until held-out ratings stop improving, then take those in too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys_stream.model.rating.head import RatingHead
from recsys_stream.model.rating.item_time_bias import Seasons
from recsys_stream.model.rating.priors import who_rated_what
from recsys_stream.model.rating.user_time_bias import USUAL_VARIANCES, Timeline, Variances
from recsys_stream.model.rating.variational import Matrix, Posterior
from recsys_stream.numerics.blocks import Blocks
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress

STEP = "rating head"
_HELD_OUT_SHARE = 0.06
_MOST_HELD_OUT = 100_000
# Fewer held-out ratings than this say nothing reliable.
_FEWEST_HELD_OUT = 100
_FIRST_SWEEPS = 6
_LAST_SWEEPS = 2
_DRIFT_RATINGS = 1_000_000
_SHRINKAGE_RANGE = (2.0, 25.0)


class _Validation(NamedTuple):
    """What held-out ratings say: their mean squared error after each sweep, and how much time matters."""

    errors: tuple[float, ...] = ()
    drift: Variances = USUAL_VARIANCES
    seasons: float = 0.0


def fit_tuned(
    data: Interactions,
    blank: RatingHead,
    params: RatingParams,
    seed: int,
    progress: Progress,
    blocks: Blocks,
) -> tuple[RatingHead, list[float]]:
    """`blank` with its factors learned, and the held-out mean squared error after each sweep."""
    unit = np.float32(blank.spread or 1)
    n_items = len(blank.counts)
    data = replace(data, ratings=(data.ratings - np.float32(blank.mean)) / unit)
    places = who_rated_what(_rows(data), n_items, seed, blocks)
    whole = Matrix.of(_rows(data), n_items, blocks)
    posterior = Posterior(whole, places, params.factors, seed)
    errors, drift, strength = _sweep_until_worse(posterior, data, params, seed, progress)
    for _ in range(min(params.sweeps, _LAST_SWEEPS if errors else _FIRST_SWEEPS + _LAST_SWEEPS)):
        posterior.sweep(whole)
    progress(STEP, params.sweeps, params.sweeps)
    head = replace(_head(posterior, blank, places, unit), drift=drift)
    if strength:
        residuals = posterior.errors(whole.by_user) * np.float32(strength * unit)
        head = replace(head, seasons=Seasons.of(data.items, data.times, residuals, n_items, blocks))
    return head, [error * float(unit) ** 2 for error in errors]


def _rows(data: Interactions) -> SparseRows:
    return SparseRows(data.starts, data.items, data.ratings)


def _sweep_until_worse(
    posterior: Posterior, data: Interactions, params: RatingParams, seed: int, progress: Progress
) -> _Validation:
    blocks = posterior.blocks
    rng = np.random.default_rng(seed)
    total = blocks.sum(len(data))
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / total)
    if share * total < _FEWEST_HELD_OUT or params.sweeps <= _LAST_SWEEPS:
        return _Validation()
    hidden = blocks.draw(len(data), lambda rows: rng.random(rows, np.float32)) < share
    kept = data.where(~hidden)
    held_out = data.where(hidden)
    matrix = Matrix.of(_rows(kept), len(posterior.items.vectors), blocks)
    errors: list[float] = []
    for sweep in range(params.sweeps - _LAST_SWEEPS):
        progress(STEP, sweep, params.sweeps)
        posterior.sweep(matrix)
        errors.append(blocks.mean(posterior.errors(_rows(held_out)) ** 2))
        if len(errors) >= _FIRST_SWEEPS and errors[-1] > errors[-2] * (1 - params.tolerance):
            break
    return _Validation(tuple(errors), _fit_drift(posterior, kept, held_out), _fit_seasons(posterior, kept, held_out))


def _fit_drift(posterior: Posterior, kept: Interactions, held_out: Interactions) -> Variances:
    wanted = _DRIFT_RATINGS - posterior.blocks.before(len(kept))
    n_users = min(int(np.searchsorted(kept.starts, wanted)), kept.n_users)
    kept = kept.between(0, n_users)
    held_out = held_out.between(0, n_users)
    seen = posterior.errors(_rows(kept))
    unseen = posterior.errors(_rows(held_out))
    return Timeline.of(kept.starts, kept.times).fit(seen, held_out.users(), held_out.times, unseen, posterior.blocks)


def _fit_seasons(posterior: Posterior, kept: Interactions, held_out: Interactions) -> float:
    n_items = len(posterior.items.vectors)
    blocks = posterior.blocks
    seasons = Seasons.of(kept.items, kept.times, posterior.errors(_rows(kept)), n_items, blocks)
    return seasons.strength(held_out.items, held_out.times, posterior.errors(_rows(held_out)), blocks)


def _head(posterior: Posterior, blank: RatingHead, places: Floats, unit: np.float32) -> RatingHead:
    """Back in the units of the ratings, and with the average item at the origin, where unknown items are taken to be.

    Moving every q by -q̄ changes no prediction if each α gains p·q̄, which is a linear map of the user's vector.
    """
    items = posterior.items
    has_ratings = blank.counts > 0
    factors = items.vectors[:, : posterior.rank]
    average = factors[has_ratings].mean(axis=0, dtype=np.float64).astype(np.float32)
    shift = np.eye(posterior.rank + 1, dtype=np.float32)
    shift[-1, :-1] = average
    undo = np.linalg.inv(shift)
    return replace(
        blank,
        item_factors=(factors - average) * has_ratings[:, None],
        item_biases=np.where(has_ratings, factors[:, -1], average[-1]) * unit,
        unrated_bias=float(average[-1] * unit),
        item_variances=items.variances[:, : posterior.rank] * has_ratings[:, None],
        item_places=places,
        item_shrinkage=float(np.clip(1 / items.covariance[-1, -1], *_SHRINKAGE_RANGE)),
        penalty=undo.T @ posterior.users.penalty(posterior.noise) @ undo,
        user_prior=posterior.users.weights @ shift.T * unit,
    )
