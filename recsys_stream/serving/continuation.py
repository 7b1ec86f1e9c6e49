"""Continues a stored list through the whole catalogue, for a page that reaches past its end.

A stored list is short, so a deep page or a narrow filter can exhaust it. The rest is ranked here and rendered in the
stored form. The read function then joins the two, so the rules for reading a list stay in one place.
"""

from collections.abc import Mapping, Sequence, Set

from recsys_stream.ranking.rules.variety import VARIETY_POOL
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.query import Query
from recsys_stream.serving.active_models import Served
from recsys_stream.serving.live_state import LiveState
from recsys_stream.storage.redis.lists import ListWriter


class Continuation:
    """Ranks the whole catalogue for users whose stored lists are too short. Thread-safe."""

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._writer = ListWriter()

    def of_users(self, stored_models: Mapping[str, str | None], query: Query) -> dict[str, bytes]:
        """`render` for users of any variant, each with the model of their stored list, from their current histories."""
        state = self._state
        lists: dict[str, bytes] = {}
        for group in state.by_variant(list(stored_models)):
            with state.current(group) as histories:
                data = histories.interactions(len(state.cache.items))
                models = {stored_models[user] for user in group}
                rendered = self.render(state.active.serving(group[0]), data, query, group, models)
            lists.update(zip(group, rendered, strict=True))
        return lists

    def render(
        self,
        served: Served,
        data: Interactions,
        query: Query,
        users: Sequence[str] | None,
        stored_models: Set[str | None],
    ) -> list[bytes]:
        """Each user's eligible items up to the end of the page, as a stored list. Call it within `current`.

        `stored_models` made the users' own stored lists. One of another model shares no head with this ranking.
        """
        state = self._state
        ranker = state.snapshot_ranker(served)
        past_head = stored_models == {served.name} and state.cache.config.list_length >= VARIETY_POOL
        lists = state.queries_of(served).top(data, query, ranker, users, past_head=past_head)
        # The writer gives all its lists one source, so it is called once for each source that occurs.
        sources = [source_of(served, data, user) for user in range(data.n_users)]
        by_source = {
            source: self._writer.render(lists, state.cache.items, served.name, served.variant, source)
            for source in set(sources)
        }
        return [by_source[source][user] for user, source in enumerate(sources)]


def source_of(served: Served, data: Interactions, user: int = 0) -> str:
    """The `source` that a reply names for the user at this position of `data`."""
    has_events = data.starts[user] < data.starts[user + 1]
    has_profile = user in (data.attributes or ())
    return served.source if has_events or has_profile else "trending"
