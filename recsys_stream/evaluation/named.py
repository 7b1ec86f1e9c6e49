"""Methods chosen by name, as contenders."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.evaluation.splits import Replay
from recsys_stream.methods import Method
from recsys_stream.params.methods import METHODS, method_params
from recsys_stream.schema.arrays import Ints


@dataclass(frozen=True)
class Choice:
    """A method and its settings, written as `item-knn:neighbours=20,similarity=cosine`."""

    name: str
    settings: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Choice":
        name, _, rest = text.partition(":")
        pairs = [pair.partition("=") for pair in rest.split(",") if pair.strip()]
        if not all(sign for _, sign, _ in pairs):
            raise InputError(f"method {text!r} is not written as NAME or NAME:setting=value,setting=value")
        settings = {key.strip(): value.strip() for key, _, value in pairs}
        method_params(name, settings)
        return cls(name, settings)

    def make(self) -> Method:
        return Method(self.name, **self.settings)

    def __str__(self) -> str:
        settings = ",".join(f"{key}={value}" for key, value in self.settings.items())
        return f"{self.name}:{settings}" if settings else self.name


def every_method(rated: bool) -> list[Choice]:
    """Those that suit the events. The global mean is always shown anyway, and `knn` is one of the two k-NNs."""
    names = [name for name in METHODS if name not in ("global-mean", "knn")] if rated else ["item-knn"]
    return [Choice(name, {}) for name in names]


def batch_lists(run: Replay, choice: Choice, k: int) -> Ints:
    """The lists of a method that learns nothing after training. Only what its user has seen since is taken out."""
    events = run.events
    method = choice.make().fit(run.events.take(slice(run.cut)))
    codes = {item: code for code, item in enumerate(events.item_ids)}
    lists = np.full((len(run.targets), k), -1, np.int32)
    order = np.argsort(run.users, kind="stable")
    users, starts = np.unique(run.users[order], return_index=True)
    for user, rows in zip(users, np.split(order, starts[1:]), strict=True):
        spare = len(run.rows_of(user, run.cut))
        ranked = np.array([codes[match.item] for match in method.recommend(events.user_ids[user], k + spare)])
        for row in rows:
            unseen = ranked[~np.isin(ranked, events.items[run.rows_of(user, run.cut, run.visible[row])])][:k]
            lists[row, : len(unseen)] = unseen
    return lists
