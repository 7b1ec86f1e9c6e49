"""The return signals: how often and how lately a user has touched an item of their own history.

Only the user's own items have them, so they are not in the registry. They are the input of the return networks,
together with the ordinary signals. Visits are counted back from the user's latest, which is 0. With the item's
touches at the visits v, and all of the user's visits u:

    frequency at decay d = Σ d^v / Σ d^u

Times run to the user's latest event and not to the present, because a stored list is read at some unknown later time.
Only `in_this_visit` asks what time it is.

The own items with the largest Σ 0.97^v, and a bonus for the last few events, are the candidates.
"""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np

from recsys_stream.model.returns import BOUGHT, LOOKED, PURCHASED, Returns
from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask, Records, Words
from recsys_stream.schema.entry import ENTRY
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.visits import VISIT_GAP
from recsys_stream.state.row_kernels import depths_of
from recsys_stream.state.statistics.watermark import time_since

RETURN_SIGNALS = (
    "own",
    "visits",
    "frequency_now",
    "frequency_lately",
    "frequency_lasting",
    "visits_since_last",
    "visits_since_first",
    "has_returned",
    "time_since_last",
    "time_since_first",
    "own_interval",
    "overdue",
    "in_this_visit",
    "steps_back",
    "nearness",
    "events",
    "events_in_last_touch",
    "bought",
    "weight",
    "item_odds",
    "item_interval",
    "item_touches",
    "user_returns",
    "user_repeats",
    "user_visits",
)
"""Stored models index their weights by this order. docs/ranking.md has each one's formula."""

RETURN_ROW: Any = namedtuple("ReturnRows", RETURN_SIGNALS)(*range(len(RETURN_SIGNALS)))
"""Each return signal's row, such as `RETURN_ROW.visits`."""

_N_SIGNALS = len(RETURN_SIGNALS)
# What is left of a touch after each later visit, in the three frequencies. The last also picks the candidates.
# Judgements: memories of about 3, 10 and 30 visits.
_DECAYS = np.array([0.7, 0.9, 0.97])
_N_DECAYS = len(_DECAYS)
# Added to a frequency before its logarithm is taken. A judgement.
_FREQUENCY_FLOOR = 0.01
# In picking candidates, the very last event is worth this many more visits, and the n-th before it 1 / (1 + n) of that.
_NEARNESS_BONUS = 8

# What one user's events say of one row of their history.
_TALLY = np.dtype(
    [
        ("decayed", "<f8", _N_DECAYS),
        ("first_time", "<i8"),
        ("last_time", "<i8"),
        ("steps_back", "<f4"),  # the events after its last; those of one time count half
        ("visits", "<i4"),
        ("first_visit", "<i4"),
        ("last_visit", "<i4"),
        ("events", "<i4"),
        ("events_in_last_touch", "<i4"),
    ]
)


class OwnCandidates(NamedTuple):
    """The items of users' own histories that may return. User u's are `items[u, :counts[u]]`, and the rest are 0."""

    items: Ints
    counts: Ints
    rows: Longs
    """[user, candidate]: the candidate's row of the histories."""
    signals: Floats
    """[user, return signal, candidate]"""


class OwnBatch(NamedTuple):
    """What `own_candidates` needs of some users beside their `UserBatch`, and how those candidates are scored."""

    kinds: Words
    """[row]"""
    returning: Mask
    """[row]: whether the row's item may be a candidate."""
    event_starts: Longs
    """As in `Interactions`, like the next two."""
    events: Records
    event_rows: Ints
    most: int
    """The most candidates of one user. With 0 there are none, and the arrays are not read."""
    later: bool
    """Whether to score returns in a later visit, or else whatever comes next."""


NO_OWN = OwnBatch(
    kinds=np.zeros(0, np.uint32),
    returning=np.zeros(0, np.bool_),
    event_starts=np.zeros(0, np.int64),
    events=np.zeros(0, ENTRY),
    event_rows=np.zeros(0, np.int32),
    most=0,
    later=False,
)


class ReturnRates(NamedTuple):
    """The item tables of a model's `Returns`."""

    log_odds: Floats
    log_intervals: Floats
    log_touches: Floats

    @classmethod
    def of(cls, returns: Returns) -> "ReturnRates":
        """The same arrays, in a form that kernels can read."""
        return cls(returns.log_odds, returns.log_intervals, returns.log_touches)


@kernel
def own_candidates(
    starts: Longs, items: Ints, weights: Floats, own: OwnBatch, rates: ReturnRates, watermark: Longs, order: Ints
) -> OwnCandidates:
    """The likeliest of each user's returning rows, with their return signals. order[item] breaks ties.

    User u has the rows `starts[u]:starts[u + 1]` of items[row] and weights[row].
    """
    kinds, eligible, event_starts, events, event_rows, most, _ = own
    log_odds, log_intervals, log_touches = rates
    n_users = len(starts) - 1
    longest = 1
    for user in range(n_users):
        longest = max(longest, starts[user + 1] - starts[user])
    width = min(longest, most)
    own_items = np.zeros((n_users, width), np.int32)
    counts = np.zeros(n_users, np.int32)
    own_rows = np.zeros((n_users, width), np.int64)
    signals = np.zeros((n_users, _N_SIGNALS, width), np.float32)
    all_visits = np.empty(_N_DECAYS)
    for user in range(n_users if most else 0):
        first = starts[user]
        end = starts[user + 1]
        span = slice(event_starts[user], event_starts[user + 1])
        n_events = span.stop - span.start
        if n_events == 0:
            continue
        times = _times_of(events[span])
        bounds = np.zeros(2, np.int64)
        bounds[1] = n_events
        tallies = np.zeros(end - first, _TALLY)
        n_visits = _tally(event_rows[span], times, depths_of(bounds, times), tallies)
        for n in range(_N_DECAYS):
            all_visits[n] = (1 - _DECAYS[n] ** n_visits) / (1 - _DECAYS[n])
        n_touches = 0
        priorities = np.empty(len(tallies), np.float32)
        row_order = np.empty(len(tallies), np.int32)
        for n in range(len(tallies)):
            tally = tallies[n]
            n_touches += tally["visits"]
            priority = tally["decayed"][_N_DECAYS - 1] + _NEARNESS_BONUS / (1 + tally["steps_back"])
            priorities[n] = priority if eligible[first + n] else -np.inf
            row_order[n] = order[items[first + n]]
        best = top_k(priorities, width, row_order)
        counts[user] = len(best)

        latest = times[-1]
        idle = time_since(watermark, latest)
        for n in range(len(best)):
            row = first + best[n]
            own_items[user, n] = items[row]
            own_rows[user, n] = row
            values = signals[user, :, n]
            _describe_tally(tallies[best[n]], all_visits, latest, idle, values)
            is_bought = kinds[row] & PURCHASED != 0
            column = min(items[row], len(log_intervals) - 1)
            values[RETURN_ROW.bought] = is_bought
            values[RETURN_ROW.weight] = weights[row]
            values[RETURN_ROW.item_odds] = log_odds[BOUGHT if is_bought else LOOKED, column]
            values[RETURN_ROW.item_interval] = log_intervals[column]
            values[RETURN_ROW.item_touches] = log_touches[column]
            values[RETURN_ROW.user_returns] = (n_touches - (end - first)) / (n_touches + 1)
            values[RETURN_ROW.user_repeats] = (n_events - n_touches) / (n_events + 1)
            values[RETURN_ROW.user_visits] = np.log(np.float32(n_visits))
    return OwnCandidates(own_items, counts, own_rows, signals)


@inline
def _times_of(events: Records) -> Longs:
    times = np.empty(len(events), np.int64)
    for n in range(len(events)):
        times[n] = events[n]["time"]
    return times


@borrowing
def _tally(rows: Ints, times: Longs, depths: Floats, tallies: Records) -> int:
    """Fill one user's tallies[row], which start as zeros, from their events. Returns their number of visits."""
    visit = 0
    now = lately = lasting = 1.0
    for event in range(len(times) - 1, -1, -1):
        if event + 1 < len(times) and times[event + 1] - times[event] > VISIT_GAP:
            visit += 1
            now *= _DECAYS[0]
            lately *= _DECAYS[1]
            lasting *= _DECAYS[2]
        tally = tallies[rows[event]]
        if tally["events"] == 0:
            tally["last_time"] = times[event]
            tally["last_visit"] = visit
            tally["steps_back"] = len(times) - 1 - depths[event]
        if tally["events"] == 0 or tally["first_visit"] != visit:
            tally["visits"] += 1
            tally["decayed"][0] += now
            tally["decayed"][1] += lately
            tally["decayed"][2] += lasting
        tally["first_visit"] = visit
        tally["first_time"] = times[event]
        tally["events"] += 1
        tally["events_in_last_touch"] += visit == tally["last_visit"]
    return visit + 1


@borrowing
def _describe_tally(tally: Any, all_visits: Records, latest: int, idle: int, values: Floats) -> None:
    """Fill the values[return signal] that follow from one row's tally. `idle` is the time since the `latest` event."""
    before_latest = latest - tally["last_time"]
    values[RETURN_ROW.own] = 1
    values[RETURN_ROW.visits] = np.log(np.float32(tally["visits"]))
    for n in range(_N_DECAYS):
        frequency = tally["decayed"][n] / all_visits[n]
        values[RETURN_ROW.frequency_now + n] = np.log(np.float32(frequency + _FREQUENCY_FLOOR))
    values[RETURN_ROW.visits_since_last] = np.log(np.float32(1 + tally["last_visit"]))
    values[RETURN_ROW.visits_since_first] = np.log(np.float32(1 + tally["first_visit"]))
    has_returned = tally["visits"] > 1
    values[RETURN_ROW.has_returned] = has_returned
    values[RETURN_ROW.time_since_last] = _log_time(before_latest)
    values[RETURN_ROW.time_since_first] = _log_time(latest - tally["first_time"])
    interval = (tally["last_time"] - tally["first_time"]) // max(tally["visits"] - 1, 1)
    values[RETURN_ROW.own_interval] = _log_time(interval)
    values[RETURN_ROW.overdue] = has_returned * max(values[RETURN_ROW.time_since_last] - _log_time(interval), 0)
    values[RETURN_ROW.in_this_visit] = before_latest + idle <= VISIT_GAP
    values[RETURN_ROW.steps_back] = np.log(np.float32(1 + tally["steps_back"]))
    values[RETURN_ROW.nearness] = 1 / (1 + tally["steps_back"])
    values[RETURN_ROW.events] = np.log(np.float32(tally["events"]))
    values[RETURN_ROW.events_in_last_touch] = np.log(np.float32(tally["events_in_last_touch"]))


@borrowing
def _log_time(microseconds: int) -> np.float32:
    """ln(1 + hours)"""
    return np.float32(np.log(np.float32(1 + microseconds / (3600 * SECOND))))
