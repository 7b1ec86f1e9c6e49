"""What the refresh policy costs in NDCG: the figures of `evaluate --list-age auto` on the real data sets.

The smallest step of a pass is set to one list, so that each set is treated as a large system is. As it stands, a pass
would go through these few users much sooner. The validation part is the same replay within the training events.
"""

from benchmarks import datasets
from benchmarks.results import QUICK, Results
from recsys_stream.evaluation.metrics import gains, means
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import Replay, replay_of
from recsys_stream.params import Params
from recsys_stream.state import refresh_policy

_NAMES = ("movietweetings-100k", "online-retail", "ml-latest-small")
_AGES = {"default": None, "five minutes": 300.0}


def record_cost(results: Results, label: str, run: Replay) -> None:
    fresh_lists, *stale = replay_lists(run, Params(), k=10, ages=[0, *_AGES.values()])
    fresh_gains = gains(run, fresh_lists)
    fresh = fresh_gains.mean()
    results.record_score(f"{label}: fresh", fresh, decimals=4)
    for refresh, stale_lists in zip(_AGES, stale, strict=True):
        (change,) = means(run.users, gains(run, stale_lists) - fresh_gains)
        value, low, high = (100 * amount / fresh for amount in (change.value, change.low, change.high))
        results.record_score(f"{label}: change in percent, {refresh}", value, (low, high), decimals=2)


def main() -> None:
    refresh_policy.SMALLEST_STEP = 1
    with Results("staleness") as results:
        for name in _NAMES:
            dataset = datasets.load(name)
            events = dataset.events.by_time().take(slice(5000)) if QUICK else dataset.events
            test = replay_of(events, dataset.liked_from)
            record_cost(results, name, test)
            validation = replay_of(test.events.take(slice(test.cut)), dataset.liked_from)
            record_cost(results, f"{name}, validation", validation)


if __name__ == "__main__":
    main()
