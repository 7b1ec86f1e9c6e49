"""The taste head against `implicit`: training to the same loss, and fold-in plus top-100 with the same lists.

Run `python -m benchmarks.taste`. The real data sets are included if RECSYS_TEST_DATA is set.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.timing import Row, medians, show
from recsys_stream.datasets import power_law_events
from recsys_stream.kernels import als
from recsys_stream.kernels.ridge import Rows
from recsys_stream.model.model import Model
from recsys_stream.model.taste import TasteHead, fit_taste
from recsys_stream.online.history import interactions_of
from recsys_stream.online.items import ItemIndex
from recsys_stream.online.ranking import Ranker
from recsys_stream.online.statistics import Statistics
from recsys_stream.params import Params
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.table import EventTable

PARAMS = TasteParams()
K, LISTED_USERS, PEER_BATCHES = 100, 2048, (64, 256, 2048)


@contextmanager
def using(threads: int) -> Iterator[None]:
    """BLAS stays on one thread, as `implicit` asks."""
    with patch.dict(os.environ, RECSYS_THREADS=str(threads)), threadpool_limits(1, "blas"):
        yield


def new_peer(threads: int) -> AlternatingLeastSquares:
    """`implicit` on our objective, at its default 15 iterations. Its confidence is α·w, where ours is 1 + α·w."""
    return AlternatingLeastSquares(
        PARAMS.factors, PARAMS.regularisation, 1 + PARAMS.alpha, num_threads=threads, random_state=0
    )


def matrix_of(data: Interactions, n_items: int) -> csr_matrix:
    return csr_matrix(
        (np.ones(len(data), np.float32), data.items, data.starts), (data.n_users, n_items)
    ).sorted_indices()


def loss(data: Interactions, users: Floats, items: Floats) -> float:
    """The objective of both, for weights of 1."""
    scores = np.concatenate([items[seen] @ users[n] for n, seen in enumerate(np.split(data.items, data.starts[1:-1]))])
    seen = np.sum((1 + PARAMS.alpha) * (1 - scores) ** 2 - scores**2, dtype=np.float64)
    user_gram, item_gram = als.gram(users), als.gram(items)
    return float(seen + np.sum(user_gram * item_gram) + PARAMS.regularisation * np.trace(user_gram + item_gram))


def sweeps_to_reach(target: float, data: Interactions, n_items: int) -> TasteParams:
    rows = Rows(data.starts, data.items, np.ones(len(data), np.float32))
    for count in range(1, 31):
        params = TasteParams(sweeps=count)
        *_, factors = als.sweeps(rows, n_items, params, seed=0)
        if loss(data, *factors) <= target:
            return params
    raise RuntimeError("30 sweeps did not reach the loss of implicit")


def training(name: str, data: Interactions, n_items: int, params: TasteParams, threads: int) -> Row:
    matrix, weights = matrix_of(data, n_items), np.ones(len(data), np.float32)
    with using(threads):
        times = medians(
            lambda: fit_taste(data, weights, n_items, params, seed=0),
            lambda: new_peer(threads).fit(matrix, show_progress=False),
            repeats=3,
            warm_up=False,
        )
    note = f"{params.sweeps} sweeps reach its loss"
    return Row(f"{name}: training, {threads} thread{'s' * (threads > 1)}", *times, goal=4, note=note)


def one_head_ranker(data: Interactions, items: ItemIndex, peer: AlternatingLeastSquares) -> Ranker:
    """The product's ranker on the peer's factors, so that both must give the same lists."""
    taste = TasteHead.of(peer.user_factors, peer.item_factors, PARAMS)
    model = replace(Model.untrained(Params(rank_by="taste")), taste=taste, known=np.ones(len(items), bool))
    return Ranker(model, Statistics.of(data, items), items)


def listing(name: str, data: Interactions, items: ItemIndex, peer: AlternatingLeastSquares) -> Row:
    ranker, data = one_head_ranker(data, items, peer), data.between(0, min(data.n_users, LISTED_USERS))
    matrix, users = matrix_of(data, len(items)), np.arange(data.n_users)

    def peer_lists(size: int) -> Callable[[], list[Ints]]:
        batches = [(users[n : n + size], matrix[n : n + size]) for n in range(0, len(users), size)]
        return lambda: [peer.recommend(*batch, N=K, recalculate_user=True)[0] for batch in batches]

    peer.num_threads = 1
    with using(1):
        ours, *theirs = medians(lambda: ranker.top(data, K), *map(peer_lists, PEER_BATCHES), repeats=3)
        lists = zip(ranker.top(data, K).items, *peer_lists(len(users))(), strict=True)
    same = np.mean([np.isin(our, their).mean() for our, their in lists])
    times = (1e6 * seconds / len(users) for seconds in (ours, min(theirs)))
    return Row(f"{name}: fold-in and top-{K}, 1 thread", *times, "µs", goal=15, note=f"{same:.2%} the same items")


def measure(name: str, events: EventTable, thread_counts: list[int]) -> list[Row]:
    data, items = interactions_of(events)
    # Every event becomes a plain interaction, which has a weight of 1.
    data = replace(data, kinds=np.full_like(data.kinds, 1 << Kind.INTERACTION), ratings=0 * data.ratings)
    with using(max(thread_counts)):
        peer = new_peer(max(thread_counts))
        peer.fit(matrix_of(data, len(items)), show_progress=False)
        params = sweeps_to_reach(loss(data, peer.user_factors, peer.item_factors), data, len(items))
    rows = [training(name, data, len(items), params, threads) for threads in thread_counts]
    return [*rows, listing(name, data, items, peer)]


def run() -> list[Row]:
    rows = measure("synthetic 1M", power_law_events(1_000_209, 6_040, 3_706, seed=0), [1, 2])
    for name in datasets.NAMES if "RECSYS_TEST_DATA" in os.environ else []:
        rows += measure(name, datasets.load(name).events, [1])
    return rows


if __name__ == "__main__":
    show("Taste head against implicit, 64 factors", run())
