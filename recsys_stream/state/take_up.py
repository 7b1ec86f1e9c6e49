"""Which of a batch's events count towards take-up, the share of positive events whose item had been offered.

A user's events on one item are taken visit by visit, and in a visit each type counts once. So a reload does not count
again, a return in a later visit does, and a purchase after a view counts beside that view.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Longs, Mask, Records
from recsys_stream.schema.entry import take_entries
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable
from recsys_stream.schema.visits import VISIT_GAP
from recsys_stream.state.history import Histories
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.weights import Weighting


class Choice(NamedTuple):
    """A user's positive events on one item in one visit, of which some are new."""

    user: int
    item: int
    first: int
    """The time of the first of the events."""
    last: int
    n_new: int
    """How many of the events' types the visit did not have before."""
    was_shown: bool
    """Whether an impression of the item was sent for this visit."""


class _Touch(NamedTuple):
    time: int
    kind: int


def on_scale(weighting: Weighting, scale: Scale | None) -> Weighting:
    """Return the weighting with the system's rating scale, if its model has seen no range of ratings."""
    if scale is None or weighting.low != weighting.high:
        return weighting
    return replace(weighting, low=scale.low, high=scale.high)


def new_choices(
    events: EventTable, before: Histories, after: Histories, items: ItemIndex, weighting: Weighting
) -> Iterator[Choice]:
    """Yield the choices that the events, which turned `before` into `after`, have begun or added to."""
    is_feedback = events.kinds < Kind.RETRACT
    if not is_feedback.any():
        return
    pairs = _pairs(events.users[is_feedback], items.number(events.item_ids)[events.items[is_feedback]])
    old = _touches(before, pairs, weighting)
    for (user, item), touches in _touches(after, pairs, weighting).items():
        known = set(old[user, item])
        shown_at = [touch.time for touch in touches if touch.kind == Kind.IMPRESSION]
        for visit in _visits([touch for touch in touches if touch.kind != Kind.IMPRESSION]):
            first = visit[0].time
            last = visit[-1].time
            # A rating or a like replaces the one before it, which so is only in `known`.
            counted = {touch.kind for touch in known if first - VISIT_GAP <= touch.time <= last + VISIT_GAP}
            n_new = len({touch.kind for touch in visit} - counted)
            if n_new:
                was_shown = any(first - VISIT_GAP <= time <= last for time in shown_at)
                yield Choice(user, item, first, last, n_new, was_shown)


def _pairs(users: Records, items: Records) -> Longs:
    return np.asarray(users.astype(np.int64) << 32 | items)


def _touches(histories: Histories, pairs: Longs, weighting: Weighting) -> dict[tuple[int, int], list[_Touch]]:
    """Return the positive events and the impressions of these pairs of a user and an item, oldest first."""
    users = np.repeat(np.arange(len(histories.erased)), np.diff(histories.starts))
    is_asked = np.isin(_pairs(users, histories.entries["item"]), pairs)
    entries = take_entries(histories.entries, is_asked)
    counts = _is_positive(entries, weighting) | (entries["kind"] == Kind.IMPRESSION)
    touches = defaultdict(list)
    columns = users[is_asked], entries["item"], entries["time"], entries["kind"]
    for user, item, time, kind in zip(*(column[counts].tolist() for column in columns), strict=True):
        touches[user, item].append(_Touch(time, kind))
    return touches


def _is_positive(entries: Records, weighting: Weighting) -> Mask:
    """Whether each entry, taken alone, is a target of ranking: no dislike, and no rating short of liked."""
    is_feedback = entries["kind"] < Kind.RETRACT
    kinds = np.where(is_feedback, np.uint32(1) << entries["kind"], 0).astype(np.uint32)
    alone = Interactions(np.array([0, len(entries)]), entries["item"], kinds, entries["rating"].copy(), entries["time"])
    return weighting.gains(alone) > 0


def _visits(touches: list[_Touch]) -> list[list[_Touch]]:
    visits: list[list[_Touch]] = []
    for touch in touches:
        if not visits or touch.time - visits[-1][-1].time > VISIT_GAP:
            visits.append([])
        visits[-1].append(touch)
    return visits
