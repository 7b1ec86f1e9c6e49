"""The weights that turn signals into scores."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.gemm import PANEL, TILE, multiply_panel
from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.numerics.simd import LANES, add_scaled, load, maximum, store, zeros
from recsys_stream.numerics.vectors import dot
from recsys_stream.schema.arrays import Doubles, Floats

_WHOLE = (0,) * (PANEL // LANES)


@dataclass(frozen=True)
class Blend:
    """`first_stage` weighs signals to pick candidates. The rest orders them, given the user's context."""

    first_stage: Floats
    linear: Floats
    hidden: Floats
    hidden_context: Floats
    output: Floats

    @classmethod
    def untrained(cls) -> "Blend":
        """The blend of a model that has seen no events. It weighs no signal, so the ranker uses popularity."""
        no_vector = np.zeros(0, np.float32)
        no_matrix = np.zeros((0, 0), np.float32)
        return cls(no_vector, no_matrix, no_matrix, no_matrix, no_vector)

    def scores(self, signals: Floats, contexts: Floats) -> Floats:
        """scores[user, candidate] from signals[user, signal, candidate]."""
        return blend_scores(signals, contexts, self.linear, self.hidden, self.hidden_context, self.output)

    def weights_at(self, signals: Doubles, context: Floats) -> Doubles:
        """weights[signal, candidate] for one user. Given which hidden units are on, a score is linear."""
        on = self.hidden @ signals + (self.hidden_context @ context)[:, None] > 0
        return np.asarray((self.linear @ context)[:, None] + self.hidden.T @ (self.output[:, None] * on), np.float64)


@kernel
def blend_scores(
    signals: Floats, contexts: Floats, linear: Floats, hidden: Floats, hidden_context: Floats, output: Floats
) -> Floats:
    """score = (linear · context) · signals + output · max(hidden · signals + hidden_context · context, 0)"""
    (n_users, n_signals, width) = signals.shape
    n_hidden = len(output)
    # A last signal of 1 carries what the context adds to each hidden unit, and a last unit is the linear part.
    panel = np.ones((n_signals + 1, PANEL), np.float32)
    weights = np.zeros((n_hidden + 1, n_signals + 1), np.float32)
    scores = np.empty((n_users, width), np.float32)
    sums = np.empty((n_hidden + 1, PANEL), np.float32)
    for unit in range(n_hidden):
        for signal in range(n_signals):
            weights[unit, signal] = hidden[unit, signal]
    for user in range(n_users):
        for signal in range(n_signals):
            weights[n_hidden, signal] = dot(linear[signal], contexts[user])
        for unit in range(n_hidden):
            weights[unit, n_signals] = dot(hidden_context[unit], contexts[user])
        for first in range(0, width, PANEL):
            count = min(PANEL, width - first)
            _copy_columns(signals[user], first, count, panel, 0)
            multiply_panel(weights, panel, sums, 0, TILE)
            _add_units(sums, output)
            _copy_columns(sums[n_hidden:], 0, count, scores[user : user + 1], first)
    return scores


@borrowing
def _copy_columns(source: Floats, first: int, count: int, target: Floats, at: int) -> None:
    for row in range(len(source)):
        if count == PANEL:
            store(target, row * target.shape[1] + at, load(source, row * source.shape[1] + first, _WHOLE))
        else:
            for n in range(count):
                target[row, at + n] = source[row, first + n]


@borrowing
def _add_units(sums: Floats, output: Floats) -> None:
    """Add the hidden units' outputs to the last row of `sums`."""
    total = load(sums, len(output) * PANEL, _WHOLE)
    for unit in range(len(output)):
        total = add_scaled(total, output[unit], maximum(load(sums, unit * PANEL, _WHOLE), zeros(_WHOLE)))
    store(sums, len(output) * PANEL, total)
