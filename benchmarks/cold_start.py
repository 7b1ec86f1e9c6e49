"""Items that are known by their catalogue entry alone: a tenth of the items are withheld from training.

Each of their raters ranks all withheld items, and the ones that they rated are the relevant ones. A replay with and
without the catalogue then shows what it does for the lists as a whole.
"""

import numpy as np

from benchmarks import datasets
from benchmarks.results import Results
from benchmarks.scores import paired, record, sized, two_at_a_time
from recsys_stream import Recommender
from recsys_stream.datasets import read_items
from recsys_stream.evaluation.metrics import Estimate, gains, means, rating_scores, root_mean_square
from recsys_stream.evaluation.ratings import prediction_errors
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import Replay, replay_of
from recsys_stream.methods import Method
from recsys_stream.params import Params
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable

K = 10
WITHHELD_SHARE = 0.1
CATALOGUES = {"ml-latest-small": "movies.csv", "movietweetings-100k": "movies.dat"}
_DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


def withhold(events: EventTable, seed: int = 0) -> tuple[EventTable, EventTable]:
    """The events on the other items, and those on the withheld ones by users who have some of the former."""
    n_items = len(events.item_ids)
    withheld = (np.random.default_rng(seed).permutation(n_items) < WITHHELD_SHARE * n_items)[events.items]
    return events.take(~withheld), events.take(withheld & np.isin(events.users, events.users[~withheld]))


def ndcg(recommender: Recommender, test: EventTable) -> tuple[Doubles, Doubles]:
    """Each rater's NDCG, and what a random order would be expected to score."""
    # Shuffled, as items that score the same keep the order given, and ids may follow age or fame.
    candidates = np.random.default_rng(0).permutation(test.item_ids).tolist()
    ours = []
    chance = []
    for user, name in enumerate(test.user_ids):
        rated = {test.item_ids[item] for item in test.items[test.users == user]}
        hits = [entry.item in rated for entry in recommender.rank(name, candidates)[:K]]
        ideal = _DISCOUNTS[: len(rated)].sum()
        ours.append(_DISCOUNTS @ hits / ideal)
        chance.append(_DISCOUNTS.sum() * len(rated) / len(candidates) / ideal)
    return np.array(ours), np.array(chance)


def withheld_figures(events: EventTable, catalogue: list[Item]) -> dict[str, Estimate]:
    train, test = withhold(events)
    baselines = Method("baseline"), Method("baseline", item_regularisation=1e12)
    recommender = Recommender().fit(train)
    errors = {
        "user bias": min((prediction_errors(method.fit(train), test) for method in baselines), key=root_mean_square),
        "no catalogue": prediction_errors(recommender, test),
    }
    recommender.update_items(catalogue)
    errors["catalogue"] = prediction_errors(recommender, test)
    rmse = {f"RMSE, {contender}": rating_scores(test.users, error).rmse for contender, error in errors.items()}
    ours, chance = means(np.arange(len(test.user_ids)), *ndcg(recommender, test))
    return {**rmse, "NDCG": ours, "NDCG by chance": chance}


def replay_ratio(run: Replay, catalogue: list[Item]) -> Estimate:
    """The replay's NDCG with the catalogue, over that without it."""
    (with_catalogue,) = replay_lists(run, Params(), K, catalogue=catalogue)
    (without_catalogue,) = replay_lists(run, Params(), K)
    return paired(run.users, gains(run, with_catalogue), gains(run, without_catalogue), np.divide)


def measure(name: str) -> dict[str, Estimate]:
    data = datasets.load(name)
    events = sized(data.events)
    catalogue = read_items(datasets.folder(name) / CATALOGUES[name])
    ratio = replay_ratio(replay_of(events, data.liked_from), catalogue)
    return {**withheld_figures(events, catalogue), "replay ratio": ratio}


if __name__ == "__main__":
    with Results("cold_start") as results:
        for name, figures in two_at_a_time(measure, CATALOGUES):
            for figure, estimate in figures.items():
                record(results, f"{name} {figure}", estimate)
