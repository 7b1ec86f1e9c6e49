"""The second stage: score the candidates, and write lists."""

import numpy as np

from recsys_stream.kernels.jit import borrowing, kernel
from recsys_stream.kernels.profiles import dot
from recsys_stream.kernels.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

# The distance between the worst candidate and the best of the other items.
_STEP_DOWN = 0.01


@kernel
def blend_scores(
    signals: Floats, contexts: Floats, linear: Floats, hidden: Floats, hidden_context: Floats, output: Floats
) -> Floats:
    """score = (linear · context) · signals + output · max(hidden · signals + hidden_context · context, 0)"""
    n_users, n_signals, width = signals.shape
    scores, unit = np.zeros((n_users, width), np.float32), np.empty(width, np.float32)
    weights = np.empty(n_signals, np.float32)
    for user in range(n_users):
        for signal in range(n_signals):
            weights[signal] = dot(linear[signal], contexts[user])
        _add_rows(weights, signals[user], scores[user])
        for h in range(len(output)):
            unit[:] = dot(hidden_context[h], contexts[user])
            _add_rows(hidden[h], signals[user], unit)
            for n in range(width):
                scores[user, n] += output[h] * max(unit[n], np.float32(0))
    return scores


@borrowing
def _add_rows(weights: Floats, rows: Floats, total: Floats) -> None:
    """total += weights · rows, four rows at a time, so that `total` is loaded and stored less often."""
    whole = len(weights) // 4 * 4
    for r in range(0, whole, 4):
        a, b, c, d = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        first, second, third, fourth = rows[r], rows[r + 1], rows[r + 2], rows[r + 3]
        for n in range(len(total)):
            total[n] += a * first[n] + b * second[n] + c * third[n] + d * fourth[n]
    for r in range(whole, len(weights)):
        for n in range(len(total)):
            total[n] += weights[r] * rows[r, n]


@kernel
def merge_stages(scores: Floats, candidates: Ints, blended: Floats) -> None:
    """Put one user's candidates' scores into their first-stage `scores`, and shift all other items below them."""
    threshold, worst = np.float32(np.inf), np.float32(np.inf)
    for n in range(len(candidates)):
        threshold, worst = min(threshold, scores[candidates[n]]), min(worst, blended[n])
    if len(candidates):
        for item in range(len(scores)):
            scores[item] = min(scores[item] - threshold, np.float32(0)) + (worst - np.float32(_STEP_DOWN))
    for n in range(len(candidates)):
        scores[candidates[n]] = blended[n]


@kernel
def write_lists(
    scores: Floats,
    picked: tuple[Ints, Ints, Floats],
    rows: tuple[Longs, Ints, Mask],
    allowed: Mask,
    order: Ints,
    lists: tuple[Ints, Floats, Ints],
    first: int,
) -> None:
    """Each user's best unseen items that are allowed: the candidates first, then the rest by `scores`.

    `picked` is (candidates, how many, their blended scores). Items past the end of `allowed` are allowed. These users'
    `lists` begin at row `first`.
    """
    (candidates, counts, blended), (starts, items, seen), (listed, values, lengths) = picked, rows, lists
    listed, values, lengths = listed[first:], values[first:], lengths[first:]
    k, own, ties = listed.shape[1], np.empty(blended.shape[1], np.float32), np.empty(blended.shape[1], np.int32)
    for user in range(len(scores)):
        count, row = counts[user], scores[user]
        for n in range(count):
            item = candidates[user, n]
            own[n], ties[n] = blended[user, n] if item >= len(allowed) or allowed[item] else -np.inf, order[item]
        best = top_k(own[:count], k, ties[:count])
        for place in range(len(best)):
            listed[user, place], values[user, place] = candidates[user, best[place]], own[best[place]]
        if len(best) < k and len(row):
            merge_stages(row, candidates[user, :count], blended[user])
            for n in range(starts[user], starts[user + 1]):
                row[items[n]] = -np.inf if seen[n] else row[items[n]]
            for item in range(min(len(allowed), len(row))):
                row[item] = row[item] if allowed[item] else -np.inf
            best = top_k(row, k, order)
            for place in range(len(best)):
                listed[user, place], values[user, place] = best[place], row[best[place]]
        lengths[user] = len(best)
        for place in range(len(best), k):
            listed[user, place], values[user, place] = -1, -np.inf
