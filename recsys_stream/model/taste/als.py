"""The trainer of implicit-feedback ALS (Hu, Koren and Volinsky, 2008).

It minimises Σ (1 + α|w|)(p - x·q)² + λ(‖X‖² + ‖Q‖²) over all pairs of a user and an item, where w is the pair's
weight, and p is 1 if w > 0, else 0. With one side's factors fixed, each row of the other side is a ridge regression.
A *sweep* improves every item's factors in that way, and then every user's.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recsys_stream.numerics.blas import one_blas_thread
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks, Transposed
from recsys_stream.numerics.jit import across_cores
from recsys_stream.numerics.ridge import improve
from recsys_stream.numerics.simd import aligned_zeros
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.whitening import Whitened, cholesky, gram, whiten
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Floats

# Steps of conjugate gradients in each solve. It starts from the last sweep's answer, so further steps gain less than
# further sweeps.
_STEPS = 2
# Successive over-relaxation: overshooting each solve cuts the sweeps by a third. Below 2, the loss cannot rise.
_RELAXATION = 1.4
# The sweeps that begin with `balance`, at doubling intervals. Set by judgement.
_BALANCED_SWEEPS = (1, 3, 7, 15)
# The rows that are solved at once, which limits the size of their whitened copy. Set by judgement.
_CHUNK_ROWS = 1024
# Changing a row's coordinates takes about as long as this many of its entries. An estimate that only balances work.
_ROW_COST = 16


def sweeps(
    by_user: SparseRows, n_items: int, params: TasteParams, seed: int, blocks: Blocks = ONE_BLOCK
) -> Iterator[tuple[Floats, Floats]]:
    """Train on the weights `by_user`. After each sweep, yield this block's user factors and all item factors.

    They are the same two arrays each time, updated in place.
    """
    by_item = Transposed.of(by_user, n_items, blocks)
    rng = np.random.default_rng(seed)
    # Only users start at random, so that the result does not depend on how items are numbered.
    users = blocks.draw(len(by_user.starts) - 1, lambda rows: rng.random((rows, params.factors), np.float32))
    users -= 0.5
    items = np.zeros((n_items, params.factors), np.float32)
    for sweep in range(params.sweeps):
        # The first sweep has no earlier answer to improve on, and the last must end at its solutions.
        relaxation = _RELAXATION if 0 < sweep < params.sweeps - 1 else 1.0
        with one_blas_thread():
            if sweep in _BALANCED_SWEEPS:
                balance(users, items, blocks)
            _update_items(by_item, items, whiten(users, params.regularisation, blocks), params.alpha, relaxation)
            _update(by_user, users, whiten(items, params.regularisation), params.alpha, relaxation)
        yield users, items


def half_sweep(rows: SparseRows, vectors: Floats, fixed: Whitened, alpha: float, relaxation: float = 1.0) -> Floats:
    """Better `vectors`, [rows, rank], against the other side's `fixed` factors. Rows do not depend on each other."""
    rank = vectors.shape[1]
    whitened = aligned_zeros(*vectors.shape)
    np.matmul(vectors, fixed.lower, out=whitened[:, :rank])
    improve(rows, alpha, fixed.factors, whitened, _STEPS, relaxation)
    return whitened[:, :rank] @ fixed.inverse


def balance(users: Floats, items: Floats, blocks: Blocks = ONE_BLOCK) -> None:
    """Among all factors with the same scores, change in place to those of least ‖X‖² + ‖Q‖².

    ALS gets there by itself, but only over many sweeps when λ is small.
    """
    user_root = cholesky(blocks.sum(gram(users)))
    item_root = cholesky(gram(items))
    left, singular_values, right = map(blocks.first, np.linalg.svd(user_root.T @ item_root))
    users[:] = users @ (item_root @ right.T / np.sqrt(singular_values)).astype(np.float32)
    items[:] = items @ (user_root @ left / np.sqrt(singular_values)).astype(np.float32)


def _update_items(by_item: Transposed, items: Floats, users: Whitened, alpha: float, relaxation: float) -> None:
    """Improve this block's items against their users in all blocks, and receive the other blocks' items."""
    fixed = replace(users, factors=by_item.fetch(users.factors))
    _update(by_item.rows, items[by_item.own], fixed, alpha, relaxation)
    by_item.share(items)


def _update(rows: SparseRows, vectors: Floats, fixed: Whitened, alpha: float, relaxation: float) -> None:
    """`half_sweep` in place, on every core."""

    def work(first: int, end: int) -> None:
        for start in range(first, end, _CHUNK_ROWS):
            stop = min(start + _CHUNK_ROWS, end)
            vectors[start:stop] = half_sweep(rows.between(start, stop), vectors[start:stop], fixed, alpha, relaxation)

    across_cores(work, rows.starts + _ROW_COST * np.arange(len(rows.starts)))
