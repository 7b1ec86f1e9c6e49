"""From histories to lists."""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.ranking.blend import merge_stages, write_lists
from recsys_stream.ranking.explanation import Explanation, explain
from recsys_stream.ranking.fold_in import Folded
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.ranking.predictions import predict
from recsys_stream.ranking.scoring import Scorer
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale
from recsys_stream.state.descriptions import Descriptions
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics

# Users are scored in blocks, so that memory is never users × items.
_BLOCK_USERS = 32
_BLOCK_SCORES = 1 << 20
_ALL_ALLOWED = np.zeros(0, bool)


class Lists(NamedTuple):
    """User u's list is `items[u, :lengths[u]]`, best first."""

    items: Ints
    scores: Floats
    lengths: Ints


class Ranker:
    """Ranks with one model, and follows the live statistics, item index and descriptions as they change.

    `catalogue` is the descriptions, or a placement of them by this model, which the ranker then takes over.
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
        placement = catalogue if isinstance(catalogue, LiveItemFactors) else LiveItemFactors(model, catalogue)
        self._scorer = Scorer(model, statistics, items, placement)

    def placement(self) -> LiveItemFactors:
        return self._scorer.placed()

    def top(self, data: Interactions, k: int, allowed: Mask | None = None) -> Lists:
        """Each user's best k unseen items. `allowed` removes items without changing the order of the others."""
        n_users = data.n_users
        n_items = len(self.items)
        lists = np.empty((n_users, k), np.int32), np.empty((n_users, k), np.float32), np.zeros(n_users, np.int32)
        if k and n_items and n_users:
            users = self._scorer.fold_in(data)
            allowed = _ALL_ALLOWED if allowed is None else allowed
            self._scorer.placed()
            shortlist = self._scorer.shortlist
            width = n_items if shortlist is None else len(shortlist.fixed)
            step = max(1, min(_BLOCK_USERS, _BLOCK_SCORES // width))
            if self._scorer.rank_by == "blend":
                self._scorer.write_blended(users, step, allowed, lists)
            else:
                for first in range(0, n_users, step):
                    self._write(users.between(first, min(first + step, n_users)), allowed, lists, first, whole=False)
            # Where a shortlist's candidates run out, the list goes on through the whole catalogue.
            for user in np.flatnonzero(lists[2] < k).tolist() if shortlist else ():
                self._write(users.between(user, user + 1), allowed, lists, user, whole=True)
        return Lists(*lists)

    def scores(self, data: Interactions, items: Ints) -> Floats:
        """One user's scores for these items, as `top` would list them. Items that cannot be listed score -inf.

        Seen items get a score too. In the blend it is below those of the candidates.
        """
        return self._scores(self._scorer.fold_in(data), items)[0]

    def explain(self, data: Interactions, items: Ints) -> Explanation:
        """One user's `scores`, split among the rows of their history and the other signals."""
        user = self._scorer.fold_in(data)
        items = np.asarray(items, np.int32)
        return explain(self._scorer, user, items, *self._scores(user, items))

    def predict(
        self, data: Interactions, users: Ints, items: Ints, times: Longs | None, scale: Scale | None
    ) -> Doubles:
        return predict(self._scorer, data, users, items, times, scale)

    def _write(
        self, users: Folded, allowed: Mask, lists: tuple[Ints, Floats, Ints], first: int, *, whole: bool
    ) -> None:
        rows = users.data.starts, users.data.items, users.seen
        write_lists(*self._scorer.stages(users, whole=whole), rows, allowed, self.items.order, lists, first)

    def _scores(self, user: Folded, items: Ints) -> tuple[Floats, Ints]:
        """The scores, and the user's candidates."""
        if user.data.n_users != 1:
            raise ValueError(f"expected one user, got {user.data.n_users}")
        scores = np.full(len(items), -np.inf, np.float32)
        real = (items >= 0) & (items < len(self.items))
        if not real.any():
            return scores, np.zeros(0, np.int32)
        (row,), ((candidates,), (count,), (blended,)) = self._scorer.stages(user)
        merge_stages(row, candidates[:count], blended)
        scores[real] = row[items[real]]
        return scores, candidates[:count]
