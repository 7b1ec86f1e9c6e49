"""Faiss's approximate indexes for the largest inner products, each at its least effort that reaches a given recall."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

import faiss
import numpy as np

from benchmarks.als_peer import K
from recsys_stream.numerics.jit import cores
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.schema.interactions import Interactions

# Building a graph of more items than this takes minutes.
_LARGEST_GRAPH = 100_000
_USERS_AT_ONCE = 16
# Scores this close, relative to their size, differ only by float32 rounding.
_ROUNDING = 1e-5
# Each effort tried is about a fifth more than the one before.
_EFFORTS = np.unique(np.geomspace(1, 4096, 49).round().astype(int)).tolist()


class Search(NamedTuple):
    """One index at one effort. `run` takes the users' vectors and returns their results in groups."""

    name: str
    recall: float
    run: Callable[[Floats], list[Ints]]


class _Index(NamedTuple):
    name: str
    index: faiss.Index
    with_effort: Callable[[int], faiss.SearchParameters]


def searches(items: Floats, users: Interactions, vectors: Floats, exact: Ints, target: float) -> Iterator[Search]:
    """Each index's cheapest search whose recall of the `exact` lists reaches the target, if it has one.

    Faiss cannot leave out each user's own items, so it is asked for as many more. The users must be sorted by the
    length of their history, so that those of one call need about as many.
    """
    groups = [slice(first, first + _USERS_AT_ONCE) for first in range(0, users.n_users, _USERS_AT_ONCE)]
    depths = [K + int(np.diff(users.starts)[group].max()) for group in groups]
    histories = np.split(users.items, users.starts[1:-1])

    # Items with the same users have the same score, and Faiss orders such ties differently. Any of them counts.
    last_scores = np.vecdot(vectors, items[exact[:, -1]])
    bounds = last_scores - _ROUNDING * np.abs(last_scores)

    def recall_of(user: int, found: Ints) -> float:
        listed = found[(found >= 0) & ~np.isin(found, histories[user])][:K]
        return np.count_nonzero(items[listed] @ vectors[user] >= bounds[user]) / K

    def search_of(built: _Index, effort: int) -> Search:
        def run(queries: Floats) -> list[Ints]:
            params = built.with_effort(effort)
            calls = zip(groups, depths, strict=True)
            return [built.index.search(queries[group], depth, params=params)[1] for group, depth in calls]

        rows = (row for group in run(vectors) for row in group)
        return Search(built.name, float(np.mean([recall_of(user, row) for user, row in enumerate(rows)])), run)

    for built in _indexes(items):
        faiss.omp_set_num_threads(1)
        place = bisect_left(_EFFORTS, target, key=lambda effort, built=built: search_of(built, effort).recall)
        if place < len(_EFFORTS):
            yield search_of(built, _EFFORTS[place])


def _indexes(items: Floats) -> Iterator[_Index]:
    rank = items.shape[1]
    n_cells = int(np.sqrt(len(items)))

    # Faiss's default cells, by direction, mix long vectors with short ones, and took longer for the
    # same recall. These are made by Euclidean distance, and then probed by inner product.
    inverted = faiss.IndexIVFFlat(faiss.IndexFlatL2(rank), rank, n_cells, faiss.METRIC_INNER_PRODUCT)
    inverted.cp.spherical = False
    _filled(inverted, items).quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
    yield _Index("IVF", inverted, lambda cells: faiss.SearchParametersIVF(nprobe=cells))

    if len(items) <= _LARGEST_GRAPH:
        graph = faiss.index_factory(rank, "HNSW32", faiss.METRIC_INNER_PRODUCT)
        yield _Index("HNSW", _filled(graph, items), lambda width: faiss.SearchParametersHNSW(efSearch=width))


def _filled(index: faiss.Index, items: Floats) -> faiss.Index:
    faiss.omp_set_num_threads(cores())
    index.train(items)
    index.add(items)
    return index
