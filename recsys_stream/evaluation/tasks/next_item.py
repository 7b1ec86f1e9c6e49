"""The evaluation task "next item": leave out each user's last item, as papers on sequential recommendation do."""

from dataclasses import replace
from itertools import chain

import numpy as np

from recsys_stream.evaluation.model_setup import MODEL, Setup
from recsys_stream.evaluation.splits import TooFewEvents, liked_rows
from recsys_stream.evaluation.tasks.counting import Followers, most_frequent, rows_by
from recsys_stream.evaluation.tasks.scoring import RULE, Answers, TaskResult, hits, items_of, joined, ndcg, result_of
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.table import EventTable

K = 10
# The protocol knows only each user's order. It puts their events a minute apart, and ends them all at one moment.
_END = 1_700_000_000 * SECOND
_STEP = 60 * SECOND
# One item to train on, one that is only input, and the target.
_SHORTEST_HISTORY = 3


def next_item(events: EventTable, setup: Setup, liked_from: float | None) -> TaskResult:
    """The item before the target is given to the model as a live event, and is not trained on."""
    events = events.take(np.lexsort((events.times, events.users)))
    lengths = np.bincount(events.users)
    lasts = np.cumsum(lengths) - 1
    steps_left = lasts[events.users] - np.arange(len(events))
    events = replace(events, times=_END - _STEP * (steps_left + 1))
    # `liked_rows` keeps ratings of at least `liked_from`, and other positive events that are a first touch.
    targets = lasts[(lengths >= _SHORTEST_HISTORY) & liked_rows(events, liked_from)[lasts]]
    if not len(targets):
        raise TooFewEvents(f"no user has {_SHORTEST_HISTORY} events that end with a new, liked item")
    users = events.users[targets]
    train = events.take(steps_left > 1)

    # The scale must also hold the ratings that arrive after the fit.
    recommender = replace(setup, scale=setup.scale or events.inferred_scale()).recommender().fit(train)
    recommender.update(events.take(steps_left == 1))
    model = recommender.recommend_many([events.user_ids[user] for user in users], K)

    # The rule of thumb: the first K distinct unseen items among the latest item's followers, then the popular ones.
    followers = Followers(train, train.users)
    popular = most_frequent(train, slice(None))
    histories = rows_by(events.users)
    rule = []
    for user in users:
        history = [events.item_ids[item] for item in events.items[histories[user][:-1]].tolist()]
        seen = set(history)
        rule.append(joined(K, (item for item in chain(followers.after(history[-1]), popular) if item not in seen)))

    return result_of(
        title="Next item: each user's last, from their earlier ones",
        method="The rule lists the unseen items that most often followed the user's latest.",
        trained_on=len(train),
        answers=Answers(users, [[events.item_ids[item]] for item in events.items[targets]]),
        contenders={MODEL: list(map(items_of, model)), RULE: rule},
        measures={f"NDCG@{K}": ndcg, f"hit rate@{K}": hits},
    )
