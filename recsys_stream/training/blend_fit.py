"""Learning the blend's second stage (learning to rank), from the examples that `examples.py` collects.

An example is a set of candidates, some of which a user then chose. The loss is the softmax cross-entropy

    −Σ chosen · log softmax(fixed score + learned correction)

over a sample of the candidates, with each one's score lowered by the log of its chance of being sampled (sampled
softmax). The correction has the form of `model/blend.py`. An L2 penalty shrinks it to zero, so little evidence means
little change from the fixed weights. The optimiser is Adam (Kingma and Ba, 2015).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsys_stream.model.blend import Blend, SecondStage
from recsys_stream.ranking.blend_weights import fixed_blend
from recsys_stream.ranking.signals.registry import SIGNALS
from recsys_stream.ranking.signals.user_features import CONSTANT
from recsys_stream.schema.arrays import Floats, Ints

# The constants here are judgements from development, not the result of a recorded search.
_HIDDEN_UNITS = 14
_STEPS = 600
_BATCH_SIZE = 32
_LEARNING_RATE = 0.01
# Adam's 1 − β₁, 1 − β₂ and ε.
_MOMENTUM_RATE = 0.1
_VARIANCE_RATE = 0.01
_EPSILON = 1e-6

# The candidates that an example keeps. One's importance is 1 / (offset + its rank), and far more if it was chosen.
_SAMPLED_CANDIDATES = 64
_RANK_OFFSET = 8
_CHOSEN_IMPORTANCE = 1e3

# L2 penalties: on a signal's plain weight, on how that weight depends on the context, and on the hidden layer. Each is
# divided by the number of users, not of examples, because one user's choices are far from independent.
_PLAIN_PENALTY = 1.0
_CONTEXT_PENALTY = 30.0
_HIDDEN_PENALTY = 1.0

# Added to a standard deviation before dividing by it, so that a nearly constant input is not blown up.
_SIGNAL_DEVIATION_FLOOR = 0.02
_CONTEXT_DEVIATION_FLOOR = 0.1
# A lower logit would give a denormal number, and arithmetic on those is slow.
_LEAST_LOGIT = -30


class Examples(NamedTuple):
    """Training examples: one for each time that a user chose some of their candidates."""

    signals: Floats
    """[example, signal, candidate]"""
    contexts: Floats
    """[example, context feature]"""
    chosen: Floats
    """[example, candidate]: how much the choice of this candidate counts, or 0."""
    offsets: Floats
    """[example, candidate]: the fixed score, less the log of the chance of having been sampled."""


def sample_examples(
    counts: Ints, signals: Floats, contexts: Floats, chosen: Floats, rng: np.random.Generator
) -> Examples:
    """Keep the chosen candidates and a sample of the others, which favours those that score well (priority sampling).

    The arrays are shaped as in `Examples`, and only the first counts[example] candidates are real. An example in which
    no candidate was chosen is dropped.
    """
    is_real = np.arange(chosen.shape[1]) < counts[:, None]
    chosen = chosen * is_real
    has_choice = chosen.any(axis=1)
    signals = signals[has_choice]
    contexts = contexts[has_choice]
    chosen = chosen[has_choice]
    scores = np.where(is_real[has_choice], fixed_blend().scores(signals, contexts), np.float32(-np.inf))

    ranks = np.argsort(np.argsort(-scores))
    importance = 1 / (_RANK_OFFSET + ranks) + _CHOSEN_IMPORTANCE * (chosen > 0)
    priorities = importance / (1 - rng.random(importance.shape))
    by_priority = np.argsort(-priorities)
    if scores.shape[1] > _SAMPLED_CANDIDATES:
        threshold = np.take_along_axis(priorities, by_priority[:, _SAMPLED_CANDIDATES, None], axis=1)
        chance_of_being_kept = np.minimum(importance / threshold, 1)
        scores -= np.log(chance_of_being_kept)
    kept = by_priority[:, :_SAMPLED_CANDIDATES]
    return Examples(
        signals=np.take_along_axis(signals, kept[:, None], axis=2),
        contexts=contexts,
        chosen=np.take_along_axis(chosen, kept, axis=1),
        offsets=np.take_along_axis(scores, kept, axis=1),
    )


def fit_blend(examples: Examples, n_users: int, rng: np.random.Generator) -> Blend:
    """The blend that best predicts the choices in these examples, which come from `n_users` users."""
    n_signals = examples.signals.shape[1]
    n_context = examples.contexts.shape[1]
    start = SecondStage(
        linear=np.zeros((n_signals, n_context), np.float32),
        hidden=rng.normal(0, n_signals**-0.5, (_HIDDEN_UNITS, n_signals)).astype(np.float32),
        hidden_context=np.zeros((_HIDDEN_UNITS, n_context), np.float32),
        output=np.zeros(_HIDDEN_UNITS, np.float32),
    )
    penalties = _filled_like(start, _HIDDEN_PENALTY / n_users)
    penalties.linear[:] = _CONTEXT_PENALTY / n_users
    penalties.linear[:, CONSTANT] = _PLAIN_PENALTY / n_users

    scaler = _Scaler.of(examples)
    correction = _adam(start, penalties, scaler.standardise(examples), rng)
    return _with_fixed_mean_score(scaler.corrected_blend(correction), examples)


def _with_fixed_mean_score(blend: Blend, examples: Examples) -> Blend:
    """Shift each user's scores so that their mean is about that of the fixed weights. A softmax leaves it arbitrary.

    The shift is a ridge regression on the context. It takes two more hidden units, as x = max(x, 0) − max(−x, 0).
    """
    fixed_means = fixed_blend().scores(examples.signals, examples.contexts).mean(axis=1)
    learned_means = blend.scores(examples.signals, examples.contexts).mean(axis=1)
    contexts = examples.contexts.astype(np.float64)
    shift = np.linalg.solve(contexts.T @ contexts + np.eye(contexts.shape[1]), (fixed_means - learned_means) @ contexts)
    return replace(
        blend,
        hidden=np.pad(blend.hidden, ((0, 2), (0, 0))),
        hidden_context=np.vstack([blend.hidden_context, shift, -shift], dtype=np.float32),
        output=np.concatenate([blend.output, [1, -1]], dtype=np.float32),
    )


@dataclass(frozen=True)
class _Scaler:
    """Standardises signals and contexts for learning, and converts the learned weights back to raw inputs."""

    signal_means: Floats
    signal_scales: Floats
    context_means: Floats
    context_scales: Floats

    @classmethod
    def of(cls, examples: Examples) -> "_Scaler":
        signal_scales = 1 / (examples.signals.std(axis=(0, 2)) + _SIGNAL_DEVIATION_FLOOR)
        # A scale of 0 hides a signal from learning, so it keeps its fixed weight.
        signal_scales[[not signal.learned for signal in SIGNALS]] = 0
        context_means = examples.contexts.mean(axis=0)
        context_scales = 1 / (examples.contexts.std(axis=0) + _CONTEXT_DEVIATION_FLOOR)
        context_means[CONSTANT] = 0
        context_scales[CONSTANT] = 1
        return cls(examples.signals.mean(axis=(0, 2)), signal_scales, context_means, context_scales)

    def standardise(self, examples: Examples) -> Examples:
        """Inputs with mean 0 and deviation about 1, and choices that add up to 1 in the average example."""
        return Examples(
            signals=(examples.signals - self.signal_means[:, None]) * self.signal_scales[:, None],
            contexts=(examples.contexts - self.context_means) * self.context_scales,
            chosen=examples.chosen / examples.chosen.sum(axis=1).mean(),
            offsets=examples.offsets,
        )

    def corrected_blend(self, correction: SecondStage) -> Blend:
        """The fixed blend plus a correction that was learned on standardised inputs. The means go into the constant."""
        fixed = fixed_blend()
        linear = correction.linear * self.context_scales
        linear[:, CONSTANT] -= linear @ self.context_means
        hidden = correction.hidden * self.signal_scales
        hidden_context = correction.hidden_context * self.context_scales
        hidden_context[:, CONSTANT] -= hidden_context @ self.context_means + hidden @ self.signal_means
        return Blend(
            first_stage=fixed.first_stage,
            linear=fixed.linear + linear * self.signal_scales[:, None],
            hidden=hidden,
            hidden_context=hidden_context,
            output=correction.output,
        )


def _adam(weights: SecondStage, penalties: SecondStage, examples: Examples, rng: np.random.Generator) -> SecondStage:
    """Minimise the penalised loss, changing `weights` in place. Returns their mean over the last half of the steps."""
    momenta = _filled_like(weights, 0)
    variances = _filled_like(weights, 0)
    averages = _filled_like(weights, 0)
    draws = rng.permutation(_STEPS * _BATCH_SIZE) % len(examples.chosen)
    for step, batch in enumerate(draws.reshape(_STEPS, _BATCH_SIZE)):
        gradients = _gradients(weights, Examples(*(array[batch] for array in examples)))
        # The rate is level for a little over half of the steps, and then falls to a tenth.
        decay = min(1, 2.1 - 2 * step / _STEPS)
        bias_correction = (1 - (1 - _VARIANCE_RATE) ** (step + 1)) ** 0.5
        rate = _LEARNING_RATE * decay * bias_correction
        n_averaged = max(step + 1 - _STEPS // 2, 1)
        for weight, gradient, penalty, momentum, variance, average in zip(
            weights, gradients, penalties, momenta, variances, averages, strict=True
        ):
            gradient += penalty * weight
            momentum += _MOMENTUM_RATE * (gradient - momentum)
            variance += _VARIANCE_RATE * (gradient * gradient - variance)
            weight -= rate * momentum / (np.sqrt(variance) + _EPSILON)
            average += (weight - average) / n_averaged
    return averages


def _gradients(weights: SecondStage, batch: Examples) -> SecondStage:
    """The gradients of the batch's mean loss, by backpropagation."""
    signals = batch.signals
    contexts = batch.contexts
    chosen = batch.chosen

    activations = weights.hidden @ signals  # [example, hidden unit, candidate]
    activations += (contexts @ weights.hidden_context.T)[:, :, None]
    np.maximum(activations, 0, out=activations)
    linear_scores = ((contexts @ weights.linear.T)[:, None] @ signals)[:, 0]
    scores = batch.offsets + linear_scores + weights.output @ activations

    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), _LEAST_LOGIT))
    expected = odds * (chosen.sum(axis=1) / odds.sum(axis=1))[:, None]
    errors = (expected - chosen) / len(chosen)  # [example, candidate]
    unit_errors = (activations > 0) * errors[:, None]
    output = weights.output[:, None]
    return SecondStage(
        linear=(signals @ errors[:, :, None])[:, :, 0].T @ contexts,
        hidden=output * (unit_errors @ signals.transpose(0, 2, 1)).sum(axis=0),
        hidden_context=output * (unit_errors.sum(axis=2).T @ contexts),
        output=(activations @ errors[:, :, None]).sum(axis=0)[:, 0],
    )


def _filled_like(weights: SecondStage, value: float) -> SecondStage:
    return SecondStage(*(np.full_like(array, value) for array in weights))
