"""The second stage for the items of a user's own history.

They are described like any candidate, and get the blend's score plus that of a return network, which also reads the
return signals. New items keep their scores and their order, so a list without returns is the same list less some items.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.blend import SecondStage, blend_scores
from recsys_stream.numerics.jit import kernel
from recsys_stream.ranking.candidates import Candidates
from recsys_stream.ranking.lists import StageScores
from recsys_stream.ranking.signals.returns import OwnCandidates, ReturnRates
from recsys_stream.schema.arrays import Floats, Ints

RETURNS_PART = "returns"
"""The part of an explanation that holds the return network's score."""


class ReturnTables(NamedTuple):
    """What kernels read of a model's `Returns`."""

    rates: ReturnRates
    later_network: SecondStage
    next_network: SecondStage


class Offer(NamedTuple):
    """Users' candidates of both sorts. The last places of `found` hold the `own` items, and its counts are the rest."""

    found: Candidates
    own: OwnCandidates

    @property
    def n_new(self) -> int:
        """The places of `found` that are for new items."""
        return int(self.found.items.shape[1] - self.own.items.shape[1])

    def own_signals(self) -> Floats:
        """[user, signal, own candidate]: a return network's input. The return signals come first."""
        return _joined_signals(self.own.signals, self.found.signals)

    def return_scores(self, network: SecondStage) -> Floats:
        """[user, own candidate]: what the network adds to the blend's score."""
        return blend_scores(self.own_signals(), self.found.contexts, network)


@kernel
def places_for(n_new: int, own_items: Ints) -> Ints:
    """items[user, place] for the first stage: `n_new` unset places, and then own_items[user, n]."""
    items = np.empty((len(own_items), n_new + own_items.shape[1]), np.int32)
    for user in range(len(own_items)):
        for n in range(own_items.shape[1]):
            items[user, n_new + n] = own_items[user, n]
    return items


@kernel
def add_returns(
    stages: StageScores, own: OwnCandidates, signals: Floats, contexts: Floats, network: SecondStage
) -> None:
    """Score the own candidates, which are in the last places of `stages`, and move them up to the new ones.

    `signals` and `contexts` are those of all places. The items after the candidates are placed relative to the weakest
    candidate in the first stage, which must not be an own one. So there they get the score of a new one.
    """
    all_items, candidates, counts, scores = stages
    n_new = candidates.shape[1] - own.items.shape[1]
    added = blend_scores(_joined_signals(own.signals, signals), contexts, network)
    for user in range(len(counts)):
        count = counts[user]
        for n in range(own.counts[user]):
            item = own.items[user, n]
            if all_items.shape[1]:
                all_items[user, item] = all_items[user, candidates[user, 0]] if count else 0
            candidates[user, count + n] = item
            scores[user, count + n] = scores[user, n_new + n] + added[user, n]
        counts[user] += own.counts[user]


@kernel
def _joined_signals(return_signals: Floats, signals: Floats) -> Floats:
    """The return signals, followed by the ordinary ones of the last places. All are [user, signal, place]."""
    n_users, n_return_signals, width = return_signals.shape
    n_new = signals.shape[2] - width
    joined = np.empty((n_users, n_return_signals + signals.shape[1], width), np.float32)
    for user in range(n_users):
        for row in range(joined.shape[1]):
            source = (
                return_signals[user, row] if row < n_return_signals else signals[user, row - n_return_signals, n_new:]
            )
            for n in range(width):
                joined[user, row, n] = source[n]
    return joined
