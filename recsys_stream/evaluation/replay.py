"""The lists that a live system would have shown just before each target.

A list is a row of positions in the replay's `item_ids`, best first, padded with -1. An item that is only in the
catalogue is -1 too: it takes up a place, and is nobody's target.
"""

from collections.abc import Sequence

import numpy as np

from recsys_stream.evaluation.splits import Replay
from recsys_stream.params import Params
from recsys_stream.recommender import Recommender
from recsys_stream.schema.arrays import Ints, Longs
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.item import Item
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.scale import Scale


def replay_lists(
    run: Replay,
    params: Params,
    k: int,
    ages: Sequence[float] = (0,),
    scale: Scale | None = None,
    progress: Progress = silent,
    catalogue: Sequence[Item] = (),
) -> list[Ints]:
    """The targets' lists, once for each age in seconds that a stored list may have. The model is trained once."""
    recommender = Recommender(params, scale or run.events.inferred_scale())
    recommender.fit(run.events.take(slice(run.cut)), progress=progress)
    recommender.update_items(catalogue)
    ends = np.concatenate([_written_at(run, age) for age in ages])
    return np.split(_lists_at(recommender, run, np.tile(run.users, len(ages)), ends, k, progress), len(ages))


def _written_at(run: Replay, age: float) -> Longs:
    """How many events each target's stored list reflects: it is `age` old, unless the user's own event renewed it."""
    if not age:
        return run.visible
    times = run.events.times
    latest = [run.rows_of(user, end=end)[-1:].sum() for user, end in zip(run.users, run.visible, strict=True)]
    renewed = np.searchsorted(times, times[latest], side="right")
    refreshed = np.searchsorted(times, times[run.targets] - min(round(age * SECOND), times[-1]))
    return np.maximum(np.maximum(renewed, refreshed), run.cut)


def _lists_at(recommender: Recommender, run: Replay, users: Ints, ends: Longs, k: int, progress: Progress) -> Ints:
    """Each user's list when the events `[:end]` have been fed."""
    events = run.events
    fed = run.cut
    codes = {item: code for code, item in enumerate(events.item_ids)}
    lists = np.full((len(users), k), -1, np.int32)
    order = np.argsort(ends, kind="stable")
    moments, starts = np.unique(ends[order], return_index=True)
    for done, (end, rows) in enumerate(zip(moments, np.split(order, starts[1:]), strict=True)):
        if end > fed:
            recommender.update(events.take(slice(fed, end)))
            fed = end
        asked, places = np.unique(users[rows], return_inverse=True)
        answers = recommender.recommend_many([events.user_ids[user] for user in asked], k)
        for row, place in zip(rows, places, strict=True):
            lists[row, : len(answers[place])] = [codes.get(entry.item, -1) for entry in answers[place]]
        progress("Replaying", done + 1, len(moments))
    return lists
