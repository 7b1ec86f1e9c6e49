"""One user's plain list, straight from their packed history.

`QueryService.lists` serves any users under any rules. For a single user, its Python takes longer than its kernels. So
the usual case has this shorter way through the same kernels: the blend ranks, and no rule acts but hiding and the
default variety. It declines any other case, which the caller then takes to `QueryService`.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.model.sequence.network import QueryTables, SequenceNetwork, sequence_queries
from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.kernel_tables import KernelTables, hold
from recsys_stream.ranking.fold_in import fold_in_tables
from recsys_stream.ranking.fused import BlendTables, FoldInTables, PlainUsers, fold_in_both, write_blended
from recsys_stream.ranking.queries import QueryService, Recommendation
from recsys_stream.ranking.ranker import ALL_ALLOWED
from recsys_stream.ranking.rules.variety import FULL_PENALTY, VARIETY_POOL, vary
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.seen import OWN_CANDIDATES, ReturnRule, mark_returns
from recsys_stream.schema.query import DEFAULT_SLOT
from recsys_stream.state.history_kernels import plain_entries
from recsys_stream.state.interaction_kernels import interaction_columns


class _UserTables(NamedTuple):
    """What `_fold_in_packed` reads from a model."""

    fold_in: KernelTables[FoldInTables]
    network: KernelTables[QueryTables]
    has_network: bool
    return_rule: ReturnRule
    most_own: int
    """The most candidates among the user's own items, which is 0 where users do not return."""


class OneList:
    """Makes single lists that equal those of a `QueryService`, or declines."""

    def __init__(self, queries: QueryService) -> None:
        self._queries = queries
        self._model = queries.ranker.model
        self._penalties = np.full(1, FULL_PENALTY * self._model.variety.amount, np.float32)
        self._tables: KernelTables[_UserTables] | None = None

    def of(self, packed: bytes, k: int) -> list[Recommendation] | None:
        """The best k items under the default slot, for a history as `Histories.pack` gives it."""
        queries = self._queries
        ranker = queries.ranker
        scorer = ranker.scorer
        has_rules = DEFAULT_SLOT in queries.rules.slots or ranker.statistics.n_shown
        n_candidates = self._model.params.ranking.candidates
        if has_rules or not isinstance(scorer, BlendScorer) or not k <= n_candidates < self._model.n_items:
            return None
        scorer.refresh()
        users, is_plain = _fold_in_packed(packed, self._tables or self._hold_tables(), scorer.tables)
        if not is_plain:
            return None

        has_variety = self._model.variety.amount > 0
        width = max(k, VARIETY_POOL) if has_variety else k
        items = np.empty((1, width), np.int32)
        scores = np.empty((1, width), np.float32)
        lengths = np.empty(1, np.int32)
        visible = queries.catalogue.visible()
        write_blended(scorer.tables, users, 1, ALL_ALLOWED if visible is None else visible, (items, scores, lengths))
        if lengths[0] < width:
            return None
        if has_variety:
            sketches = queries.rules.sketches.covering(items, len(ranker.items))
            vary(items, scores, lengths, self._penalties, sketches, k)
        return queries.named(items[0, :k].tolist(), scores[0, :k].tolist())

    def _hold_tables(self) -> KernelTables[_UserTables]:
        model = self._model
        tables = _UserTables(
            fold_in=fold_in_tables(model),
            network=(model.network or SequenceNetwork.of_zeros(0)).tables(model.weighting),
            has_network=model.network is not None,
            return_rule=ReturnRule.of(model),
            most_own=OWN_CANDIDATES if model.returns.in_later_visits else 0,
        )
        self._tables = hold(tables)
        return self._tables


@kernel
def _fold_in_packed(
    packed: Any, held: KernelTables[_UserTables], blend: KernelTables[BlendTables]
) -> tuple[KernelTables[PlainUsers], bool]:
    """The user in the form that `write_blended` takes, and whether that is all there is to them.

    It is not where the history is not plain, has an item that is newer than the model, or is hard to solve.
    """
    tables = held.tables
    placed_rows = blend.tables.live.tables.factors.placed_rows
    entry_starts, entries, is_plain = plain_entries(packed)
    rows, (event_starts, events, event_rows, _, _) = interaction_columns(entry_starts, entries, len(placed_rows))
    starts, items, kinds, ratings, times = rows
    for item in items:
        is_plain &= placed_rows[item] == 0

    weights, seen, taste, rating, _, has_converged = fold_in_both(starts, items, kinds, ratings, tables.fold_in)
    no_vectors = np.empty((0, 0), np.float32)
    sequence = np.empty((1, 0), np.float32)
    if tables.has_network:
        sequence = sequence_queries(event_starts, events, event_rows, starts, weights, tables.network)
    returning = seen
    reserved = seen
    if tables.most_own:
        returning, seen, reserved = mark_returns(items, kinds, weights, seen, tables.return_rule)

    user = (starts, items, weights, times, seen, reserved, taste, rating, no_vectors, sequence)
    own = (kinds, returning, event_starts, events, event_rows, tables.most_own, np.True_)
    return hold((user, own)), is_plain and has_converged
