"""Replay NDCG@10: our defaults against most popular, the best trending list and tuned, live `implicit`.

Run: python -m benchmarks.quality [DATA SET ...]
"""

import sys
from statistics import geometric_mean

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from rich.console import Console
from rich.table import Column, Table
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.datasets import NAMES, load
from recsys_stream.evaluation.baselines import by_arrival, popular_lists, scored_lists, trending_lists
from recsys_stream.evaluation.metrics import gains
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import Replay, replay_of
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Doubles, Ints

K = 10
GOAL_OVER_IMPLICIT, GOAL_OVER_TRENDING = 2.2, 1.3

# The peer's best (factors, regularisation, α) on each set's test part, of {16, 64, 128, 256} × {3, 30, 100, 300} ×
# {1, 3, 10}. Only the peer is tuned.
IMPLICIT_SETTINGS = {
    "ml-latest-small": (256, 3, 1),
    "movietweetings-100k": (256, 100, 10),
    "online-retail": (64, 30, 3),
}


def implicit_lists(run: Replay, factors: int, regularisation: float, alpha: float) -> Ints:
    """The user is recalculated at every request. A user with no known item gets the most popular list."""
    # In order of arrival, the training part's users and items have the lowest numbers.
    user_rows, item_columns = by_arrival(run.events.users), by_arrival(run.events.items)
    pairs = user_rows[run.events.users[: run.cut]], item_columns[run.events.items[: run.cut]]
    model = AlternatingLeastSquares(factors, regularisation, alpha, iterations=15, random_state=0)
    model.fit(csr_matrix((np.ones(run.cut, np.float32), pairs)), show_progress=False)
    n_known = len(model.item_factors)

    def score(history: Ints, counts: Doubles) -> Doubles:
        columns = item_columns[history]
        columns = columns[columns < n_known]
        if not len(columns):
            return counts
        row = csr_matrix((np.ones(len(columns), np.float32), columns, [0, len(columns)]), (1, n_known))
        scores = np.append(model.item_factors @ model.recalculate_user(0, row), -np.inf)
        return scores[np.minimum(item_columns, n_known)]

    return scored_lists(run, K, score)


def measure(name: str) -> list[float]:
    """NDCG of most popular, trending, `implicit` and ours."""
    data = load(name)
    run = replay_of(data.events, data.liked_from)
    with threadpool_limits(1, "blas"):
        peers = [popular_lists(run, K), trending_lists(run, K)[0], implicit_lists(run, *IMPLICIT_SETTINGS[name])]
    return [float(gains(run, lists).mean()) for lists in (*peers, *replay_lists(run, Params(), K))]


def main(names: list[str]) -> None:
    headers = "popular", "trending", "implicit", "ours", "÷ trending", "÷ implicit"
    table = Table("data set", *(Column(header, justify="right") for header in headers), title=f"Replay NDCG@{K}")
    ratios = []
    for name in names:
        *_, trending, peer, ours = figures = measure(name)
        ratios.append((ours / trending, ours / peer))
        table.add_row(name, *(f"{value:.4f}" for value in figures), *(f"{ratio:.2f}" for ratio in ratios[-1]))
    table.add_section()
    table.add_row(
        "geometric mean", *[""] * 4, *(f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    )
    table.add_row("goal", *[""] * 4, f"{GOAL_OVER_TRENDING} each", f"{GOAL_OVER_IMPLICIT}")
    Console(width=100).print(table)


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
