"""A synthetic shop of any size, with attributes, orders, returns, merged visitors and impressions.

Each shopper favours two departments, and comes back to what they have chosen before. It imitates no real shop.
"""

import random
from collections.abc import Iterator
from itertools import accumulate, count
from typing import Any

from recsys_stream.schema.event import SECOND, now

Fields = dict[str, Any]

SLOTS = {
    "caps": {"max_per": {"brand": 1}},
    "boosts": {"boost": [{"when": "margin > 0.8", "by": 3}]},
    "pins": {"pin": [{"item": "i7", "position": 2}]},
    "variety": {"variety": 0.5},
    "exploration": {"explore": 0.2},
    "all": {
        "filter": "in_stock and user.country in regions",
        "max_per": {"brand": 1},
        "boost": [{"when": "margin > 0.8", "by": 3}],
        "pin": [{"item": "i7", "position": 2}],
        "variety": 0.5,
        "explore": 0.2,
    },
}
REPLY_ID = "default:default:synthetic"

# All that follows was chosen by eye.
_DEPARTMENTS = 20
_ITEMS_OF_A_BRAND = 20
_COUNTRIES = ("DE", "FR", "NL")
_COLOURS = ("red", "green", "blue", "black", "white", "yellow", "grey")
_NOUNS = ("mug", "lamp", "scarf", "kettle", "basket", "candle", "notebook", "towel", "vase", "clock", "tray")
_DAY = 86_400
_DAYS = 90
_SHARE_OF_RETURNS = 0.3
_ITEMS_OF_A_VISIT = 6
_BOUGHT_IN_A_VISIT = 3
_REGULAR_VISITS = 5
"""A regular has this many times the visits of the others."""


class Shop:
    """The catalogue as `items` and the past as `events`, both as dicts. The seed decides all but the times.

    Every tenth shopper is a regular, with a longer history, of which one visit was made as a visitor and then merged.
    """

    def __init__(self, n_items: int, n_shoppers: int, n_visits: int, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._numbers = count()
        self.item_ids = [f"i{n}" for n in range(n_items)]
        self.shoppers = [f"u{n}" for n in range(n_shoppers)]
        self.regulars = self.shoppers[::10]
        self.items = [self._item(n) for n in range(n_items)]
        self._departments = [self.item_ids[first::_DEPARTMENTS] for first in range(_DEPARTMENTS)]
        self._appeal = list(accumulate(1 / (rank + 5) for rank in range(n_items // _DEPARTMENTS)))
        self.events: list[Fields] = []
        for user in self.shoppers:
            self.events += self._past_of(user, n_visits)

    def some_items(self, n: int) -> list[str]:
        return self._random.sample(self.item_ids, n)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def order(self, user: str, items: list[str], **fields: Any) -> list[Fields]:
        line = {"user": user, "type": "purchase", "order": self.new_id("order"), "value": 9.5, **fields}
        return [line | {"item": item} for item in items]

    def _item(self, n: int) -> Fields:
        choice = self._random.choice
        return {
            "item": self.item_ids[n],
            "title": f"{choice(_COLOURS)} {choice(_NOUNS)} {n}",
            "categories": [f"c{n % _DEPARTMENTS}"],
            "attributes": {
                "price": round(self._random.uniform(1, 100), 2),
                "margin": round(self._random.random(), 2),
                "brand": f"b{self._random.randrange(len(self.item_ids) // _ITEMS_OF_A_BRAND)}",
                "in_stock": self._random.random() < 0.9,
                "regions": self._random.sample(_COUNTRIES, 2),
            },
            "expires_at": now() // SECOND + self._random.randrange(-_DAY, _DAYS * _DAY),
        }

    def _past_of(self, user: str, n_visits: int) -> Iterator[Fields]:
        end = now() // SECOND - _DAY
        start = end - _DAYS * _DAY
        is_regular = user in self.regulars
        favoured = self._random.sample(self._departments, 2)
        times = sorted(self._random.sample(range(start, end), n_visits * (_REGULAR_VISITS if is_regular else 1)))
        chosen: list[str] = []
        yield {"user": user, "type": "profile", "attributes": {"country": self._random.choice(_COUNTRIES)}}
        for time in times:
            department = self._random.choice(favoured)[: len(self._appeal)]
            drawn = self._random.choices(department, cum_weights=self._appeal, k=_ITEMS_OF_A_VISIT)
            items = [self._random.choice(chosen) if chosen and self._is_return() else item for item in drawn]
            chosen += items
            if is_regular and time == times[0]:
                visitor = self.new_id("visitor")
                yield from self._visit(visitor, items, time)
                yield {"user": user, "type": "merge", "from": visitor, "timestamp": end}
            else:
                yield from self._visit(user, items, time)

    def _is_return(self) -> bool:
        return self._random.random() < _SHARE_OF_RETURNS

    def _visit(self, user: str, items: list[str], time: int) -> Iterator[Fields]:
        """One item is only shown, and the others are viewed. Some of those are bought."""
        yield {"user": user, "type": "impression", "item": items[0], "recommendation": REPLY_ID, "timestamp": time}
        for step, item in enumerate(items[1:], 1):
            yield {"user": user, "type": "view", "item": item, "timestamp": time + 30 * step}
        yield from self.order(user, items[-_BOUGHT_IN_A_VISIT:], timestamp=time + 30 * len(items))
