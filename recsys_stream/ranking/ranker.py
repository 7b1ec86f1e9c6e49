"""The ranker turns users' histories into lists, scores, explanations and predicted ratings.

The worker, the API, `Recommender` and the evaluators all rank through it. It works in item numbers and knows no
catalogue rules: `queries.py` adds ids, filters and pages. How items are scored is up to the model's scorer.

The default scorer, the blend, has two stages. A cheap score picks a few hundred candidates, and a learned model orders
those. All other items come after them, by the cheap score. In a large catalogue the first stage looks only at a
shortlist: a fixed set of likely items, and a few that change.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.numerics.topk import top_k
from recsys_stream.ranking.fold_in import FoldedUsers
from recsys_stream.ranking.lists import merge_stages
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.ranking.predictions import predict_by_live_biases
from recsys_stream.ranking.scorers import scorer_for
from recsys_stream.ranking.scorers.single_stage import write_block
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.ranking.seen import with_seen
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.query import Seen
from recsys_stream.schema.scale import Scale
from recsys_stream.state.descriptions import Descriptions
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics

REMAINDER = "remainder"

# Users are scored in blocks of at most this many users and this many scores (4 MB), so that memory is never
# users × items. Both sizes are judgements.
_BLOCK_USERS = 32
_BLOCK_SCORES = 1 << 20
# In a huge catalogue a block still has this many users, who share one read of the items' vectors. With a million items,
# blocks of one take over three times as long.
_LEAST_BLOCK_USERS = 8
# Up to this many allowed items are scored on their own, and not with the whole catalogue. Each takes one of the spare
# columns of `columns.py`, which has that many to spare.
_FEW_ITEMS = 1000
# Where fewer than one item in so many is allowed, a few hundred candidates seldom fill a list. A judgement.
_RARE = 100
ALL_ALLOWED = np.zeros(0, bool)
"""Items past the end of a mask are allowed, so the empty mask allows all."""


class Lists(NamedTuple):
    """Several users' lists. User u's is `items[u, :lengths[u]]`, best first."""

    items: Ints
    scores: Floats
    lengths: Ints

    def n_listed(self) -> int:
        """The sum of the lengths. For a few users, NumPy's own sum takes ten times as long."""
        return sum(self.lengths.tolist())


class Explanation(NamedTuple):
    """One user's scores as sums: `rows[n].sum()` and every `parts[name][n]` add up to `scores[n]`."""

    scores: Floats
    """[items]"""
    rows: Doubles
    """[items, history rows]: what each row of the history contributes."""
    parts: dict[str, Doubles]
    """[items] for each term that belongs to no row, such as popularity. The part `REMAINDER` is what depends on no
    signal either. It is -inf for an item that cannot be listed."""


class Ranker:
    """Ranks with one model, and follows the live statistics, item index and descriptions as they change.

    `catalogue` is the items' descriptions, or live factors that were already made from them with this model, which
    the ranker then takes over. After `refresh`, threads may share a ranker for as long as nothing changes.
    """

    def __init__(
        self,
        model: Model,
        statistics: Statistics,
        items: ItemIndex,
        catalogue: Descriptions | LiveItemFactors | None = None,
    ) -> None:
        self.model = model
        self.statistics = statistics
        self.items = items
        live_factors = catalogue if isinstance(catalogue, LiveItemFactors) else LiveItemFactors(model, catalogue)
        scorer_class = scorer_for(model)
        self._state = ScoringState(model, statistics, items, live_factors, uses_shortlist=scorer_class.uses_shortlist)
        self.scorer = scorer_class(self._state)

    def refresh(self) -> None:
        """Catch up with the statistics and the catalogue now. Every other method does so itself when it must."""
        self.scorer.refresh()

    def live_factors(self) -> LiveItemFactors:
        """The item factors, with those of new items, brought up to date."""
        self.scorer.refresh()
        return self._state.live_factors

    def top(
        self, data: Interactions, k: int, allowed: Mask | None = None, seen: Seen = "auto", *, spare: int = 0
    ) -> Lists:
        """Each user's best k items. `allowed` removes items without changing the order of the others.

        In a catalogue so large that it has a shortlist, up to `spare` more follow, as far as the candidates go.
        """
        n_users = data.n_users
        n_items = len(self.items)
        self.scorer.refresh()
        width = k if self._state.shortlist is None else k + spare
        lists = Lists(
            items=np.empty((n_users, width), np.int32),
            scores=np.empty((n_users, width), np.float32),
            lengths=np.zeros(n_users, np.int32),
        )
        if not (k and n_items and n_users):
            return lists
        if allowed is None:
            allowed = ALL_ALLOWED
        users = self._prepare(data, seen)
        if seen == "only":
            self._write_own_items(users, allowed, lists)
            return lists
        shortlist = self._state.shortlist
        n_scored = n_items if shortlist is None else len(shortlist.fixed)
        block_size = max(_LEAST_BLOCK_USERS, min(_BLOCK_USERS, _BLOCK_SCORES // n_scored))
        arrays = lists[:]  # The same arrays in a plain tuple, which Numba takes faster than a named one.
        if shortlist is None or not _are_rare(allowed, n_items):
            self.scorer.write_lists(users, block_size, allowed, arrays)
        if shortlist is not None:
            self._continue_past_candidates(users, k, allowed, lists)
        return lists

    def scores(self, data: Interactions, items: Ints, seen: Seen = "auto") -> Floats:
        """One user's scores for these items, as `top` would list them. Items that cannot be listed score -inf.

        Items that `seen` leaves out get a score too. In the blend it is below every candidate's.
        """
        scores, _ = self._scores_and_candidates(self._prepare(data, seen), items)
        return scores

    def left_out(self, data: Interactions, seen: Seen) -> Mask:
        """[rows]: whether `seen` keeps the row's item out of its user's list."""
        return self._prepare(data, seen).seen

    def explain(self, data: Interactions, items: Ints, seen: Seen = "auto") -> Explanation:
        """One user's `scores`, split among the rows of their history and the other signals."""
        user = self._prepare(data, seen)
        items = np.asarray(items, np.int32)
        scores, candidates = self._scores_and_candidates(user, items)
        is_listable = np.isfinite(scores)
        rows = np.zeros((len(items), len(data)))
        parts = {}
        if is_listable.any():
            split = self.scorer.explain(user, items[is_listable], candidates)
            rows[is_listable] = split.rows
            for name, values in split.parts.items():
                parts[name] = np.zeros(len(items))
                parts[name][is_listable] = values
        parts[REMAINDER] = scores - rows.sum(axis=1) - sum(parts.values())
        return Explanation(scores, rows, parts)

    def predict(
        self, data: Interactions, users: Ints, items: Ints, times: Longs | None, scale: Scale | None
    ) -> Doubles:
        """The rating of each of `items` by the matching one of `users`, who are positions in `data`.

        Item -1 is unknown. `times` are when each rating would be given. Predictions are clipped to `scale`.
        """
        self.scorer.refresh()
        if not self.model.rating.trained:
            return predict_by_live_biases(self._state, data, users, items, times, scale)
        ratings = self.scorer.predict(data, users, items, times)
        return ratings if scale is None else ratings.clip(scale.low, scale.high)

    def _prepare(self, data: Interactions, seen: Seen) -> FoldedUsers:
        """Bring the scorer up to date, and fold the users in."""
        self._check_index(max(self.model.n_items, self.statistics.n_items))
        self.scorer.refresh()
        users = self.scorer.fold_in(data)
        self._check_index(users.n_items)
        return with_seen(users, seen, self.model)

    def _check_index(self, n_items: int) -> None:
        """The kernels do not check bounds."""
        if len(self.items) < n_items:
            raise ValueError("the item index is behind the model, the statistics or the histories")

    def _write_own_items(self, users: FoldedUsers, allowed: Mask, lists: Lists) -> None:
        """Fill `lists` with nothing but each user's own items, in the order of their scores."""
        lists.items[:] = -1
        lists.scores[:] = -np.inf
        is_allowed = np.ones(len(self.items), np.bool_)
        is_allowed[: len(allowed)] = allowed[: len(is_allowed)]
        for row in range(users.data.n_users):
            user = users.between(row, row + 1)
            own = user.data.items[~user.seen & is_allowed[user.data.items]]
            scores, _ = self._scores_and_candidates(user, own)
            best = top_k(scores, lists.items.shape[1], self.items.order[own])
            lists.items[row, : len(best)] = own[best]
            lists.scores[row, : len(best)] = scores[best]
            lists.lengths[row] = len(best)

    def _continue_past_candidates(self, users: FoldedUsers, k: int, allowed: Mask, lists: Lists) -> None:
        """Where a shortlist's candidates ran out, write the list again from the scores of all allowed items."""
        short = np.flatnonzero(lists.lengths < k).tolist()
        are_few = bool(short) and len(allowed) >= len(self.items) and np.count_nonzero(allowed) <= _FEW_ITEMS
        among = np.flatnonzero(allowed).astype(np.int32) if are_few else None
        for row in short:
            user = users.between(row, row + 1)
            write_block(user, self.scorer.score(user, among), allowed, self.items.order, lists[:], first=row)

    def _scores_and_candidates(self, user: FoldedUsers, items: Ints) -> tuple[Floats, Ints]:
        if user.data.n_users != 1:
            raise ValueError(f"expected one user, got {user.data.n_users}")
        scores = np.full(len(items), -np.inf, np.float32)
        exists = (items >= 0) & (items < len(self.items))
        if not exists.any():
            return scores, np.zeros(0, np.int32)
        stages = self.scorer.score(user)
        by_item = stages.all_items[0]
        candidates = stages.candidates[0, : stages.counts[0]]
        merge_stages(by_item, candidates, stages.candidate_scores[0])
        scores[exists] = by_item[items[exists]]
        return scores, candidates


def _are_rare(allowed: Mask, n_items: int) -> bool:
    """Whether so few items are allowed that trying the candidates alone first would be wasted."""
    return len(allowed) >= n_items and int(np.count_nonzero(allowed)) <= min(n_items // _RARE, _FEW_ITEMS)
