"""Reducing events to the few facts from which the mix of events is measured."""

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Mask, Records
from recsys_stream.schema.event import Kind

OBSERVATION = np.dtype(
    [
        ("arrival", "<i8"),  # in the log, in epoch milliseconds
        ("item", "<i4"),
        ("rating", "<f4"),  # NaN for none
        ("user_bucket", "u1"),  # one byte of a hash: enough to show one user's flood, too little to identify anybody
        ("new_user", "?"),  # the user's first event
        ("new_item", "?"),
    ]
)

_RATING = int(Kind.RATING)
_RETRACT = int(Kind.RETRACT)


@kernel
def observe_events(
    users: Ints,
    items: Ints,
    kinds: Bytes,
    ratings: Floats,
    arrivals: Longs,
    user_buckets: Bytes,
    item_numbers: Ints,
    known_users: Mask,
    known_items: Mask,
) -> Records:
    """One OBSERVATION for each event, except retractions, erasures and profiles.

    The first five arrays have one entry an event. `users` and `items` are positions in the other four. The two masks
    say who and what had events before, and are updated in place.
    """
    observations = np.empty(len(users), OBSERVATION)
    count = 0
    for row in range(len(users)):
        if kinds[row] >= _RETRACT:
            continue
        observation = observations[count]
        observation["arrival"] = arrivals[row]
        observation["item"] = item_numbers[items[row]]
        observation["rating"] = ratings[row] if kinds[row] == _RATING else np.nan
        observation["user_bucket"] = user_buckets[users[row]]
        observation["new_user"] = not known_users[users[row]]
        observation["new_item"] = not known_items[items[row]]
        known_users[users[row]] = True
        known_items[items[row]] = True
        count += 1
    return observations[:count]
