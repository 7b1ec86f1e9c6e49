"""How often the lists hold what users go on to like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recsys_stream.evaluation.baselines import popular_lists, trending_lists
from recsys_stream.evaluation.groups import LENGTH_BANDS, USER_GROUPS, Group, grouped
from recsys_stream.evaluation.metrics import Estimate, ListScores, gains, list_scores, means
from recsys_stream.evaluation.splits import Replay
from recsys_stream.schema.arrays import Ints
from recsys_stream.schema.progress import Progress, silent

MOST_POPULAR = "most popular"
TRENDING = "trending"


@dataclass(frozen=True)
class Staleness:
    """NDCG when stored lists are this old, and its difference from fresh lists on the same targets."""

    seconds: float
    ndcg: float
    change: Estimate


@dataclass(frozen=True)
class ListResults:
    """The groups' figures are NDCG. The trending list's half-life is in events.

    `lead` is the first contender's NDCG minus that of the best other, `best_baseline`, on the same targets.
    """

    k: int
    trained_on: int
    replayed: int
    targets: int
    trending_half_life: int
    scores: dict[str, ListScores]
    best_baseline: str
    lead: Estimate
    groups: list[Group]
    by_history_length: list[Group]
    list_ages: list[Staleness]


def evaluate_lists(
    run: Replay, contenders: Mapping[str, Ints], aged: Sequence[tuple[float, Ints]] = (), progress: Progress = silent
) -> ListResults:
    """Score these lists beside the baselines. `aged` holds the first contender's lists at other ages."""
    first = next(iter(contenders))
    k = contenders[first].shape[1]
    progress("Replaying the baselines", 0, 1)
    trending, half_life = trending_lists(run, k)
    contenders = {**contenders, TRENDING: trending, MOST_POPULAR: popular_lists(run, k)}
    scores = {name: list_scores(run, lists) for name, lists in contenders.items()}
    gained = {name: gains(run, lists) for name, lists in contenders.items()}
    groups, bands = (grouped(edges, run.history_lengths, gained) for edges in (USER_GROUPS, LENGTH_BANDS))
    stale = [(age, gains(run, lists)) for age, lists in aged]
    ages = [Staleness(age, float(old.mean()), means(run.users, old - gained[first])[0]) for age, old in stale]
    best = max(list(scores)[1:], key=lambda name: scores[name].ndcg.value)
    return ListResults(
        k=k,
        trained_on=run.cut,
        replayed=len(run.events) - run.cut,
        targets=len(run.targets),
        trending_half_life=half_life,
        scores=scores,
        best_baseline=best,
        lead=means(run.users, gained[first] - gained[best])[0],
        groups=groups,
        by_history_length=bands,
        list_ages=ages,
    )
