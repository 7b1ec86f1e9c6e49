"""What the tasks share: their cases, their measures and their result."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np

from recsys_stream.evaluation.metrics import Estimate, means
from recsys_stream.recommender import Recommendation
from recsys_stream.schema.arrays import Doubles, Ints

RULE = "rule of thumb"

# A task with at least twice this many cases scores an even sample of them. It bounds the time, not the training.
_ENOUGH_CASES = 10_000

Case = TypeVar("Case")
Ranking = Sequence[str]
Measure = Callable[[Ranking, Collection[str]], float]
"""One list's worth, given the items that would have been right."""


@dataclass(frozen=True)
class TaskResult:
    """`scores` holds each contender's measures. `leads` holds its first measure minus the rule's, case by case."""

    title: str
    method: str
    trained_on: int
    cases: int
    scores: dict[str, dict[str, Estimate]]
    leads: dict[str, Estimate]


@dataclass(frozen=True)
class Answers:
    """The items that are right in each case, and the user whose case it is."""

    users: Ints
    items: Sequence[Collection[str]]

    def worth(self, lists: Sequence[Ranking], measure: Measure) -> Doubles:
        return np.array([measure(ranking, right) for ranking, right in zip(lists, self.items, strict=True)])


def result_of(
    title: str,
    method: str,
    trained_on: int,
    answers: Answers,
    contenders: Mapping[str, Sequence[Ranking]],
    measures: Mapping[str, Measure],
) -> TaskResult:
    """Score the contenders' lists. One of them must be the `RULE`."""
    rule = answers.worth(contenders[RULE], next(iter(measures.values())))
    scores = {}
    leads = {}
    for name, lists in contenders.items():
        worths = [answers.worth(lists, measure) for measure in measures.values()]
        *estimates, lead = means(answers.users, *worths, worths[0] - rule)
        scores[name] = dict(zip(measures, estimates, strict=True))
        if name != RULE:
            leads[name] = lead
    return TaskResult(title, method, trained_on, len(answers.users), scores, leads)


def ndcg(ranking: Ranking, right: Collection[str]) -> float:
    """For cases with one right item."""
    return float(1 / np.log2(1 + _rank(ranking, right)))


def reciprocal_rank(ranking: Ranking, right: Collection[str]) -> float:
    return 1 / _rank(ranking, right)


def hits(ranking: Ranking, right: Collection[str]) -> float:
    return sum(item in right for item in ranking)


def recall(ranking: Ranking, right: Collection[str]) -> float:
    return hits(ranking, right) / len(right)


def _rank(ranking: Ranking, right: Collection[str]) -> float:
    return next((rank for rank, item in enumerate(ranking, 1) if item in right), np.inf)


def sampled(cases: Sequence[Case]) -> Sequence[Case]:
    return cases[:: max(1, len(cases) // _ENOUGH_CASES)]


def items_of(listed: Iterable[Recommendation]) -> list[str]:
    return [entry.item for entry in listed]


def joined(k: int, *rankings: Iterable[str]) -> list[str]:
    """The first k distinct items, taking one ranking after the other."""
    chosen: dict[str, None] = {}
    for item in chain(*rankings):
        if len(chosen) == k:
            break
        chosen[item] = None
    return list(chosen)
