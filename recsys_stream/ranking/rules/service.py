"""Applies a slot and a query to any ranking: it works out their `Rules` for each profile, and has the lists ordered."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from recsys_stream.ranking.ranker import Lists, Ranker
from recsys_stream.ranking.rules.exploration import Exploration
from recsys_stream.ranking.rules.order import ListOrder, Rules
from recsys_stream.ranking.rules.relevance import Ranking, both
from recsys_stream.ranking.rules.sketches import ItemSketches
from recsys_stream.ranking.rules.slots import boosts_of, caps_of, check_slot, passing, pins_of
from recsys_stream.schema.arrays import Floats, Ints, Mask
from recsys_stream.schema.event import now
from recsys_stream.schema.filters import parse_filter
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.query import Query
from recsys_stream.schema.slots import Slot, Slots, slot_named
from recsys_stream.state.catalogue import Catalogue


class Read(NamedTuple):
    """Some users' lists before any rule."""

    relevance: Ranking
    data: Interactions
    query: Query
    users: Sequence[str] | None = None
    """The users' ids, which seed exploration. Without them nothing is explored."""
    has_default_variety: bool = False
    """Whether these are the lists for which the retrain chose a variety. Others have only what their slot sets."""


def allowed_items(catalogue: Catalogue, query: Query, profile: str | None = None) -> Mask:
    """Which items, by number, are visible and pass the query's own filters, for a user whose profile is this JSON.

    Python applies `category`, `exclude` and `filter` to lists nowhere else. The mask is the caller's own.
    """
    allowed = catalogue.allowed(query.category, query.exclude)
    if query.filter is not None:
        allowed &= catalogue.passing(parse_filter(query.filter), profile)
    return allowed


class RuleService:
    """The rules under one model. It follows the catalogue and the ranker's statistics, and `slots` may be replaced."""

    def __init__(self, ranker: Ranker, catalogue: Catalogue, slots: Slots) -> None:
        self.slots = slots
        self._ranker = ranker
        self._catalogue = catalogue
        self.sketches = ItemSketches(ranker.model, catalogue.descriptions)

    def slot_of(self, query: Query) -> Slot:
        """The query's slot. A slot that is named must fit the catalogue, as must the query's caps."""
        slot = slot_named(self.slots, query.slot)
        if query.slot is not None:
            check_slot(query.slot, slot, self._catalogue)
        for attribute in query.max_per:
            self._catalogue.check_name(attribute)
        return slot

    def top(self, read: Read, length: int) -> Lists:
        """The first places of each user's list, with every rule applied."""
        slot = self.slot_of(read.query)
        data = read.data
        groups = _by_profile(data, slot, read.query) if data.attributes else []
        if len(groups) <= 1:
            return self._order(read, slot).top(length)
        shape = (data.n_users, length)
        lists = Lists(np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty(data.n_users, np.int32))
        for group in groups:
            users = None if read.users is None else [read.users[member] for member in group]
            part = read._replace(data=data.of(np.array(group)), users=users)
            for column, values in zip(lists, self._order(part, slot).top(length), strict=True):
                column[group] = values
        return lists

    def moves(self, read: Read, items: Ints, scores: Floats) -> dict[str, Floats]:
        """What each rule adds to these items' scores in one user's list. See `ListOrder.moves`."""
        return self._order(read, self.slot_of(read.query)).moves(items, scores)

    def eligible(self, slot: Slot, profile: str | None = None) -> Mask | None:
        """Which items are visible and pass the slot's filter, or None for all. Do not write to it."""
        return both(self._catalogue.visible(), passing(slot, self._catalogue, profile))

    def known(self) -> Mask:
        """Which items have an event or an entry in the catalogue."""
        self._ranker.statistics.grow(len(self._ranker.items))
        return (self._ranker.statistics.counts > 0) | self._catalogue.listed

    def may_explore(self, slot: Slot) -> bool:
        """Whether the slot's lists can have exploring places now. An experiment's hold-out never has."""
        if self._ranker.model.params.rank_by == "trending":
            return False
        return self._ranker.statistics.n_shown > 0 if slot.explore is None else slot.explore > 0

    def _order(self, read: Read, slot: Slot) -> ListOrder:
        """The order for users whose profiles are alike in all that the rules read."""
        catalogue = self._catalogue
        query = read.query
        profile = read.data.attributes.get(0)
        eligible = self.eligible(slot, profile)
        variety = slot.variety
        if variety is None:
            variety = self._ranker.model.variety.amount if read.has_default_variety else 0.0
        exploration = None
        if read.users is not None and self.may_explore(slot):
            candidates = self.known() if eligible is None else self.known() & eligible
            exploration = Exploration(self._ranker, read.users, candidates, slot.explore)
        rules = Rules(
            eligible=eligible,
            wanted=allowed_items(catalogue, query, profile) if query.has_filter else None,
            boosts=boosts_of(slot, catalogue, profile),
            caps=caps_of({**slot.max_per, **query.max_per}, catalogue),
            pins=pins_of(slot, self._ranker.items),
            variety=variety,
            exploration=exploration,
        )
        return ListOrder(read.relevance, read.data, rules, self.sketches, now())


def _by_profile(data: Interactions, slot: Slot, query: Query) -> list[list[int]]:
    """The users, in groups that agree in every attribute that the rules name. There is none if they name none."""
    filters = [parsed for _, parsed in slot.filters()]
    if query.filter is not None:
        filters.append(parse_filter(query.filter))
    names = sorted({name for parsed in filters for name in parsed.user_names})
    if not names:
        return []
    groups = defaultdict(list)
    for user in range(data.n_users):
        profile = msgspec.json.decode(data.attributes.get(user, "{}"))
        groups[msgspec.json.encode([profile.get(name) for name in names])].append(user)
    return list(groups.values())
