"""The classic methods (item k-NN, SVD and others) that `evaluate --method NAME` scores beside the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.evaluation.splits import Replay, positions_by_value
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
        """Read a choice as it is typed on the command line, or raise `InputError`."""
        name, _, listed = text.partition(":")
        settings = {}
        for pair in listed.split(","):
            if not pair.strip():
                continue
            if "=" not in pair:
                raise InputError(f"method {text!r} is not written as NAME or NAME:setting=value,setting=value")
            key, _, value = pair.partition("=")
            settings[key.strip()] = value.strip()
        # Called for its checks: an unknown method, setting or value is refused now, before any training.
        method_params(name, settings)
        return cls(name, settings)

    def make(self) -> Method:
        """Return a new, unfitted instance of the method."""
        return Method(self.name, **self.settings)

    def __str__(self) -> str:
        settings = ",".join(f"{key}={value}" for key, value in self.settings.items())
        return f"{self.name}:{settings}" if settings else self.name


def every_method(rated: bool) -> list[Choice]:
    """Return the methods that `--compare` adds, for events with or without ratings.

    The global mean is left out as it is always shown, and `knn` as it is one of the two k-NNs.
    """
    if not rated:
        return [Choice("item-knn", {})]
    return [Choice(name, {}) for name in METHODS if name not in ("global-mean", "knn")]


def batch_lists(run: Replay, choice: Choice, k: int) -> Ints:
    """Return the method's list for each target, as targets × k item codes, padded with -1.

    The method is fitted once and learns nothing from later events. Only the items that a user has seen since are taken
    out of their list.
    """
    events = run.events
    method = choice.make().fit(run.events.take(slice(run.cut)))
    codes = {item: code for code, item in enumerate(events.item_ids)}
    lists = np.full((len(run.targets), k), -1, np.int32)
    for user, targets in positions_by_value(run.users):
        # Each event of the user after training may take one item out of the list, so that many more are asked for.
        n_later_events = len(run.rows_of(user, first=run.cut))
        matches = method.recommend(events.user_ids[user], k + n_later_events)
        ranked = np.array([codes[match.item] for match in matches])
        for target in targets:
            seen_since = events.items[run.rows_of(user, first=run.cut, end=run.visible[target])]
            unseen = ranked[~np.isin(ranked, seen_since)][:k]
            lists[target, : len(unseen)] = unseen
    return lists
