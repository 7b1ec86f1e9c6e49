"""What events do to the state. The workers, the import, `Recommender` and the replay all take this one step."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Floats, Ints, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.limits import MAX_HISTORY
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import Histories, to_merge
from recsys_stream.state.history_kernels import Events, merge_entries, standing
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.changes import Columns, find_changes
from recsys_stream.state.statistics.live import oldest_first, user_number
from recsys_stream.state.weights import weights_by_kinds


class Step(NamedTuple):
    """The touched users' new state, and what it changes in the item statistics."""

    histories: Histories
    interactions: Interactions
    changes: Records


def step(before: Histories, events: EventTable, items: ItemIndex, params: Params) -> Step:
    """`before` holds the histories of `events.user_ids`, and every item has a number."""
    weights = weights_by_kinds(params.ranking)
    merged, columns, changes = merge_and_compare(*to_merge(before, events, items), MAX_HISTORY, weights)
    # The kernel counts this batch's users from 1, and the statistics must know a user again in any batch.
    users = changes["user"]
    users[:] = np.array([0, *map(user_number, events.user_ids)], np.int32)[users]
    histories = before.after(events, *merged)
    return Step(histories, Interactions(*columns, histories.attributes()), oldest_first(changes))


@kernel
def merge_and_compare(
    starts: Longs, old: Records, erased: Longs, events: Events, numbers: Ints, order: Ints, limit: int, by_kinds: Floats
) -> tuple[tuple[Longs, Records, Longs], Columns, Records]:
    """What `merge_entries` returns, what then stands, and how that differs from before."""
    merged = merge_entries(starts, old, erased, events, numbers, order, limit)
    after = standing(merged[0], merged[1], len(order))
    return merged, after, find_changes(standing(starts, old, len(order)), after, by_kinds)
