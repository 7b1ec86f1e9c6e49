"""ALS with a fixed λ: J = ½ Σ (r - μ - α_u - β_i - p_u·q_i)² + ½ λ (‖P‖² + ‖Q‖² + ‖α‖² + ‖β‖²)."""

from dataclasses import replace

import numpy as np

from recsys_stream.model.rating.head import RatingHead
from recsys_stream.model.rating.solver import Fixed, solve, table
from recsys_stream.model.rating.tuned import STEP
from recsys_stream.numerics.blocks import Blocks, ByItem
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress


def fit_plain(
    data: Interactions,
    blank: RatingHead,
    params: RatingParams,
    seed: int,
    progress: Progress,
    initial: Floats | None,
    blocks: Blocks,
) -> tuple[RatingHead, list[float]]:
    """`blank` with its factors learned from the `initial` item factors, and J after each sweep."""
    rank = params.factors
    mean = blank.mean * params.centred
    strength = params.regularisation or 0.0
    by_user = SparseRows(data.starts, data.items, data.ratings - np.float32(mean))
    by_item = ByItem.of(by_user, len(blank.counts), blocks)
    rng = np.random.default_rng(seed)
    penalty = np.eye(rank + 1, dtype=np.float32) * np.float32(strength)
    users = table(data.n_users, rank)
    items = table(len(blank.counts), rank)
    if initial is None:
        # Only users start at random, so that the result does not depend on how items are numbered.
        users[:, :rank] = blocks.draw(len(users), lambda n: rng.normal(0, 0.3 * np.sqrt(blank.spread or 1), (n, rank)))
        items, _ = _solve_items(by_item, users, penalty, params.biases)
    else:
        items[:, :rank] = initial
    objective: list[float] = []
    while len(objective) < params.sweeps and not converged(objective, params.tolerance):
        progress(STEP, len(objective), params.sweeps)
        users, _ = _half_sweep(by_user, items, penalty, params.biases)
        items, cost = _solve_items(by_item, users, penalty, params.biases)
        objective.append(blocks.sum(cost + strength * float(np.einsum("nk,nk->", users, users, dtype=np.float64))) / 2)
    progress(STEP, params.sweeps, params.sweeps)
    learned = replace(blank, item_factors=items[:, :rank].copy(), item_biases=items[:, rank].copy(), penalty=penalty)
    return replace(learned, mean=mean, biased=params.biases), objective


def converged(objective: list[float], tolerance: float) -> bool:
    """Whether the last step changed the objective by less than this share."""
    return len(objective) > 1 and abs(objective[-2] - objective[-1]) < tolerance * objective[-2]


def _solve_items(by_item: ByItem, users: Floats, penalty: Floats, biased: bool) -> tuple[Floats, float]:
    """All items' vectors, and the cost of this block's."""
    items, cost = _half_sweep(by_item.rows, by_item.users(users), penalty, biased)
    return by_item.blocks.join(items), cost


def _half_sweep(rows: SparseRows, others: Floats, penalty: Floats, biased: bool) -> tuple[Floats, float]:
    """The best vectors against `others`, and their squared error plus penalty."""
    rank = len(penalty) - 1
    design = others.copy()
    design[:, rank] = biased
    fixed = Fixed.certain(design, others[:, rank].copy())
    vectors = table(len(rows.starts) - 1, rank)
    return vectors, float(solve(rows, fixed, penalty, vectors).sum(dtype=np.float64))
