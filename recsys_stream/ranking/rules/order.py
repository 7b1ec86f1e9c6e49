"""The one order of a list: a ranking by relevance, with all rules applied.

1. The slot's filter decides which items are eligible.
2. Boosts and the user's impressions move their scores (`relevance.py`).
3. Variety and exploration reorder the head (`variety.py`, `exploration.py`).
4. The read's own filters take items out, and move none. That is all that Redis does to a stored list.
5. Caps take more items out (`caps.py`). Pinned items count first.
6. Pinned items go to their positions.

No step looks at how much of the list is wanted, so pages neither repeat nor skip. Only as much is ranked as is needed.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recsys_stream.ranking.explanation import VARIETY
from recsys_stream.ranking.ranked import Ranked, packed, unpacked
from recsys_stream.ranking.ranker import Lists
from recsys_stream.ranking.rules.caps import Cap, CapCounts
from recsys_stream.ranking.rules.exploration import EXPLORED_PLACES, Exploration, explore
from recsys_stream.ranking.rules.relevance import AdjustedRanking, Ranking, both
from recsys_stream.ranking.rules.sketches import ItemSketches
from recsys_stream.ranking.rules.variety import FULL_PENALTY, VARIED_PLACES, VARIETY_POOL, vary
from recsys_stream.schema.arrays import Floats, Ints, Mask
from recsys_stream.schema.interactions import Interactions

# Under caps, this many items are ranked at first for each that is wanted, and this many times more in each new round.
_CAP_SURPLUS = 1.5
_CAP_GROWTH = 2


class Rules(NamedTuple):
    """A slot and a query, worked out on the catalogue for users with one profile. A mask of None holds all items."""

    eligible: Mask | None
    """[items]: visible, and passes the slot's filter."""
    wanted: Mask | None
    """[items]: passes the read's own filters."""
    boosts: Floats | None
    """[items]: the logarithm of the factor on the item's odds."""
    caps: Sequence[Cap]
    pins: Mapping[int, int]
    """Each pinned item's place, counted from 0. The earliest place comes first."""
    variety: float
    exploration: Exploration | None


class ListOrder:
    """The lists of some users under one set of rules. `now` says which of their visits are over."""

    def __init__(self, relevance: Ranking, data: Interactions, rules: Rules, sketches: ItemSketches, now: int) -> None:
        self._relevance = relevance
        self._data = data
        self._rules = rules
        self._sketches = sketches
        self._now = now
        self._ranking = AdjustedRanking(relevance, rules.boosts, rules.eligible, now)
        self._n_items = len(relevance.tie_order)
        # Past this many places, a list is in the order of its scores.
        self._head_length = VARIETY_POOL if rules.variety else 0
        if rules.exploration is not None:
            self._head_length = EXPLORED_PLACES + VARIED_PLACES

    def top(self, length: int) -> Lists:
        """The first places of each list. Scores never rise, and an item with none has that of the place before it."""
        rules = self._rules
        if not (length and self._data.n_users):
            return packed([Ranked(np.zeros(0, np.int32), np.zeros(0, np.float32))] * self._data.n_users, length)
        if rules.wanted is None and not rules.caps and not rules.pins:
            lists = self._reordered(max(length, self._head_length))
            if length < self._head_length:
                items = lists.items[:, :length].copy()
                lists = Lists(items, lists.scores[:, :length].copy(), np.minimum(lists.lengths, length))
        elif not (self._head_length or rules.caps or rules.pins):
            lists = self._ranking.top(self._data, length, both(rules.eligible, rules.wanted))
        else:
            lists = packed(self._constrained(length), length)
        if np.count_nonzero(np.isfinite(lists.scores)) != lists.n_listed():
            _fill_missing_scores(lists)
        return lists

    def moves(self, items: Ints, scores: Floats) -> dict[str, Floats]:
        """What each rule adds to the scores of one user's listed items, which score `scores` by relevance alone.

        It is NaN where the rule does not touch the item.
        """
        rules = self._rules
        changes = {name: change[0] for name, change in self._ranking.changes(self._data, items[None]).items()}
        moves = {name: np.where(change != 0, change, np.nan) for name, change in changes.items()}
        if not (self._n_items and (self._head_length or rules.pins)):
            return moves
        length = max([EXPLORED_PLACES + VARIED_PLACES, *rules.pins.values()]) + 1
        (final,) = unpacked(self.top(length))
        listed_scores = dict(zip(final.items.tolist(), final.scores.tolist(), strict=True))
        # An item with no score of its own owes all of it to the rule.
        before = np.where(np.isfinite(scores), scores, 0) + sum(changes.values())
        rest = np.array([listed_scores.get(item, np.nan) for item in items.tolist()]) - before
        is_pinned = np.isin(items, list(rules.pins))
        is_drawn = np.isin(items, self._drawn()) & ~is_pinned
        is_varied = ~is_pinned & ~is_drawn & np.isfinite(scores) & ~np.isclose(rest, 0, atol=1e-4) & bool(rules.variety)
        for name, applies in ("pin", is_pinned), ("explore", is_drawn), (VARIETY, is_varied):
            moves[name] = np.where(applies, rest, np.nan)
        return moves

    def _varied(self, length: int) -> Lists:
        """The eligible items after variety. `length` must cover the head."""
        lists = self._ranking.top(self._data, length, self._rules.eligible)
        if self._rules.variety:
            sketches = self._sketches.covering(lists.items[:, :VARIETY_POOL], self._n_items)
            penalties = self._ranking.units(self._data) * np.float32(FULL_PENALTY * self._rules.variety)
            vary(lists.items, lists.scores, lists.lengths, penalties, sketches, length)
        return lists

    def _reordered(self, length: int) -> Lists:
        """The eligible items after variety and exploration."""
        lists = self._varied(length)
        if self._rules.exploration is not None:
            explore(lists, self._data, self._rules.exploration, self._now)
        return lists

    def _drawn(self) -> Ints:
        """The items that exploration puts into the lists."""
        if self._rules.exploration is None:
            return np.zeros(0, np.int32)
        lists = self._varied(self._head_length)
        is_drawn = explore(lists, self._data, self._rules.exploration, self._now)
        return lists.items[is_drawn]

    def _constrained(self, length: int) -> list[Ranked]:
        """The lists after the read's filters, caps and pins."""
        rules = self._rules
        allowed = both(rules.eligible, rules.wanted)
        depth = int(length * _CAP_SURPLUS if rules.caps else length) + len(rules.pins)
        rankings, ceilings = self._wanted(depth, allowed)
        lists = []
        for user, (ranked, pinned) in enumerate(zip(rankings, self._pinned(allowed), strict=True)):
            unpinned = ranked.at(~np.isin(ranked.items, pinned)) if len(pinned) else ranked
            if not rules.caps:
                lists.append(_with_pins(unpinned, pinned, rules.pins))
                continue
            counts = CapCounts(rules.caps)
            capped_pins = pinned[counts.admit(pinned, len(pinned))]
            capped = unpinned.at(counts.admit(unpinned.items, length))
            if len(capped.items) < length and len(ranked.items) >= depth:
                untried = np.ones(self._n_items, np.bool_) if allowed is None else allowed.copy()
                untried[ranked.items] = False
                untried[pinned] = False
                capped = self._filled(user, capped, length, counts, untried, ceilings[user])
            lists.append(_with_pins(capped, capped_pins, rules.pins))
        return lists

    def _wanted(self, length: int, allowed: Mask | None) -> tuple[list[Ranked], Floats]:
        """At least `length` places of each list after the read's filters, with all that they leave of its head.

        It also returns [users]: the most that any later item may score.
        """
        wanted = self._rules.wanted
        if not self._head_length:
            top = self._ranking.top(self._data, length, allowed)
            return unpacked(top), top.scores[:, -1]
        if wanted is None:
            top = self._reordered(max(length, self._head_length))
            return unpacked(top), top.scores[:, -1]
        heads = self._reordered(self._head_length)
        ceilings = heads.scores[:, -1]
        lists = [head.at(wanted[head.items]) for head in unpacked(heads)]
        is_short = np.array([len(ranked.items) < length for ranked in lists])
        short = np.flatnonzero(is_short & (heads.lengths == self._head_length))
        if len(short):
            rests = unpacked(self._ranking.top(self._data.of(short), length, allowed))
            for user, rest in zip(short.tolist(), rests, strict=True):
                is_new = (rest.items[:, None] != lists[user].items).all(axis=1)
                lists[user] = lists[user].then(rest.at(is_new), ceilings[user])
        return lists, ceilings

    def _pinned(self, allowed: Mask | None) -> list[Ints]:
        """The pinned items that each user's list may hold, earliest place first."""
        pinned = np.array(list(self._rules.pins), np.int32)
        if not len(pinned):
            return [pinned] * self._data.n_users
        is_pinned = np.zeros(self._n_items, np.bool_)
        is_pinned[pinned] = True
        listable = self._relevance.top(self._data, len(pinned), both(allowed, is_pinned)).items
        return [pinned[is_listable] for is_listable in (listable[:, :, None] == pinned).any(axis=1)]

    def _filled(
        self, user: int, ranked: Ranked, length: int, counts: CapCounts, untried: Mask, ceiling: float
    ) -> Ranked:
        """Go on with a list that caps have left short. Each round ranks only the items that could still be listed."""
        data = self._data.between(user, user + 1)
        depth = length
        counts.close(untried)
        while len(ranked.items) < length and untried.any():
            depth = min(depth * _CAP_GROWTH, self._n_items)
            (more,) = unpacked(self._ranking.top(data, depth, untried))
            ranked = ranked.then(more.at(counts.admit(more.items, length - len(ranked.items))), ceiling)
            if len(more.items) < depth:
                break
            untried[more.items] = False
            counts.close(untried)
        return ranked


def _with_pins(ranked: Ranked, pinned: Ints, places: Mapping[int, int]) -> Ranked:
    """Insert the pinned items. Each has the score of the item before it, or at the top that of the first other one."""
    if not len(pinned):
        return ranked
    n_others_before = np.minimum([places[item] - n for n, item in enumerate(pinned.tolist())], len(ranked.items))
    scores = ranked.scores[np.maximum(n_others_before - 1, 0)] if len(ranked.items) else -np.inf
    return Ranked(np.insert(ranked.items, n_others_before, pinned), np.insert(ranked.scores, n_others_before, scores))


def _fill_missing_scores(lists: Lists) -> None:
    """Give the listed items that score -inf, which come last, their list's lowest other score, or else 0."""
    is_scored = np.isfinite(lists.scores)
    lowest = lists.scores.min(axis=1, where=is_scored, initial=np.inf, keepdims=True)
    is_listed = np.arange(lists.scores.shape[1]) < lists.lengths[:, None]
    np.copyto(lists.scores, np.where(np.isfinite(lowest), lowest, 0), where=is_listed & ~is_scored)
