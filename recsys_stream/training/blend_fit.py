"""Learn the second stage: softmax regression over each example's candidates, with one small hidden layer.

What is learned is a correction to the fixed weights, and a penalty shrinks it to zero, so little evidence means
little change.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsys_stream.model.blend import Blend
from recsys_stream.ranking.blend_weights import fixed_blend
from recsys_stream.ranking.signals.items import AVERSION, PERSONAL, TASTE, TURN
from recsys_stream.schema.arrays import Floats, Ints

_HIDDEN = 14
_STEPS = 600
_BATCH = 32
_RATE = 0.01
_SAMPLED = 64

# These keep their fixed weights. No data can then teach the blend to follow dislikes, and the ridge solves enter a
# score linearly and with the right sign, which explanations rely on.
_NOT_LEARNED = [TASTE, PERSONAL, TURN, AVERSION]

# Penalties, each divided by the number of users in the examples: one user's choices are far from independent.
_PLAIN_PENALTY = 1.0
_CONTEXT_PENALTY = 30.0
_HIDDEN_PENALTY = 1.0


class Examples(NamedTuple):
    """A row for each moment at which a user chose some of the candidates."""

    signals: Floats  # [example, signal, candidate]
    contexts: Floats
    chosen: Floats  # [example, candidate]
    offsets: Floats  # the fixed score, less the log of the chance of having been sampled


class _Weights(NamedTuple):
    linear: Floats
    hidden: Floats
    hidden_context: Floats
    output: Floats


def sample_examples(
    counts: Ints, signals: Floats, contexts: Floats, chosen: Floats, rng: np.random.Generator
) -> Examples:
    """Keep the chosen candidates and a priority sample of the others, which favours those that score well."""
    offered = np.arange(chosen.shape[1]) < counts[:, None]
    useful = (chosen * offered).any(axis=1)
    signals = signals[useful]
    contexts = contexts[useful]
    chosen = (chosen * offered)[useful]
    scores = np.where(offered[useful], fixed_blend().scores(signals, contexts), np.float32(-np.inf))
    importance = 1 / (8 + np.argsort(np.argsort(-scores))) + 1e3 * (chosen > 0)
    priorities = importance / (1 - rng.random(importance.shape))
    by_priority = np.argsort(-priorities)
    if scores.shape[1] > _SAMPLED:
        threshold = np.take_along_axis(priorities, by_priority[:, _SAMPLED, None], 1)
        scores -= np.log(np.minimum(importance / threshold, 1))
    kept = by_priority[:, :_SAMPLED]
    chosen, offsets = (np.take_along_axis(column, kept, 1) for column in (chosen, scores))
    return Examples(np.take_along_axis(signals, kept[:, None], 2), contexts, chosen, offsets)


def fit_blend(examples: Examples, n_users: int, rng: np.random.Generator) -> Blend:
    """The blend that best predicts the choices of these `n_users` users."""
    units = _Units.of(examples)
    n_signals = examples.signals.shape[1]
    n_context = examples.contexts.shape[1]
    shapes = [(n_signals, n_context), (_HIDDEN, n_signals), (_HIDDEN, n_context), (_HIDDEN,)]
    start = _Weights(*(np.zeros(shape, np.float32) for shape in shapes))
    start.hidden[:] = rng.normal(0, n_signals**-0.5, start.hidden.shape)
    penalties = _Weights(*(np.full(shape, _HIDDEN_PENALTY / n_users, np.float32) for shape in shapes))
    penalties.linear[:] = _CONTEXT_PENALTY / n_users
    penalties.linear[:, 0] = _PLAIN_PENALTY / n_users
    return _levelled(units.blend(_descend(start, penalties, units.standardise(examples), rng)), examples)


def _levelled(blend: Blend, examples: Examples) -> Blend:
    """A softmax is blind to what all of a user's scores share. Keep that level where the fixed weights have it.

    The correction is linear in the context, and so takes two more hidden units: x = max(x, 0) - max(-x, 0).
    """
    fixed, learned = (each.scores(examples.signals, examples.contexts).mean(1) for each in (fixed_blend(), blend))
    contexts = examples.contexts.astype(np.float64)
    level = np.linalg.solve(contexts.T @ contexts + np.eye(contexts.shape[1]), (fixed - learned) @ contexts)
    return replace(
        blend,
        hidden=np.pad(blend.hidden, ((0, 2), (0, 0))),
        hidden_context=np.vstack([blend.hidden_context, level, -level], dtype=np.float32),
        output=np.concatenate([blend.output, [1, -1]], dtype=np.float32),
    )


@dataclass(frozen=True)
class _Units:
    """Learning sees signals and contexts with mean 0 and deviation about 1. The blend takes them as they come."""

    signal_means: Floats
    signal_scales: Floats
    context_means: Floats
    context_scales: Floats

    @classmethod
    def of(cls, examples: Examples) -> "_Units":
        signals = examples.signals
        contexts = examples.contexts
        units = cls(
            signals.mean((0, 2)), 1 / (signals.std((0, 2)) + 0.02), contexts.mean(0), 1 / (contexts.std(0) + 0.1)
        )
        # The first entry of a context is the constant 1.
        units.signal_scales[_NOT_LEARNED] = 0
        units.context_means[0] = 0
        units.context_scales[0] = 1
        return units

    def standardise(self, examples: Examples) -> Examples:
        signals = (examples.signals - self.signal_means[:, None]) * self.signal_scales[:, None]
        contexts = (examples.contexts - self.context_means) * self.context_scales
        return Examples(signals, contexts, examples.chosen / examples.chosen.sum(1).mean(), examples.offsets)

    def blend(self, learned: _Weights) -> Blend:
        fixed = fixed_blend()
        hidden = learned.hidden * self.signal_scales
        linear, hidden_context = (part * self.context_scales for part in (learned.linear, learned.hidden_context))
        linear[:, 0] -= linear @ self.context_means
        hidden_context[:, 0] -= hidden_context @ self.context_means + hidden @ self.signal_means
        linear = fixed.linear + linear * self.signal_scales[:, None]
        return Blend(fixed.first_stage, linear, hidden, hidden_context, learned.output)


def _descend(weights: _Weights, penalties: _Weights, examples: Examples, rng: np.random.Generator) -> _Weights:
    """Adam with a falling rate. Returns the mean of the second half of its path."""
    momentum, energy, mean = (_Weights(*map(np.zeros_like, weights)) for _ in range(3))
    draws = rng.permutation(_STEPS * _BATCH) % len(examples.chosen)
    for step, batch in enumerate(draws.reshape(_STEPS, _BATCH)):
        gradients = _gradients(weights, Examples(*(column[batch] for column in examples)))
        rate = _RATE * min(1, 2.1 - 2 * step / _STEPS) * (1 - 0.99 ** (step + 1)) ** 0.5
        for w, gradient, penalty, m, e, average in zip(
            weights, gradients, penalties, momentum, energy, mean, strict=True
        ):
            gradient += penalty * w
            m += 0.1 * (gradient - m)
            e += 0.01 * (gradient * gradient - e)
            w -= rate * m / (np.sqrt(e) + 1e-6)
            average += (w - average) / max(step + 1 - _STEPS // 2, 1)
    return mean


def _gradients(weights: _Weights, batch: Examples) -> _Weights:
    """Of the mean of -Σ chosen · log softmax(scores)."""
    signals, contexts, chosen, offsets = batch
    units = weights.hidden @ signals
    units += (contexts @ weights.hidden_context.T)[:, :, None]
    np.maximum(units, 0, out=units)
    scores = offsets + ((contexts @ weights.linear.T)[:, None] @ signals)[:, 0] + weights.output @ units
    # The floor keeps the odds clear of denormal numbers, which are slow.
    odds = np.exp(np.maximum(scores - scores.max(1, keepdims=True), -30))
    errors = (odds * (chosen.sum(1) / odds.sum(1))[:, None] - chosen) / len(chosen)
    active = (units > 0) * errors[:, None]
    output = weights.output[:, None]
    return _Weights(
        (signals @ errors[:, :, None])[:, :, 0].T @ contexts,
        output * (active @ signals.transpose(0, 2, 1)).sum(0),
        output * (active.sum(2).T @ contexts),
        (units @ errors[:, :, None]).sum(0)[:, 0],
    )
