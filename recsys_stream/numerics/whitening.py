"""Whitening: the change of coordinates that turns a matrix's regularised Gram matrix FᵀF + λI into the identity.

With the Cholesky factorisation FᵀF + λI = L Lᵀ, the whitened matrix is F L⁻ᵀ. A vector x becomes x L, which keeps its
product with every row of F. `ridge` needs its factors in this form.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.simd import aligned_zeros
from recsys_stream.schema.arrays import Doubles, Floats

# The rows that are summed in float32 before their sum is added in float64. Set by judgement.
_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Whitened:
    """A whitened matrix, with the maps into and out of its coordinates."""

    factors: Floats
    """F L⁻ᵀ, padded with zeros as by `simd.aligned_zeros`."""
    lower: Floats
    """L, [rank, rank]."""
    inverse: Floats
    """L⁻¹, [rank, rank]."""


def whiten(factors: Floats, regularisation: float, blocks: Blocks = ONE_BLOCK) -> Whitened:
    """Whiten F = `factors`, [rows, rank], for λ = `regularisation`. With several blocks, FᵀF covers all their rows."""
    rank = factors.shape[1]
    lower = cholesky(blocks.sum(gram(factors)) + regularisation * np.eye(rank))
    inverse = np.linalg.inv(lower).astype(np.float32)
    whitened = aligned_zeros(len(factors), rank)
    np.matmul(factors, inverse.T, out=whitened[:, :rank])
    return Whitened(whitened, lower.astype(np.float32), inverse)


def gram(factors: Floats) -> Doubles:
    """The Gram matrix FᵀF, summed in chunks so that float32 rounding does not grow with the number of rows."""
    total = np.zeros((factors.shape[1], factors.shape[1]))
    for first in range(0, len(factors), _CHUNK_ROWS):
        chunk = factors[first : first + _CHUNK_ROWS]
        total += chunk.T @ chunk
    return total


def cholesky(matrix: Doubles) -> Doubles:
    """The lower Cholesky factor of a Gram matrix, after lifting the eigenvalues that float32 cannot tell from zero."""
    identity = np.eye(len(matrix))
    lift = np.finfo(np.float32).eps * np.trace(matrix) + np.finfo(np.float32).tiny
    try:
        return np.linalg.cholesky(matrix + lift * identity).astype(np.float64)
    except np.linalg.LinAlgError:
        # Where F has a lower rank than it has columns, rounding can leave eigenvalues well below zero.
        lowest_eigenvalue = np.linalg.eigvalsh(matrix)[0]
        return cholesky(matrix - 2 * lowest_eigenvalue * identity)
