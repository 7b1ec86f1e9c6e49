"""Each feature of a shop through each interface, in a small synthetic shop and in one that is twenty times as large.

The large one has twenty times the items and twenty times as long histories. Requests are the same in both, so a time
that grows is the price of the shop's size. Calls are made for the regulars in turn, who have the longest histories.
"""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from benchmarks.results import QUICK, Results
from benchmarks.shop import REPLY_ID, SLOTS, Fields, Shop
from benchmarks.testbed import COMMAND, local_stack, until
from benchmarks.timing import ROUNDS, in_turns, seconds
from recsys_stream import Recommender
from recsys_stream.cli.options import ConfigChanges
from recsys_stream.cli.startup import prepare_system
from recsys_stream.client import Client
from recsys_stream.jobs.on_demand import import_events, import_items
from recsys_stream.local.stack import Stack
from recsys_stream.params import Params
from recsys_stream.params.ranking import RankingParams
from recsys_stream.params.variants import Variant
from recsys_stream.schema.arguments import events_from, items_from
from recsys_stream.schema.slots import slots_from
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.slots import change_slots
from recsys_stream.storage.redis.connection import Store


class Size(NamedTuple):
    n_items: int
    n_shoppers: int
    n_visits: int


SIZES = {"small": Size(1000, 500, 2), "large": Size(20_000, 500, 40)}
if QUICK:
    SIZES = {"small": Size(200, 50, 1), "large": Size(400, 50, 2)}

_MOST_CALLS_IN_A_ROUND = 1 if QUICK else 10
_ROUND_SECONDS = 0.015
"""A round has as many calls as fit in this time, and at least one."""
_SLOW_ROUNDS = 1 if QUICK else 2
"""The rounds of a call that takes about a second."""
# All rounds of a call pass within a fraction of a second, so one slow spell of the machine can cover them.
_BURST_DRIFT = 0.5
_FILTER = "price < 20 and user.country in regions"
_MANY_VISITORS = 100

Calls = dict[str, Callable[[], object]]


def reads(shop: Shop, source: Recommender | Client) -> Calls:
    """The reads that `Recommender` and the client have in common."""
    user = partial(next, cycle(shop.regulars))
    best_seller = partial(next, cycle(shop.item_ids[:20]))
    calls: Calls = {
        "list": lambda: source.recommend(user()),
        "filter": lambda: source.recommend(user(), filter=_FILTER),
        "max_per": lambda: source.recommend(user(), max_per={"brand": 1}),
        "together": lambda: source.together([best_seller() for _ in range(3)]),
        "together, slot": lambda: source.together([best_seller() for _ in range(3)], slot="all"),
        "similar": lambda: source.similar_items(best_seller()),
        "guest": lambda: source.recommend_guest(shop.some_items(3)),
        "rank": lambda: source.rank(user(), shop.some_items(100)),
        "rank, slot": lambda: source.rank(user(), shop.some_items(100), slot="all"),
        "batch, slot": lambda: source.recommend_many(shop.shoppers[:50], slot="all"),
    }
    for seen in ("exclude", "allow", "only"):
        calls[f"seen={seen}"] = lambda seen=seen: source.recommend(user(), seen=seen)
    for slot in SLOTS:
        calls[f"slot: {slot}"] = lambda slot=slot: source.recommend(user(), slot=slot)
    return calls


def event_writes(shop: Shop, send: Callable[[list[Fields]], object]) -> Calls:
    """Events of each new type. `send` returns once they are applied."""
    user = partial(next, cycle(shop.regulars))
    bought = cycle(event for event in shop.events if event["type"] == "purchase" and event["user"] in shop.regulars)

    def refund() -> list[Fields]:
        line = next(bought)
        return [{"user": line["user"], "type": "refund", "item": line["item"], "order": line["order"]}]

    def merge() -> list[Fields]:
        visitor = shop.new_id("visitor")
        return [{"user": visitor, "type": "view", "item": "i1"}, {"user": user(), "type": "merge", "from": visitor}]

    account = shop.new_id("account")
    merges = [{"user": account, "type": "merge", "from": shop.new_id("visitor")} for _ in range(_MANY_VISITORS)]
    send(shop.order(account, shop.some_items(100)) + merges)
    shown = {"type": "impression", "recommendation": REPLY_ID}
    return {
        "view": lambda: send([{"user": user(), "type": "view", "item": shop.some_items(1)[0]}]),
        "order": lambda: send(shop.order(user(), shop.some_items(5))),
        "refund": lambda: send(refund()),
        "impression": lambda: send([shown | {"user": user(), "items": shop.some_items(10)}]),
        "merge": lambda: send(merge()),
        "many visitors": lambda: send([{"user": account, "type": "view", "item": shop.some_items(1)[0]}]),
    }


def item_writes(shop: Shop, send: Callable[[Fields], object], read: Callable[[], object]) -> Calls:
    """Changes of one item, each followed by a read, which pays for whatever the change has made out of date."""
    item = partial(next, cycle(reversed(shop.item_ids)))
    changes = {
        "attribute": {"attributes": {"price": 5, "in_stock": False}},
        "expiry": {"expires_at": "2020-01-01T00:00:00Z"},
        "deletion": {"deleted": True},
    }
    calls: Calls = {
        name: lambda change=change: (send({"item": item(), **change}), read()) for name, change in changes.items()
    }
    new = {"title": "red mug", "categories": ["c1"], "attributes": {"price": 5, "brand": "b1"}}
    return calls | {"new item": lambda: (send({"item": shop.new_id("item"), **new}), read())}


def in_python(shop: Shop, recommender: Recommender) -> Calls:
    user = partial(next, cycle(shop.regulars))

    def explain(**page: str) -> object:
        asked = user()
        return recommender.explain(asked, recommender.recommend(asked, **page), **page)

    return (
        reads(shop, recommender)
        | {"explain": explain, "explain, slot": partial(explain, slot="all")}
        | event_writes(shop, recommender.update)
        | item_writes(shop, recommender.update_items, lambda: recommender.recommend(user(), slot="all"))
    )


def over_http(shop: Shop, client: Client) -> Calls:
    user = partial(next, cycle(shop.regulars))
    console: Calls = {
        "explain": lambda: client.explain(user()),
        "explain, slot": lambda: client.explain(user(), slot="all"),
        "search": lambda: client.search("red mug"),
        "item page": lambda: (client.items("i1"), client.popularity("i1")),
        "history": lambda: client.history(user(), k=20),
        "event types": client.event_types,
        "what-if": lambda: client.what_if(user(), [{"item": "i1", "type": "cart"}], explain=True),
        "slot preview": lambda: client.preview(user(), slot="all", explain=True),
        "slots": client.slots,
        "outcomes": client.outcomes,
    }
    return (
        reads(shop, client)
        | console
        | event_writes(shop, partial(client.publish, wait=True))
        | item_writes(shop, partial(client.update_items, wait=True), lambda: client.recommend(user(), slot="all"))
    )


def through_redis(shop: Shop, client: Client) -> Calls:
    """The read function, which cuts pages from stored lists."""
    user = partial(next, cycle(shop.regulars))
    return {
        "list": lambda: client.recommend(user()),
        "slot: all": lambda: client.recommend(user(), slot="all"),
        "top-up": lambda: client.recommend(user(), category="c0", k=50),
    }


def through_kafka(shop: Shop, client: Client, store: Store) -> Calls:
    def send(events: list[Fields]) -> None:
        history = partial(store.redis.get, store.keys.history + events[-1]["user"])
        before = history()
        client.publish(events)
        until(lambda: history() != before, pause=0.0005)

    return event_writes(shop, send)


def commands(shop: Shop, stack: Stack) -> Calls:
    user = shop.regulars[0]
    lines = {
        "list": ["recommend", user],
        "slot: all": ["recommend", user, "--slot", "all"],
        "similar": ["similar", "i1"],
        "together": ["together", "i1", "i2", "i3"],
        "outcomes": ["outcomes"],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    folder = ["--data-dir", str(stack.system.data_dir)]
    calls: Calls = {name: partial(run, [*COMMAND, *line, *folder]) for name, line in lines.items()}
    # Without Kafka's address this is not the system that `up` runs, so the command loads the model itself.
    alone = [*COMMAND, *lines["similar"], *folder, "--redis", stack.system.redis]
    return calls | {"similar, without the API": partial(run, alone)}


def fitted(shop: Shop) -> Recommender:
    recommender = Recommender(Params(ranking=RankingParams(network=False)))
    recommender.update_items(shop.items)
    recommender.fit(shop.events).set_slots(SLOTS)
    return recommender


@contextmanager
def running(shop: Shop) -> Iterator[Stack]:
    """A trained system with Kafka."""
    with local_stack(kafka=True) as stack:
        variant = Variant(overrides={"ranking": {"network": False}})
        prepare_system(stack.system, ConfigChanges({"variants": (variant,)}))
        import_items(stack.system, items_from(shop.items), train=False)
        change_slots(Store.connect(stack.system.redis), slots_from(SLOTS))
        import_events(stack.system, EventTable.of(events_from(shop.events, None)))
        yield stack


def record(results: Results, where: str, calls: Calls) -> None:
    """Record each round's median time of each call."""
    for name, call in calls.items():
        call()
        in_a_round = int(np.clip(_ROUND_SECONDS / seconds(call), 1, _MOST_CALLS_IN_A_ROUND))
        (times,) = in_turns(call, rounds=ROUNDS * in_a_round, warm_up=False)
        results.record(f"{where}: {name}", 1000 * np.median(times.reshape(ROUNDS, -1), axis=1), "ms", _BURST_DRIFT)


def record_slow(results: Results, where: str, calls: Calls) -> None:
    for name, call in calls.items():
        (times,) = in_turns(call, rounds=_SLOW_ROUNDS, warm_up=False)
        results.record(f"{where}: {name}", 1000 * times, "ms")


def measure(results: Results, size: str, shop: Shop) -> None:
    recommender = fitted(shop)
    record(results, f"{size}, Python", in_python(shop, recommender))
    with tempfile.TemporaryDirectory() as folder:
        saving = {"save": partial(recommender.save, folder), "load": partial(Recommender.load, folder)}
        record_slow(results, f"{size}, Python", saving)
    with running(shop) as stack:
        system = stack.system
        with Client(redis=system.redis) as client:
            record(results, f"{size}, Redis", through_redis(shop, client))
        with Client(stack.url) as client:
            record(results, f"{size}, HTTP", over_http(shop, client))
        with Client(kafka=system.kafka) as client:
            record(results, f"{size}, Kafka", through_kafka(shop, client, Store.connect(system.redis)))
        record_slow(results, f"{size}, command", commands(shop, stack))


def main() -> None:
    with Results("features") as results:
        for name, size in SIZES.items():
            shop = Shop(*size)
            results.record_score(f"{name}: items", len(shop.items), decimals=0)
            results.record_score(f"{name}: events", len(shop.events), decimals=0)
            measure(results, name, shop)


if __name__ == "__main__":
    main()
