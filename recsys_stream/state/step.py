"""What events do to the state: they are merged into their users' histories, and that changes the item statistics.

`step` is a pure function. The workers, `Recommender` and the evaluator's replay all call it, so an offline figure
describes what is served.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Floats, Ints, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.limits import MAX_HISTORY
from recsys_stream.schema.table import EventTable
from recsys_stream.state.accounts import account_ids, joined
from recsys_stream.state.history import Histories, event_columns, merge
from recsys_stream.state.history_kernels import (
    EventColumns,
    HistoryColumns,
    PlainEvents,
    PlainHistories,
    merge_entries,
)
from recsys_stream.state.interaction_kernels import PlainEntries, PlainRows, interaction_columns
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.linking import accounts_of
from recsys_stream.state.orders.lines import changed_order_lines
from recsys_stream.state.statistics.changes import InteractionColumns, find_changes
from recsys_stream.state.statistics.impressions import with_shown_changes
from recsys_stream.state.statistics.live import changes_between, oldest_first, user_number
from recsys_stream.state.weights import weights_by_kinds


class Step(NamedTuple):
    """The new state of the users who had events, and what it changes in the item statistics."""

    histories: Histories
    """To be stored."""
    interactions: Interactions
    """The same histories as the ranker reads them. An account and its visitors all have their joined history."""
    changes: Records
    """CHANGE records, oldest first, for `Statistics.apply`."""
    order_lines: Records
    """ORDER_LINE records, for `OrderIndex.apply`."""


def step(before: Histories, events: EventTable, items: ItemIndex, params: Params) -> Step:
    """Merge events into histories. Every item has a number.

    `before` holds the histories of `events.user_ids`, who must be whole groups (`accounts.with_groups`).
    """
    if before.links or events.visitors is not None:
        return _step_with_links(before, events, items, params)
    merged, rows, entries, changes, order_lines, has_impressions = merge_and_compare(
        (before.starts, before.entries, before.erased),
        event_columns(events),
        items.number(events.item_ids),
        items.order,
        MAX_HISTORY,
        weights_by_kinds(params.ranking),
    )
    histories = before.after(events, items, *merged)
    data = Interactions(*rows, histories.attributes(), *entries)
    changes = oldest_first(changes)
    if has_impressions:
        changes = with_shown_changes(changes, before, histories, len(items))
    return Step(histories, data, _with_user_numbers(changes, events), order_lines)


def _step_with_links(before: Histories, events: EventTable, items: ItemIndex, params: Params) -> Step:
    """The same where some users are linked. The statistics see an account and its visitors as one user."""
    ids = events.user_ids
    histories = merge(before, events, items)
    old_joined = joined(ids, before, items.order)
    new_joined = joined(ids, histories, items.order)
    old = old_joined.interactions(len(items))
    new = new_joined.interactions(len(items))
    changes = with_shown_changes(changes_between(old, new, params), old_joined, new_joined, len(items))
    changes = _with_user_numbers(changes, events)
    order_lines = changed_order_lines(old.event_starts, old.events, new.event_starts, new.events)
    accounts = accounts_of(ids, histories.links)
    served = replace(new.of(accounts), accounts=account_ids(ids, accounts))
    return Step(histories, served, changes, order_lines)


def _with_user_numbers(changes: Records, events: EventTable) -> Records:
    """The kernels count this batch's users from 1, and the statistics must know a user again in any batch."""
    user_numbers = np.array([0, *map(user_number, events.user_ids)], np.int32)
    _renumber_users(changes, user_numbers)
    return changes


@kernel
def _renumber_users(changes: Records, numbers: Ints) -> None:
    for n in range(len(changes)):
        changes[n]["user"] = numbers[changes[n]["user"]]


@kernel
def merge_and_compare(
    plain_histories: PlainHistories,
    plain_events: PlainEvents,
    item_numbers: Ints,
    item_order: Ints,
    limit: int,
    by_kinds: Floats,
) -> tuple[PlainHistories, PlainRows, PlainEntries, Records, Records, bool]:
    """Return the merged histories, their interactions, and the changes to the rows and to the orders.

    The last result is whether the histories have impressions, before or after.

    The arguments are those of `merge_entries` and `find_changes`. It is one kernel, with plain tuples going in and out,
    because for a single event the crossings between Python and Numba cost more than the work.
    """
    n_items = len(item_order)
    old = HistoryColumns(*plain_histories)
    new = merge_entries(old, EventColumns(*plain_events), item_numbers, item_order, limit)
    before, old_entries = interaction_columns(old.starts, old.entries, n_items)
    after, entries = interaction_columns(new.starts, new.entries, n_items)
    changes = find_changes(InteractionColumns(*before), InteractionColumns(*after), by_kinds)
    old_starts, old_events, _, _, old_impressions = old_entries
    new_starts, new_events, _, _, new_impressions = entries
    order_lines = changed_order_lines(old_starts, old_events, new_starts, new_events)
    has_impressions = len(old_impressions) + len(new_impressions) > 0
    return (new.starts, new.entries, new.erased), after, entries, changes, order_lines, has_impressions
