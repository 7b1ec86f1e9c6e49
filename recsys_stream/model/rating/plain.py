"""Plain alternating least squares (ALS) on explicit ratings, with a fixed λ. It minimises

    J = ½ Σ (r - μ - α_u - β_i - p_u·q_i)² + ½ λ (‖P‖² + ‖Q‖² + ‖α‖² + ‖β‖²)

A sweep solves exactly for every user's (p, α), and then for every item's (q, β). See Koren, Bell and Volinsky, "Matrix
Factorization Techniques for Recommender Systems", 2009.
"""

from dataclasses import replace

import numpy as np

from recsys_stream.model.rating.head import RatingHead
from recsys_stream.model.rating.solver import FixedSide, padded_zeros, solve
from recsys_stream.model.rating.tuned import PROGRESS_LABEL
from recsys_stream.numerics.blocks import Blocks, Transposed
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress

# The standard deviation of a user's first factors, over the root of the ratings' own. Set by judgement.
_FIRST_FACTORS = 0.3


def fit_plain(
    data: Interactions,
    blank: RatingHead,
    params: RatingParams,
    seed: int,
    progress: Progress,
    initial: Floats | None,
    blocks: Blocks,
) -> RatingHead:
    """Train on `data`, whose rows all have a rating. `blank` is a head with their totals and nothing learned.

    Training starts from the `initial` item factors, or else from random user factors.
    """
    rank = params.factors
    n_items = len(blank.counts)
    mean = blank.mean if params.centred else 0.0
    regularisation = params.regularisation or 0.0
    penalty = np.eye(rank + 1, dtype=np.float32) * np.float32(regularisation)
    by_user = SparseRows(data.starts, data.items, data.ratings - np.float32(mean))
    by_item = Transposed.of(by_user, n_items, blocks)

    if initial is None:
        # Only users start at random, so that the result does not depend on how items are numbered.
        rng = np.random.default_rng(seed)
        deviation = _FIRST_FACTORS * np.sqrt(blank.spread or 1)
        users = padded_zeros(data.n_users, rank)
        users[:, :rank] = blocks.draw(len(users), lambda rows: rng.normal(0, deviation, (rows, rank)))
        items, _ = _solve_items(by_item, users, penalty, params.biases)
    else:
        items = padded_zeros(n_items, rank)
        items[:, :rank] = initial

    objective: list[float] = []
    while len(objective) < params.sweeps and not converged(objective, params.tolerance):
        progress(PROGRESS_LABEL, len(objective), params.sweeps)
        users, _ = _half_sweep(by_user, items, penalty, params.biases)
        items, errors_and_item_penalty = _solve_items(by_item, users, penalty, params.biases)
        user_penalty = regularisation * float(np.einsum("nk,nk->", users, users, dtype=np.float64))
        objective.append(blocks.sum(errors_and_item_penalty + user_penalty) / 2)
    progress(PROGRESS_LABEL, params.sweeps, params.sweeps)
    return replace(
        blank,
        mean=mean,
        item_factors=items[:, :rank].copy(),
        item_biases=items[:, rank].copy(),
        penalty=penalty,
        biased=params.biases,
        objective=tuple(objective),
    )


def converged(objective: list[float], tolerance: float) -> bool:
    """Whether the last iteration changed the objective by less than the share `tolerance`."""
    return len(objective) > 1 and abs(objective[-2] - objective[-1]) < tolerance * objective[-2]


def _solve_items(by_item: Transposed, users: Floats, penalty: Floats, biased: bool) -> tuple[Floats, float]:
    """All items' vectors, and the cost of those that this block solved."""
    items, cost = _half_sweep(by_item.rows, by_item.fetch(users), penalty, biased)
    return by_item.blocks.join(items), cost


def _half_sweep(rows: SparseRows, others: Floats, penalty: Floats, biased: bool) -> tuple[Floats, float]:
    """The rows' best vectors against the `others`, and their squared error plus penalty. A vector ends in its bias."""
    rank = len(penalty) - 1
    design = others.copy()
    design[:, rank] = biased
    fixed = FixedSide.certain(design, offsets=others[:, rank].copy())
    vectors = padded_zeros(len(rows.starts) - 1, rank)
    costs = solve(rows, fixed, penalty, vectors)
    return vectors, float(costs.sum(dtype=np.float64))
