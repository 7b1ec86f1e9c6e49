"""Compiles the Numba kernels, or loads them from disk, before the first live event needs them.

A kernel compiles at its first call, which would stall a worker. So this runs a tiny system through the usual paths.
The work is in parts, so that processes which start together, such as the worker and the API, compile side by side.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from filelock import Timeout

from recsys_stream.datasets.synthetic import power_law_events
from recsys_stream.model.content.feature_map import FeatureMap
from recsys_stream.model.model import Model
from recsys_stream.model.sequence.network import SequenceNetwork
from recsys_stream.numerics.cache_folder import lock_of
from recsys_stream.params import Params
from recsys_stream.ranking.queries import QueryService
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.together import together_scores
from recsys_stream.schema.entry import MAX_REPEATS
from recsys_stream.schema.event import Event, Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.query import DEFAULT_SLOT, Query
from recsys_stream.schema.slots import Slot
from recsys_stream.schema.table import EventTable
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.features import of_texts
from recsys_stream.state.history import Histories, histories_of
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.mix.observations import observe_batch
from recsys_stream.state.orders.index import OrderIndex, Orders
from recsys_stream.state.orders.lines import changed_order_lines
from recsys_stream.state.statistics.live import Statistics, changes_between
from recsys_stream.state.step import step
from recsys_stream.storage.redis.lists import ListWriter
from recsys_stream.training.train import train


def warm_up() -> None:
    """Run every part. Those that another process is at are left to the end, when their kernels are on disk."""
    # The two longest come first, and have no kernel in common. The last three need the kernels of both.
    left = [
        _list_without_model,
        _apply_events,
        _fit_feature_map,
        _find_bought_together,
        _serve_trained_model,
        _apply_rules,
        _serve_a_shop,
    ]
    for part in left.copy():
        with suppress(Timeout), lock_of(part).acquire(blocking=False):
            part()
            left.remove(part)
    for part in left:
        part()


def _list_without_model() -> None:
    """Make a list for a user who has no history. That runs both stages of ranking."""
    items = ItemIndex(["an item"])
    ranker = Ranker(Model.untrained(Params()), Statistics.empty(), items)
    # Built by hand, as `Histories` would need the kernels of `_apply_events`.
    user = Interactions(
        starts=np.zeros(2, np.int64),
        items=np.zeros(0, np.int32),
        kinds=np.zeros(0, np.uint32),
        ratings=np.zeros(0, np.float32),
        times=np.zeros(0, np.int64),
    )
    ranker.top(user, 10)


def _apply_events() -> None:
    """Merge events into histories, and apply and revert what they change."""
    events = _events()
    _, items = histories_of(events)
    no_histories = Histories.empty(len(events.user_ids))
    statistics = Statistics.empty()
    _, data, changes, _ = step(no_histories, events, items, Params())
    statistics.revert(statistics.apply(changes, len(items)))
    observe_batch(events, [0] * len(events), no_histories, items, statistics.counts)
    changed_order_lines(data.event_starts, data.events, data.event_starts, data.events)


def _serve_trained_model() -> None:
    """Train on a few events, and then list, explain and predict with and without the model."""
    events = _events()
    params = Params()
    # One item is kept out of training, so that serving meets an item that is newer than the model.
    histories, items = histories_of(events.take(events.items != events.items[-1]))
    model = train(histories.interactions(len(items)), items, params)
    items.extend(items.missing(events.item_ids))
    statistics = Statistics.empty()
    _, data, changes, _ = step(Histories.empty(len(events.user_ids)), events, items, params)
    statistics.apply(changes, len(items))
    user = data.between(0, 1)
    first = np.zeros(1, np.int32)
    for served in (Model.untrained(params), model):
        ranker = Ranker(served, statistics, items)
        ranker.top(data, 10)
        ranker.explain(user, first)
        ranker.predict(data, first, first, None, None)
    _serve_idle_catalogue(model, statistics, items, user)


def _events() -> EventTable:
    return power_law_events(600, 40, 60, seed=0)


def _apply_rules() -> None:
    """Run the kernels for impressions, variety and exploration, and render the lists."""
    events = _events()
    _, items = histories_of(events)
    no_histories = Histories.empty(len(events.user_ids))
    params = Params()
    statistics = Statistics.empty()
    statistics.apply(step(no_histories, events, items, params).changes, len(items))
    impressions = replace(events, kinds=np.full_like(events.kinds, Kind.IMPRESSION))
    data = step(no_histories, impressions, items, params).interactions
    ranker = Ranker(Model.untrained(params), statistics, items)
    slots = {DEFAULT_SLOT: Slot(variety=0.1, explore=0.1)}
    QueryService(ranker, Catalogue(items), slots).lists(data, Query(), events.user_ids)
    ListWriter().render(ranker.top(data, 10), items, None, "", "")


def _serve_a_shop() -> None:
    """Run the kernels for outcomes, for returns and for the next-item network, which so few events would not get."""
    # One more click on an item than a history keeps, so that its outcome must be settled.
    clicks = [
        Event("a user", "an item", Kind.CLICK, 0.0, time, recommendation="default:default:")
        for time in range(1, MAX_REPEATS + 2)
    ]
    events = EventTable.of(clicks)
    items = ItemIndex(events.item_ids)
    params = Params()
    merged = step(Histories.empty(1), events, items, params)
    statistics = Statistics.empty()
    statistics.apply(merged.changes, len(items))
    model = replace(train(merged.interactions, items, params), network=SequenceNetwork.of_zeros(1))
    Ranker(model, statistics, items).top(merged.interactions, 1, seen="only")


def _fit_feature_map() -> None:
    """Run the cold-start kernels, which training skips where there is no catalogue."""
    titles = [of_texts(["a title"] * 2, "title")]
    ones = np.ones((2, 2), np.float32)
    feature_map = FeatureMap.fit(titles, ones, ones)
    if feature_map is not None:
        feature_map.deviations(titles)


def _find_bought_together() -> None:
    """Search one order of two items."""
    items = np.arange(2, dtype=np.int32)
    orders = OrderIndex(
        Orders(np.array([0, 2]), items, times=np.zeros(1, np.int64), signs=np.ones(1, np.int32)), earliest=0
    )
    orders.catch_up(len(items))
    together_scores(orders, items[:1], items)


def _serve_idle_catalogue(model: Model, statistics: Statistics, items: ItemIndex, user: Interactions) -> None:
    """Run the kernels that remove a user's rows, and that list from a catalogue where most items have no events."""
    items.extend([f"idle {n}" for n in range(2000)])
    ranker = Ranker(model, statistics, items)
    statistics.apply(changes_between(user, Histories.empty(1).interactions(0), model.params), len(items))
    ranker.top(user, 10)
