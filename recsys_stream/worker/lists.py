"""Making the lists that are stored: each user's, and the trending ones."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from recsys_stream.numerics.jit import across_cores
from recsys_stream.ranking.ranker import Lists
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.limits import TRENDING_LENGTH
from recsys_stream.serving.active_models import ActiveModels, Served
from recsys_stream.state.history import Histories
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.lists import ListWriter, trending_field, write_trending
from recsys_stream.storage.redis.state_cache import StateCache

# In the units of `across_cores`: a backlog is ranked on all cores, and fewer than 500 users are not worth a thread.
_USER_COST = 20


class Lister:
    def __init__(self, cache: StateCache, active: ActiveModels) -> None:
        self._cache = cache
        self._active = active
        self._writer = ListWriter()

    def lists_for(self, ids: Sequence[str], data: Interactions) -> list[bytes]:
        """Fold in each user with their variant's model, and render their best unseen items."""
        served = self._active.served
        if len(served) == 1:
            return self._lists_by(next(iter(served.values())), data)
        variants = np.array([self._active.split.variant_of(user) for user in ids], str)
        lists = [b""] * len(ids)
        for variant in served:
            members = np.flatnonzero(variants == variant)
            for member, rendered in zip(members, self._lists_by(served[variant], data.of(members)), strict=True):
                lists[member] = rendered
        return lists

    def add_trending(self, commit: Commit, *, categories: bool) -> None:
        """Hidden items stay in these lists, so that showing one again takes effect at once."""
        items = self._cache.items
        nobody = Histories.empty(1).interactions(0)
        lists = {}
        members = self._cache.catalogue.members if categories else {}
        for variant, served in self._active.served.items():
            ranked = served.ranker.top(nobody, len(items) if members else min(TRENDING_LENGTH, len(items)))
            places = np.full(len(items), len(items))
            places[ranked.items[0, : ranked.lengths[0]]] = np.arange(ranked.lengths[0])
            for category, numbers in [(None, None), *members.items()]:
                chosen = np.sort(places[list(numbers)]) if numbers else np.arange(ranked.lengths[0])
                chosen = chosen[chosen < len(items)][:TRENDING_LENGTH]
                length = np.array([len(chosen)], np.int32)
                own = Lists(ranked.items[0, chosen][None], ranked.scores[0, chosen][None], length)
                (rendered,) = self._writer.render(own, items, served.name, variant, "trending")
                lists[trending_field(variant, category)] = rendered, own
        write_trending(commit, self._active.split, lists, replace=categories)

    def _lists_by(self, served: Served, data: Interactions) -> list[bytes]:
        cache = self._cache
        ranker = served.ranker
        length = cache.config.list_length
        visible = cache.catalogue.visible()
        ranker.placement()  # Brings it up to date, so that the threads only read.

        def work(first: int, end: int) -> list[bytes]:
            lists = ranker.top(data.between(first, end), length, visible)
            return self._writer.render(lists, cache.items, served.name, served.variant, served.source)

        return list(chain.from_iterable(across_cores(work, np.arange(data.n_users + 1) * _USER_COST)))
