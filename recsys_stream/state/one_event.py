"""What `step` does, for one plain event of one user, on their packed history.

For a single event, building tables and histories in Python takes longer than merging it. So the usual case has this
shorter way through the same kernel. It declines any other case, which the caller then takes to `step`.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Floats, Ints, Records
from recsys_stream.schema.entry import label_hash
from recsys_stream.schema.event import Event
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.limits import MAX_HISTORY
from recsys_stream.state.history import NEVER_ERASED
from recsys_stream.state.history_kernels import plain_entries
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import user_number
from recsys_stream.state.step import merge_and_compare
from recsys_stream.state.weights import weights_by_kinds

_IMPRESSION = int(Kind.IMPRESSION)


class OneStep(NamedTuple):
    """The user's new history, packed, and the `changes` and `order_lines` of a `Step`."""

    packed: bytes
    changes: Records
    order_lines: Records


def step_one(packed: bytes, event: Event, items: ItemIndex, params: Params) -> OneStep | None:
    """Merge a dated event into the history of a user who has never been erased.

    Returns None for a new item, an event that is no feedback or that names a reply, and a history that is not plain.
    """
    item = items.numbers.get(event.item)
    if item is None or event.kind >= _IMPRESSION or event.recommendation:
        return None
    fields = (item, event.kind, event.rating + event.value, event.time, label_hash(event.order))
    by_kinds = weights_by_kinds(params.ranking)
    entries, changes, order_lines, is_plain = _merge_one(packed, fields, user_number(event.user), items.order, by_kinds)
    return OneStep(entries.tobytes(), changes, order_lines) if is_plain else None


@kernel
def _merge_one(
    packed: Any, fields: tuple[int, int, float, int, int], user: int, item_order: Ints, by_kinds: Floats
) -> tuple[Records, Records, Records, bool]:
    """The new entries, the changes, the order lines, and whether that is all there is to do."""
    item, kind, rating, time, order = fields
    starts, entries, is_plain = plain_entries(packed)
    first = np.zeros(1, np.int32)
    kinds = np.empty(1, np.uint8)
    ratings = np.empty(1, np.float32)
    times = np.empty(1, np.int64)
    orders = np.empty(1, np.uint32)
    numbers = np.empty(1, np.int32)
    erased = np.empty(1, np.int64)
    kinds[0] = kind
    ratings[0] = rating
    times[0] = time
    orders[0] = order
    numbers[0] = item
    erased[0] = NEVER_ERASED
    events = (first, first, kinds, ratings, times, orders, orders[:0])
    # Given a bare constant, Numba would compile `merge_and_compare` again for that one value.
    limit = int(np.int64(MAX_HISTORY))
    merged, _, _, changes, order_lines, _ = merge_and_compare(
        (starts, entries, erased), events, numbers, item_order, limit, by_kinds
    )
    for n in range(len(changes)):
        changes[n]["user"] = user
    # Several changes, as from a full history, would have to be sorted.
    return merged[1], changes, order_lines, is_plain and len(changes) <= 1
