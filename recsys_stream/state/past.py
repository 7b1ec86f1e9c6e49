"""Users as they were with only some of their events, so that training and the gate cannot see the future."""

from recsys_stream.schema.arrays import Longs, Mask, Records
from recsys_stream.schema.entry import take_entries
from recsys_stream.schema.interactions import Interactions, running_total
from recsys_stream.state.interaction_kernels import interaction_columns


def interactions_in(starts: Longs, events: Records) -> Interactions:
    """Return interactions whose user n has only the ENTRY records `events[starts[n]:starts[n + 1]]`."""
    rows, entries = interaction_columns(starts, events, int(events["item"].max(initial=0)) + 1)
    return Interactions(*rows, {}, *entries)


def only_events(data: Interactions, keep: Mask) -> Interactions:
    """Return the same users with only the events in the mask, and with no attributes or impressions."""
    return interactions_in(running_total(keep)[data.event_starts], take_entries(data.events, keep))
