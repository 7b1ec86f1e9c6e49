"""The list peers' settings: the search for them, and the stored winners.

The search takes many minutes, so `make bench` uses the winners in peer_settings.json. To search again, run
`python -m benchmarks.peer_search [DATA SET ...]`. It chooses on the test targets themselves, which flatters the peers.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.list_peers import Feed, ease_scores, implicit_scores, session_knn_scores, with_trending
from recsys_stream.evaluation.metrics import gains
from recsys_stream.evaluation.splits import Replay, replay_of
from recsys_stream.schema.arrays import Floats, Ints

K = 10
WINNERS = Path(__file__).with_name("peer_settings.json")
# The search scores every second target, which halves its time.
SEARCH_STEP = 2

Settings = dict[str, float]
Grid = dict[str, tuple[float, ...]]
"""Each setting's values, in order. The search starts from the middle one."""

TREND_GRID: Grid = {
    "trend_power": (0, 0.1, 0.25, 0.5, 1, 2),
    "half_life": (30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000),
    "smoothing": (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3),
}
FEED_GRID: Grid = {"memory": (0.5, 1, 3, 10, 30, 100, 1000), "graded": (False, True)}


@dataclass(frozen=True)
class Peer:
    scores: Callable[..., Floats]
    grid: Grid


PEERS = {
    "implicit": Peer(
        implicit_scores,
        {"regularisation": (1, 3, 10, 30, 100, 300, 1000), "alpha": (0.3, 1, 3, 10, 30), "factors": (32, 64, 128, 256)},
    ),
    "EASE": Peer(ease_scores, {"regularisation": (10, 30, 100, 300, 1000, 3000, 10_000)}),
    "session k-NN": Peer(
        session_knn_scores,
        {
            "visits": (True, False),
            "reach": (1, 3, 10, 30, 100, 1000),
            "ageing": (1000, 3000, 10_000, 30_000, 100_000, 1_000_000),
            "neighbours": (20, 50, 100, 200, 500, 1500),
        },
    ),
}


def lister(run: Replay, peer: Peer) -> Callable[..., Ints]:
    """A function from settings to lists. It keeps the peer's scores while only the trend's settings change."""
    feeds = {graded: Feed(run, graded) for graded in FEED_GRID["graded"]}
    scores = lru_cache(maxsize=2)(peer.scores)

    def lists(graded: bool, half_life: int, trend_power: float, smoothing: float, **own: float) -> Ints:
        return with_trending(feeds[graded], scores(feeds[graded], **own), K, half_life, trend_power, smoothing)

    return lists


def stored_lists(name: str, run: Replay) -> dict[str, Ints]:
    """Each peer's lists on this data set, with its best settings."""
    winners = json.loads(WINNERS.read_text())[name]
    with threadpool_limits(1, "blas"):
        return {peer_name: lister(run, peer)(**winners[peer_name]) for peer_name, peer in PEERS.items()}


def climb(grid: Grid, score: Callable[..., float]) -> Settings:
    """Move one setting at a time to a neighbouring value, until no such move raises the score."""
    best = {name: values[len(values) // 2] for name, values in grid.items()}
    before = None
    while best != before:
        before = best
        for name, values in grid.items():
            for step in (-1, 1):
                place = values.index(best[name]) + step
                while 0 <= place < len(values):
                    moved = best | {name: values[place]}
                    if score(**best) >= score(**moved):
                        break
                    best = moved
                    place += step
    return best


def search(run: Replay, peer: Peer) -> Settings:
    sample = replace(run, targets=run.targets[::SEARCH_STEP], visible=run.visible[::SEARCH_STEP])
    lists = lister(sample, peer)

    @cache
    def ndcg(**settings: float) -> float:
        return float(gains(sample, lists(**settings)).mean())

    with threadpool_limits(1, "blas"):
        best = climb(TREND_GRID | FEED_GRID | peer.grid, ndcg)
    print(f"NDCG {ndcg(**best):.4f} after {ndcg.cache_info().currsize} trials: {best}", flush=True)
    return best


def main(names: list[str]) -> None:
    for name in names:
        data = datasets.load(name)
        run = replay_of(data.events, data.liked_from)
        found = {peer_name: search(run, peer) for peer_name, peer in PEERS.items()}
        WINNERS.write_text(json.dumps(json.loads(WINNERS.read_text()) | {name: found}, indent=2) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:] or datasets.NAMES)
