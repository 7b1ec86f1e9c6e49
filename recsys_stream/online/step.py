"""What events do to the state. The workers, the import, `Recommender` and the replay all take this one step."""

from typing import NamedTuple

from recsys_stream.online.history import Histories, merge
from recsys_stream.online.items import ItemIndex
from recsys_stream.online.statistics import changes_between
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.table import EventTable


class Step(NamedTuple):
    """The touched users' new state, and what it changes in the item statistics."""

    histories: Histories
    interactions: Interactions
    changes: Records


def step(before: Histories, events: EventTable, items: ItemIndex, params: Params) -> Step:
    """`before` holds the histories of `events.user_ids`, and every item has a number."""
    histories = merge(before, events, items)
    interactions = histories.interactions(len(items))
    return Step(histories, interactions, changes_between(before.interactions(len(items)), interactions, params))
