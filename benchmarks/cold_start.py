"""Items that are known by their catalogue entry alone: a tenth of the items are withheld from training.

Each of their raters ranks all withheld items, and the ones that they rated are the relevant ones.

Run: python -m benchmarks.cold_start [DATA SET ...]
"""

import sys

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from benchmarks.datasets import RATED, folder, load
from recsys_stream import Recommender
from recsys_stream.datasets import read_items
from recsys_stream.evaluation.metrics import root_mean_square
from recsys_stream.evaluation.ratings import prediction_errors
from recsys_stream.methods import Method
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable

K, SHARE, GOAL_OVER_CHANCE = 10, 0.1, 2
CATALOGUES = {"ml-latest-small": "movies.csv", "movietweetings-100k": "movies.dat"}
_DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


def withhold(events: EventTable, seed: int = 0) -> tuple[EventTable, EventTable]:
    """The events on the other items, and those on the withheld ones by users who have some of the former."""
    n_items = len(events.item_ids)
    withheld = (np.random.default_rng(seed).permutation(n_items) < SHARE * n_items)[events.items]
    return events.take(~withheld), events.take(withheld & np.isin(events.users, events.users[~withheld]))


def ndcg(recommender: Recommender, test: EventTable) -> tuple[float, float]:
    """The mean over raters, and what a random order would be expected to score."""
    # Shuffled, as items that score the same keep the order given, and ids may follow age or fame.
    candidates, ours, chance = np.random.default_rng(0).permutation(test.item_ids).tolist(), [], []
    for user, name in enumerate(test.user_ids):
        rated = {test.item_ids[item] for item in test.items[test.users == user]}
        hits, ideal = (
            [entry.item in rated for entry in recommender.rank(name, candidates)[:K]],
            _DISCOUNTS[: len(rated)],
        )
        ours.append(_DISCOUNTS @ hits / ideal.sum())
        chance.append(_DISCOUNTS.sum() * len(rated) / len(candidates) / ideal.sum())
    return float(np.mean(ours)), float(np.mean(chance))


def measure(events: EventTable, catalogue: list[Item]) -> dict[str, float]:
    train, test = withhold(events)
    recommender, own_mean = Recommender().fit(train), Method("baseline", item_regularisation=1e12).fit(train)
    errors = {"baseline": prediction_errors(Method("baseline").fit(train), test)}
    errors |= {"own mean": prediction_errors(own_mean, test), "without": prediction_errors(recommender, test)}
    recommender.update_items(catalogue)
    errors["with"] = prediction_errors(recommender, test)
    ours, chance = ndcg(recommender, test)
    rmse = {name: root_mean_square(values) for name, values in errors.items()}
    usual = min(rmse["baseline"], rmse["own mean"])
    return {"chance": chance, "NDCG": ours, "μ + α_u": usual, "no catalogue": rmse["without"], "RMSE": rmse["with"]}


def main(names: list[str]) -> None:
    headers = "chance", "NDCG", "÷ chance", "μ + α_u", "no catalogue", "RMSE"
    caption = f"Goals: {GOAL_OVER_CHANCE} times chance, and an RMSE below that of μ + α_u, the better of two fits."
    columns = (Column(header, justify="right") for header in headers)
    table = Table("data set", *columns, title=f"Withheld items: NDCG@{K} and RMSE", caption=caption)
    for name in names:
        figures = measure(load(name).events, read_items(folder(name) / CATALOGUES[name]))
        figures["÷ chance"] = figures["NDCG"] / figures["chance"]
        table.add_row(name, *(f"{figures[header]:.{1 if header == '÷ chance' else 4}f}" for header in headers))
    Console(width=100).print(table)


if __name__ == "__main__":
    main(sys.argv[1:] or RATED)
