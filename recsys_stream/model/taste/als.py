"""Implicit ALS (Hu, Koren and Volinsky, 2008): ridge solves for items and for users, in turn.

It minimises Σ (1 + α|w|)(p - x·q)² + λ(‖X‖² + ‖Q‖²) over all pairs of a user and an item, where w is the pair's
weight, and p is 1 if w > 0, else 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recsys_stream.numerics.blas import one_blas_thread
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks, ByItem
from recsys_stream.numerics.jit import across_cores
from recsys_stream.numerics.ridge import improve
from recsys_stream.numerics.simd import aligned_zeros
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Doubles, Floats

# Each solve starts from the last sweep's answer, so further steps gain less than further sweeps.
_STEPS = 2
# Successive over-relaxation: overshooting each solve cuts the sweeps by a third. Below 2, the loss cannot rise.
_STRIDE = 1.4
_BALANCED_SWEEPS = (1, 3, 7, 15)
_CHUNK_ROWS = 1024
# Changing a row's coordinates takes about as long as this many of its entries.
_ROW_COST = 16


@dataclass(frozen=True)
class Whitened:
    """One side's factors F as the other side's solves need them. With FᵀF + λI = L Lᵀ, `factors` is F L⁻ᵀ."""

    factors: Floats
    lower: Floats
    inverse: Floats


def whiten(factors: Floats, regularisation: float, blocks: Blocks = ONE_BLOCK) -> Whitened:
    rank = factors.shape[1]
    lower = root(blocks.sum(gram(factors)) + regularisation * np.eye(rank))
    inverse = np.linalg.inv(lower).astype(np.float32)
    whitened = aligned_zeros(len(factors), rank)
    np.matmul(factors, inverse.T, out=whitened[:, :rank])
    return Whitened(whitened, lower.astype(np.float32), inverse)


def half_sweep(rows: SparseRows, vectors: Floats, fixed: Whitened, alpha: float, stride: float = 1.0) -> Floats:
    """Better vectors for a block of rows. Blocks do not depend on each other."""
    rank = vectors.shape[1]
    moving = aligned_zeros(*vectors.shape)
    np.matmul(vectors, fixed.lower, out=moving[:, :rank])
    improve(rows, alpha, fixed.factors, moving, _STEPS, stride)
    return moving[:, :rank] @ fixed.inverse


def sweeps(
    by_user: SparseRows, n_items: int, params: TasteParams, seed: int, blocks: Blocks = ONE_BLOCK
) -> Iterator[tuple[Floats, Floats]]:
    """This block's user factors and all item factors after each sweep. The same two arrays are updated in place."""
    by_item = ByItem.of(by_user, n_items, blocks)
    rng = np.random.default_rng(seed)
    # Only users start at random, so that the result does not depend on how items are numbered.
    users = blocks.draw(len(by_user.starts) - 1, lambda rows: rng.random((rows, params.factors), np.float32))
    users -= 0.5
    items = np.zeros((n_items, params.factors), np.float32)
    for sweep in range(params.sweeps):
        stride = _STRIDE if 0 < sweep < params.sweeps - 1 else 1.0
        with one_blas_thread():
            if sweep in _BALANCED_SWEEPS:
                balance(users, items, blocks)
            _update_items(by_item, items, whiten(users, params.regularisation, blocks), params.alpha, stride)
            _update(by_user, users, whiten(items, params.regularisation), params.alpha, stride)
        yield users, items


def balance(users: Floats, items: Floats, blocks: Blocks = ONE_BLOCK) -> None:
    """Among all factors with the same scores, change in place to those of least ‖X‖² + ‖Q‖².

    ALS gets there by itself, but only over many sweeps when λ is small.
    """
    user_root = root(blocks.sum(gram(users)))
    item_root = root(gram(items))
    left, values, right = map(blocks.first, np.linalg.svd(user_root.T @ item_root))
    users[:] = users @ (item_root @ right.T / np.sqrt(values)).astype(np.float32)
    items[:] = items @ (user_root @ left / np.sqrt(values)).astype(np.float32)


def gram(factors: Floats) -> Doubles:
    """FᵀF, summed in chunks so that float32 rounding does not grow with the rows."""
    total = np.zeros((factors.shape[1], factors.shape[1]))
    for first in range(0, len(factors), _CHUNK_ROWS):
        chunk = factors[first : first + _CHUNK_ROWS]
        total += chunk.T @ chunk
    return total


def root(matrix: Doubles) -> Doubles:
    """The Cholesky factor of a Gram matrix, after lifting the eigenvalues that float32 cannot tell from zero."""
    lift = np.finfo(np.float32).eps * np.trace(matrix) + np.finfo(np.float32).tiny
    try:
        return np.linalg.cholesky(matrix + lift * np.eye(len(matrix))).astype(np.float64)
    except np.linalg.LinAlgError:
        # Where the data has a lower rank than the model, rounding can leave eigenvalues well below zero.
        return root(matrix - 2 * np.linalg.eigvalsh(matrix)[0] * np.eye(len(matrix)))


def _update_items(by_item: ByItem, items: Floats, users: Whitened, alpha: float, stride: float) -> None:
    _update(by_item.rows, items[by_item.items], replace(users, factors=by_item.users(users.factors)), alpha, stride)
    by_item.share(items)


def _update(rows: SparseRows, vectors: Floats, fixed: Whitened, alpha: float, stride: float) -> None:
    def work(first: int, end: int) -> None:
        for start in range(first, end, _CHUNK_ROWS):
            stop = min(start + _CHUNK_ROWS, end)
            vectors[start:stop] = half_sweep(rows.between(start, stop), vectors[start:stop], fixed, alpha, stride)

    across_cores(work, rows.starts + _ROW_COST * np.arange(len(rows.starts)))
