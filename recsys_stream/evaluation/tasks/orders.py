"""Purchases as orders. An order, or basket, is one user's purchases with one timestamp."""

import numpy as np

from recsys_stream.evaluation.splits import TooFewEvents
from recsys_stream.schema.arrays import Ints
from recsys_stream.schema.event import Kind
from recsys_stream.schema.table import EventTable


def order_lines(events: EventTable) -> EventTable:
    """The purchases in time order, with each item once in an order."""
    bought = events.kinds == Kind.PURCHASE
    if not bought.any():
        raise TooFewEvents("there are no purchases (--type purchase reads every row as one)")
    lines = events.take(bought).by_time()
    keys = order_numbers(lines).astype(np.int64) * len(lines.item_ids) + lines.items
    return lines.take(np.sort(np.unique(keys, return_index=True)[1]))


def order_numbers(lines: EventTable) -> Ints:
    """Each line's order. The orders are numbered by user id, then by time."""
    moments, times = np.unique(lines.times, return_inverse=True)
    keys = lines.by_user_id().users.astype(np.int64) * len(moments) + times
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)
