"""Exploration: a share of the places in a list goes to items with little evidence, until they have enough.

An item has little evidence while few users have taken it and few have been shown it. Each user draws from the newest
such items, with chances in proportion to

    exp(the item's cosine with the head of the user's list / 0.15) / (10 + how many items were numbered after it)²

The draw is the Gumbel-max trick on hashes of the user, the model and the item, so it is the same for every page and in
every process. A merged visitor draws as their account does.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.hashing import mixed, uniform
from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.vectors import unit_rows
from recsys_stream.ranking.ranker import Lists, Ranker
from recsys_stream.ranking.rules.impressions import shown_to, this_visit_starts
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Mask
from recsys_stream.schema.interactions import Interactions

# These are judgements, tried on the simulation in `benchmarks/exploration.py` with other seeds than it reports.
DEFAULT_SHARE = 0.05
"""The share of places where impressions arrive and a slot sets none."""
ENOUGH_TAKERS = 10
"""An item that this many users have an event on is left to the ranker."""
ENOUGH_SHOWN = 50
"""So is one that this many users have been shown, and as many more for each user who took it."""
_TEMPERATURE = 0.15
_AGE_OFFSET = 10

EXPLORED_PLACES = 100
"""Only the first places explore: as many as a stored list has by default."""
_BLOCK = 5
"""Exploring places are the last of each block of this many, which spares the very first and still reaches a top 5."""
_POOL = 256
"""How many of the newest items are drawn from. Older ones get their turn as these leave. It bounds the time."""
_HEAD = 10
"""The mean direction of this many of a list's first items stands for the user's taste."""


class Exploration(NamedTuple):
    """How some users' lists explore."""

    ranker: Ranker
    """Gives the model, the live counts and the live factors."""
    users: Sequence[str]
    candidates: Mask
    """[items]: what may be listed at all."""
    share: float | None
    """None is the default share, which holds where impressions arrive."""


def explore(lists: Lists, data: Interactions, exploration: Exploration, now: int) -> Mask:
    """Put drawn items into the exploring places of these lists. Returns [users, width]: which places they got.

    The other items move down. A drawn item has the score of the place before it.
    """
    ranker = exploration.ranker
    statistics = ranker.statistics
    pool = _pool(exploration)
    if not len(pool):
        return np.zeros(lists.items.shape, np.bool_)
    model_seed = zlib.crc32(f"{ranker.model.params.seed} {ranker.model.n_events}".encode())
    users = [data.accounts.get(position, user) for position, user in enumerate(exploration.users)]
    seeds = mixed(np.array([zlib.crc32(user.encode()) << 32 | model_seed for user in users], np.uint64))
    item_seeds = np.array([zlib.crc32(ranker.items.ids[item].encode()) for item in pool.tolist()], np.uint64)

    factors = ranker.live_factors()
    heads = lists.items[:, :_HEAD]
    head_units = unit_rows(factors.factors_of(np.maximum(heads, 0).ravel())).reshape(*heads.shape, -1)
    tastes = unit_rows((head_units * (heads >= 0)[:, :, None]).sum(axis=1))
    cosines = tastes @ unit_rows(factors.factors_of(pool)).T
    ages = len(ranker.items) - 1 - pool
    log_chances = cosines / _TEMPERATURE - 2 * np.log(_AGE_OFFSET + ages)
    priorities = log_chances - np.log(-np.log(uniform(seeds[:, None] ^ item_seeds)))

    # A user's impressions of this visit are no evidence to that user yet, so that they cannot change the next page.
    shown = shown_to(data, np.tile(pool, (data.n_users, 1)), len(ranker.items), now)
    lacks_evidence = statistics.shown[pool] - shown.in_this_visit < ENOUGH_SHOWN * (1 + statistics.counts[pool])
    priorities[~lacks_evidence | shown.is_touched | (shown.ignored > 0)] = -np.inf
    shares = _shares(data, exploration, now)

    # Each user's count of exploring places rises by the share with each place, from a random start.
    block_ends = np.arange(0, EXPLORED_PLACES + 1, _BLOCK)
    per_block = np.diff(np.floor(shares[:, None] * block_ends + uniform(seeds)[:, None]))
    is_exploring = (np.arange(_BLOCK, 0, -1) <= per_block[:, :, None]).reshape(data.n_users, EXPLORED_PLACES)
    return _insert(lists.items, lists.scores, lists.lengths, is_exploring, pool, priorities, len(ranker.items))


def _shares(data: Interactions, exploration: Exploration, now: int) -> Doubles:
    """[users]: the share of exploring places. No impression of a user's current visit changes it.

    A user with no event and no earlier visit gets the trending list, which is the same for everybody.
    """
    first_current = this_visit_starts(data, now)
    explores = (np.diff(data.starts) > 0) | (first_current > data.impression_starts[:-1])
    if exploration.share is not None:
        return np.asarray(explores * exploration.share)
    # The system must know of an impression other than those of the user's current visit.
    n_shown = exploration.ranker.statistics.n_shown
    ends = data.impression_starts[1:]
    for user in np.flatnonzero((first_current == data.impression_starts[:-1]) & (ends - first_current >= n_shown)):
        explores[user] &= len(np.unique(data.impressions["item"][first_current[user] : ends[user]])) < n_shown
    return np.asarray(explores * DEFAULT_SHARE)


def _pool(exploration: Exploration) -> Ints:
    """The candidates with little evidence, or with just enough, that were numbered last."""
    statistics = exploration.ranker.statistics
    few_takers = np.flatnonzero(exploration.candidates & (statistics.counts < ENOUGH_TAKERS))
    few_shown = statistics.shown[few_takers] <= ENOUGH_SHOWN * (1 + statistics.counts[few_takers])
    return few_takers[few_shown][-_POOL:].astype(np.int32)


@kernel
def _insert(
    items: Ints, scores: Floats, lengths: Ints, is_exploring: Mask, pool: Ints, priorities: Doubles, n_items: int
) -> Mask:
    """Give each exploring place to the unlisted item of `pool` with the highest priority, and the others their next.

    `items` and `scores` are [users, width], `is_exploring` is [users, places] and `priorities` is [users, pool]. A list
    keeps its length, because one that is shorter than the width holds all of the pool that may be drawn.
    """
    is_drawn = np.zeros(items.shape, np.bool_)
    listed_by = np.zeros(n_items, np.int32)  # The last user, counted from 1, whose list has the item so far.
    for user in range(len(items)):
        old_items = items[user].copy()
        old_scores = scores[user].copy()
        following = 0
        for place in range(lengths[user]):
            best = -1
            if place < is_exploring.shape[1] and is_exploring[user, place]:
                highest = -np.inf
                for n in range(len(pool)):
                    if priorities[user, n] > highest and listed_by[pool[n]] != user + 1:
                        best = n
                        highest = priorities[user, n]
            if best >= 0:
                items[user, place] = pool[best]
                scores[user, place] = scores[user, max(place - 1, 0)]
                is_drawn[user, place] = True
            else:
                while listed_by[old_items[following]] == user + 1:
                    following += 1
                items[user, place] = old_items[following]
                scores[user, place] = old_scores[following]
            listed_by[items[user, place]] = user + 1
    return is_drawn
