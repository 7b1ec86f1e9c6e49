"""A search for better parameters. It chooses on a validation split of the training part, never on the test part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import optuna

from recsys_stream.evaluation.metrics import Estimate, gains, means
from recsys_stream.evaluation.named import Choice, batch_lists
from recsys_stream.evaluation.plan import Plan
from recsys_stream.evaluation.ratings import Predictor, prediction_errors
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import Holdout, Replay, hold_out, replay_of
from recsys_stream.params import Params
from recsys_stream.params.methods import method_params, search_space
from recsys_stream.recommender import Recommender
from recsys_stream.schema.arrays import Ints
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.table import EventTable

Settings = Mapping[str, Any]
Space = Mapping[str, tuple[float, float] | list[str]]
"""Each parameter's choices, or its range on a log scale. The range's type is the parameter's."""

_SPACES: dict[str, Space] = {
    "ndcg": {"taste.factors": (16, 256), "taste.regularisation": (1.0, 300.0), "taste.alpha": (0.3, 30.0)},
    "rmse": {"rating.factors": (4, 96), "rating.sweeps": (3, 40)},
}


@dataclass(frozen=True)
class Trial:
    settings: Settings
    validation: float
    test: Estimate


@dataclass(frozen=True)
class Tuning:
    """`best` is `start` where no trial beat it on validation."""

    metric: str
    start: Trial
    best: Trial


@dataclass(frozen=True)
class _Task:
    metric: str
    validation: Holdout | Replay
    test: Holdout | Replay
    score: Callable[[Settings, Any], Estimate]


def tune_model(events: EventTable, plan: Plan, metric: str, trials: int, progress: Progress = silent) -> Tuning:
    """Vary the taste head for "ndcg", or the rating head for "rmse", from `plan.params`."""

    def predictor(settings: Settings) -> Predictor:
        return Recommender(with_settings(plan.params, settings), plan.scale)

    def lists(settings: Settings, run: Replay) -> Ints:
        return replay_lists(run, with_settings(plan.params, settings), plan.k, scale=plan.scale)[0]

    space = _SPACES[metric]
    values = msgspec.to_builtins(plan.params)
    start = {path: values[path.split(".")[0]][path.split(".")[1]] for path in space}
    task = _rating_task(events, predictor) if metric == "rmse" else _list_task(events, plan, lists)
    return _tune(task, space, start, trials, progress)


def tune_method(
    events: EventTable, plan: Plan, choice: Choice, metric: str, trials: int, progress: Progress = silent
) -> Tuning:
    """Vary the method's parameters, apart from those that the choice sets."""

    def chosen(settings: Settings) -> Choice:
        return Choice(choice.name, {**choice.settings, **settings})

    space = {name: values for name, values in search_space(choice.name).items() if name not in choice.settings}
    start = {name: getattr(method_params(choice.name, {}), name) for name in space}
    if metric == "rmse":
        return _tune(_rating_task(events, lambda settings: chosen(settings).make()), space, start, trials, progress)
    task = _list_task(events, plan, lambda settings, run: batch_lists(run, chosen(settings), plan.k))
    return _tune(task, space, start, trials, progress)


def with_settings(params: Params, settings: Settings) -> Params:
    """The parameters, with settings such as `taste.factors` changed."""
    values = msgspec.to_builtins(params)
    for path, value in settings.items():
        section, name = path.split(".")
        values[section][name] = value
    return msgspec.convert(values, Params)


def _rating_task(events: EventTable, make: Callable[[Settings], Predictor]) -> _Task:
    def rmse(settings: Settings, split: Holdout) -> Estimate:
        predictor = make(settings)
        predictor.fit(split.train)
        return means(split.test.users, prediction_errors(predictor, split.test) ** 2)[0].root()

    test = hold_out(events)
    return _Task("rmse", hold_out(test.train), test, rmse)


def _list_task(events: EventTable, plan: Plan, make: Callable[[Settings, Replay], Ints]) -> _Task:
    def ndcg(settings: Settings, run: Replay) -> Estimate:
        return means(run.users, gains(run, make(settings, run)))[0]

    liked_from = plan.liked_from_in(events)
    test = replay_of(events, liked_from)
    return _Task("ndcg", replay_of(test.events.take(slice(test.cut)), liked_from), test, ndcg)


def _tune(task: _Task, space: Space, start: Settings, trials: int, progress: Progress) -> Tuning:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sign = -1 if task.metric == "ndcg" else 1
    sampler = optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(sampler=sampler)
    progress("Scoring the starting point", 0, trials)
    tried = [(start, task.score(start, task.validation).value)]
    for done in range(trials if space else 0):
        progress("Trying settings", done, trials)
        trial = study.ask()
        settings = {name: _suggest(trial, name, values) for name, values in space.items()}
        tried.append((settings, task.score(settings, task.validation).value))
        study.tell(trial, sign * tried[-1][1])
    progress("Scoring the test part", trials, trials)
    best = min(tried, key=lambda pair: sign * pair[1])
    first = Trial(*tried[0], task.score(start, task.test))
    return Tuning(task.metric, first, first if best is tried[0] else Trial(*best, task.score(best[0], task.test)))


def _suggest(trial: optuna.Trial, name: str, values: tuple[float, float] | list[str]) -> Any:
    if isinstance(values, list):
        return trial.suggest_categorical(name, values)
    low, high = values
    if isinstance(low, int):
        return trial.suggest_int(name, low, int(high), log=True)
    # Three digits, so that the settings that are scored are the ones that people read.
    return float(f"{trial.suggest_float(name, low, high, log=True):.3g}")
