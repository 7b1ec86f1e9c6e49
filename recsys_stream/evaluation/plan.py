"""One whole evaluation: what to measure, and what came out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from recsys_stream.evaluation.lists import ListResults, evaluate_lists
from recsys_stream.evaluation.named import Choice, batch_lists
from recsys_stream.evaluation.ratings import CurvePoint, Predictor, RatingResults, evaluate_ratings, learning_curve
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import TooFewEvents, hold_out, replay_of, usual_liked_from
from recsys_stream.params import Params
from recsys_stream.recommender import Recommender
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.item import Item
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable

MODEL = "model"

# Row numbers stand in for missing times, and no file has enough rows for them to reach this.
_EARLIEST_REAL_TIME = 86_400 * SECOND


@dataclass(frozen=True)
class Plan:
    """`list_ages` are in seconds. Unset, `scale` and `liked_from` follow from the ratings."""

    params: Params = field(default_factory=Params)
    k: int = 10
    scale: Scale | None = None
    liked_from: float | None = None
    list_ages: Sequence[float] = ()
    methods: Sequence[Choice] = ()
    with_curve: bool = False
    catalogue: Sequence[Item] = ()

    def recommender(self) -> Recommender:
        recommender = Recommender(self.params, self.scale)
        recommender.update_items(self.catalogue)
        return recommender

    def liked_from_in(self, events: EventTable) -> float | None:
        return usual_liked_from(events, self.scale) if self.liked_from is None else self.liked_from


@dataclass
class Evaluation:
    """A part that the events do not allow is None, and a note says why."""

    events: int
    users: int
    items: int
    liked_from: float | None
    ratings: RatingResults | None = None
    learning_curve: list[CurvePoint] = field(default_factory=list)
    lists: ListResults | None = None
    notes: list[str] = field(default_factory=list)


def evaluate(events: EventTable, plan: Plan, progress: Progress = silent) -> Evaluation:
    result = Evaluation(len(events), len(events.user_ids), len(events.item_ids), plan.liked_from_in(events))
    # Lists come first, so that compiling the blend's kernels is not timed as part of a fit.
    parts = {"Lists": _add_lists, "Ratings": _add_ratings} if has_ratings(events) else {"Lists": _add_lists}
    for name, add in parts.items():
        try:
            add(result, events, plan, progress)
        except TooFewEvents as reason:
            result.notes.append(f"{name} cannot be evaluated: {reason}.")
    if result.ratings is None and result.lists is None:
        raise TooFewEvents(" ".join([*result.notes, "Use a file with more events, over a longer time."]))
    return result


def has_ratings(events: EventTable) -> bool:
    return bool((events.kinds == Kind.RATING).any())


def _add_ratings(result: Evaluation, events: EventTable, plan: Plan, progress: Progress) -> None:
    split, model = hold_out(events), plan.recommender
    methods: dict[str, Callable[[], Predictor]] = {str(choice): choice.make for choice in plan.methods}
    result.ratings = evaluate_ratings(split, {MODEL: model, **methods}, progress)
    if plan.with_curve:
        result.learning_curve = learning_curve(split, model, progress)


def _add_lists(result: Evaluation, events: EventTable, plan: Plan, progress: Progress) -> None:
    run = replay_of(events, result.liked_from)
    fresh, *aged = replay_lists(run, plan.params, plan.k, [0, *plan.list_ages], plan.scale, progress, plan.catalogue)
    contenders = {MODEL: fresh}
    for done, choice in enumerate(plan.methods):
        progress(f"Listing: {choice}", done, len(plan.methods))
        contenders[str(choice)] = batch_lists(run, choice, plan.k)
    result.lists = evaluate_lists(run, contenders, list(zip(plan.list_ages, aged, strict=True)), progress)
    if plan.methods:
        result.notes.append("The named methods are not updated during the replay; the other lists are.")
    if events.times.max() < _EARLIEST_REAL_TIME:
        result.notes.append("The file has no times, so the replay follows its rows. That misleads if they are sorted.")
