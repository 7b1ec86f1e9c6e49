"""First-touch replay: the NDCG@10 of our defaults beside five baselines, and against the best of them on each set."""

from typing import NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.peer_search import K, stored_lists
from benchmarks.results import Results
from benchmarks.scores import paired, record, sized, two_at_a_time
from recsys_stream.evaluation.baselines import popular_lists, trending_lists
from recsys_stream.evaluation.lists import MOST_POPULAR, TRENDING
from recsys_stream.evaluation.metrics import gains, means
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import replay_of
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Doubles, Ints


class Gains(NamedTuple):
    """Each target's user, and what each contender gained on it."""

    users: Ints
    ours: Doubles
    baselines: dict[str, Doubles]


def measure(name: str) -> Gains:
    data = datasets.load(name)
    run = replay_of(sized(data.events), data.liked_from)
    lists = {MOST_POPULAR: popular_lists(run, K), TRENDING: trending_lists(run, K)[0], **stored_lists(name, run)}
    baselines = {baseline: gains(run, listed) for baseline, listed in lists.items()}
    return Gains(run.users, gains(run, replay_lists(run, Params(), K)[0]), baselines)


def record_gains(results: Results, name: str, measured: Gains) -> None:
    users, ours, baselines = measured
    for contender, gained in {**baselines, "ours": ours}.items():
        record(results, f"{name} {contender}", means(users, gained)[0], decimals=4)
    best = max(baselines, key=lambda baseline: baselines[baseline].mean())
    results.record_text(f"{name} best baseline", best)
    record(results, f"{name} ratio", paired(users, ours, baselines[best], np.divide), decimals=2)
    results.record_score(f"{name} targets", len(users), decimals=0)
    results.record_score(f"{name} users", len(np.unique(users)), decimals=0)


if __name__ == "__main__":
    with Results("quality") as results:
        for name, measured in two_at_a_time(measure, datasets.NAMES):
            record_gains(results, name, measured)
