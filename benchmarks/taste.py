"""The taste head against `implicit` on real data: training to the same loss, and fold-in with the same top 100."""

import numpy as np

from benchmarks import als_peer
from benchmarks.als_peer import LONG_RUN, LOSS_MARGIN, K, loss, new_peer, our_factors, using
from benchmarks.results import Results
from benchmarks.timing import fastest, in_turns, record_times
from benchmarks.workloads import events_of
from recsys_stream.model.taste.head import fit_taste
from recsys_stream.params.taste import TasteParams
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics

# Each data set, and the numbers of threads that it is trained on.
THREADS = {"ml-1m": (1, 2), "ml-latest-small": (1,), "movietweetings-100k": (1,), "online-retail": (1,)}
_LISTED_USERS = 1024


def training(results: Results, name: str, data: Interactions, n_items: int, target: float) -> None:
    """Time each side's fewest iterations that reach the target loss."""
    matrix = als_peer.matrix_of(data, n_items)
    weights = np.ones(len(data), np.float32)

    def peer_factors(iterations: int, threads: int = 2) -> tuple[Floats, Floats]:
        peer = new_peer(threads, iterations)
        peer.fit(matrix, show_progress=False)
        return peer.user_factors, peer.item_factors

    with using(2):
        iterations = als_peer.fewest_iterations(lambda count: loss(data, *peer_factors(count)), target)
        sweeps = als_peer.fewest_iterations(
            lambda count: loss(data, *our_factors(data, n_items, TasteParams(sweeps=count))), target
        )
    results.record_text(f"{name}: sweeps", sweeps)
    results.record_text(f"{name}: peer's iterations", iterations)
    for threads in THREADS[name]:
        with using(threads):
            ours, peer = in_turns(
                lambda: fit_taste(data, weights, n_items, TasteParams(sweeps=sweeps), seed=0),
                lambda threads=threads: peer_factors(iterations, threads),
            )
        record_times(results, f"{name}: training on {threads}", 1000 * ours, 1000 * peer, "ms")


def listing(results: Results, name: str, data: Interactions, items: ItemIndex, factors: tuple[Floats, Floats]) -> None:
    """Time fold-in and the top K on the same factors."""
    ranker = Ranker(als_peer.one_head_model(*factors), Statistics.of(data, items), items)
    users = als_peer.sample_of(data, _LISTED_USERS)
    listers = als_peer.peer_listers(als_peer.peer_with(factors[1]), users)
    with using(1):
        ours, *peers = (1e6 * times / users.n_users for times in in_turns(lambda: ranker.top(users, K), *listers))
        same = als_peer.recall(ranker.top(users, K).items, listers[-1]())
    record_times(results, f"{name}: list", ours, fastest(peers), "µs")
    results.record_score(f"{name}: same items", same)


def main() -> None:
    with Results("taste") as results:
        for name in THREADS:
            data, items = als_peer.unweighted(events_of(name))
            converged = our_factors(data, len(items), TasteParams(sweeps=LONG_RUN))
            training(results, name, data, len(items), LOSS_MARGIN * loss(data, *converged))
            listing(results, name, data, items, converged)


if __name__ == "__main__":
    main()
