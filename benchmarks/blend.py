"""The default model against `implicit`'s one head: lists in batches, and one `update` with one `recommend`."""

from itertools import cycle

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from benchmarks.taste import LISTED_USERS, PEER_BATCHES, K, matrix_of, new_peer, using
from benchmarks.timing import Row, medians, show
from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.online.history import interactions_of
from recsys_stream.online.ranking import Ranker
from recsys_stream.online.statistics import Statistics
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.table import EventTable

_CALLS = 1000


def in_batches(peer: AlternatingLeastSquares, matrix: csr_matrix, size: int) -> None:
    for first in range(0, matrix.shape[0], size):
        rows = matrix[first : first + size]
        peer.recommend(np.arange(rows.shape[0]), rows, N=K, recalculate_user=True)


def batches(name: str, events: EventTable, recommender: Recommender, peer: AlternatingLeastSquares) -> Row:
    data, items = interactions_of(events)
    ranker, users = Ranker(recommender.model, Statistics.of(data, items), items), data.between(0, LISTED_USERS)
    matrix = matrix_of(users, len(items))
    theirs = (lambda size=size: in_batches(peer, matrix, size) for size in PEER_BATCHES)
    ours, *theirs = medians(lambda: ranker.top(users, K), *theirs, repeats=3)
    times = (1e6 * seconds / users.n_users for seconds in (ours, min(theirs)))
    return Row(f"{name}: blend's fold-in and top-{K}, 1 thread", *times, "µs", goal=4)


def single_calls(name: str, events: EventTable, recommender: Recommender, peer: AlternatingLeastSquares) -> Row:
    """The peer's user keeps histories as lists of item numbers, and builds the one row that `recommend` needs."""
    data, items = interactions_of(events)
    histories = dict(
        zip(events.user_ids, (row.tolist() for row in np.split(data.items, data.starts[1:-1])), strict=True)
    )
    rng, now = np.random.default_rng(0), int(events.times.max() // SECOND)
    users, rows = rng.choice(events.user_ids, 6 * _CALLS).tolist(), rng.choice(events.items, 6 * _CALLS).tolist()
    stream = [
        {"user": user, "item": events.item_ids[row], "rating": 5.0, "timestamp": now + n}
        for n, (user, row) in enumerate(zip(users, rows, strict=True))
    ]
    for_us, for_them = cycle(stream), cycle(stream)

    def ours() -> None:
        for _, event in zip(range(_CALLS), for_us, strict=False):
            recommender.update([event])
            recommender.recommend(event["user"], k=10)

    def theirs() -> None:
        for _, event in zip(range(_CALLS), for_them, strict=False):
            (history := histories[event["user"]]).append(items.numbers[event["item"]])
            row = csr_matrix((np.ones(len(history), np.float32), history, [0, len(history)]), (1, len(items)))
            [items.ids[number] for number in peer.recommend(0, row, N=10, recalculate_user=True)[0]]

    times = (1e6 * seconds / _CALLS for seconds in medians(ours, theirs))
    return Row(f"{name}: one update and one recommend", *times, "µs", goal=3)


def measure(name: str, events: EventTable) -> list[Row]:
    (data, items), peer = interactions_of(events), new_peer(2)
    recommender = Recommender().fit(events)
    with using(1):
        peer.fit(matrix_of(data, len(items)), show_progress=False)
        peer.num_threads = 1
        return [batches(name, events, recommender, peer), single_calls(name, events, recommender, peer)]


def run() -> list[Row]:
    return measure("synthetic 1M", power_law_events(1_000_209, 6_040, 3_706))


if __name__ == "__main__":
    show("The default model against implicit", run())
