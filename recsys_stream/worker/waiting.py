"""Which users of a batch keep their stored list, because nothing in the batch can change it yet."""

import numpy as np

from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.event import Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.schema.visits import VISIT_GAP
from recsys_stream.storage.redis.users import Users


def can_wait(events: EventTable, users: Users) -> Mask:
    """[users]: who has a history, and in this batch only impressions of a visit that is not over.

    Those count from the next visit, and the list refresher rewrites the list once this one has ended.
    """
    waits = np.zeros(len(users.ids), np.bool_)
    is_impression = events.kinds == Kind.IMPRESSION.value
    if np.count_nonzero(is_impression):
        counts_later = is_impression & (events.times >= users.now - VISIT_GAP)
        waits[events.users[counts_later]] = True
        waits[events.users[~counts_later]] = False
        waits &= np.array([bool(header) for header in users.headers])
    return waits
