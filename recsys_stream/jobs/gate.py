"""What a model must pass before it goes live: it is finite, complete, and not clearly worse than the live one.

The new model has seen the recent events, so a stand-in is judged in its place: the same settings, trained without
them. The live model is judged itself where enough events are newer than all that it has seen, and hardly any of them
repeats a pair of user and item that it knows. Otherwise the live settings get a stand-in too, if they differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.items import ItemIndex
from recsys_stream.storage.artifacts.models import ModelInfo, arrays_of
from recsys_stream.training.holdout import DEPTH, Holdout, Metrics

_RECENT_SHARE = 0.1
_FEWEST_RECENT = 200
_MOST_RECENT = 20_000
# "Clearly worse" is both by this much and by this many standard errors.
_NDCG_LOSS = 0.1
_RMSE_GAIN = 0.03
_STANDARD_ERRORS = 3.0
_MOST_MOVED = 0.02
# A first model has nothing to beat, so its quality is measured only where a second training is cheap.
_MEASURE_FIRST_UP_TO = 1_000_000

Trainer = Callable[[Params, int], Model]
"""Trains on all users' rows up to a time."""


class Live(NamedTuple):
    model: Model
    info: ModelInfo
    older_rows: int
    """The snapshot's rows that are no newer than the newest event that the model was trained on."""
    newer_rows: int

    @property
    def knows_newer_rows(self) -> bool:
        """Another event on the same item moves a row that the model was trained on among the newer ones."""
        return self.info.interactions - self.older_rows > _MOST_MOVED * self.newer_rows


class Verdict(NamedTuple):
    metrics: dict[str, float]
    objection: str | None = None


def defect(model: Model, n_items: int) -> str | None:
    """Why the model is unfit to serve, if it is."""
    if model.n_items != n_items:
        return f"it covers {model.n_items:,} of {n_items:,} items"
    for path, array in arrays_of(model).items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return f"{path} holds numbers that are not finite"
    return None


def judge(data: Interactions, items: ItemIndex, params: Params, live: Live | None, train: Trainer) -> Verdict:
    """How a model with these settings does on the recent events, and whether the live one does clearly better.

    `data` may be a sample of the users.
    """
    until = int(np.quantile(data.times, 1 - min(_RECENT_SHARE, _MOST_RECENT / len(data)), method="lower"))
    if (data.times > until).sum() < _FEWEST_RECENT or (live is None and len(data) > _MEASURE_FIRST_UP_TO):
        return Verdict({})
    live_can_sit = live and not live.knows_newer_rows and (data.times > live.info.newest_event).sum() >= _FEWEST_RECENT
    if live and live_can_sit:
        until = max(until, live.info.newest_event)
    elif live and live.model.params == params:
        return Verdict(live.info.metrics)
    stand_in = train(params, until)
    if live is None:
        return Verdict(_metrics(Holdout(data, items, data.times > until).measure(stand_in, stand_in)))
    rival = live.model if live_can_sit else train(live.model.params, until)
    holdout = Holdout(data, items, data.times > until)
    ours = holdout.measure(stand_in, rival)
    theirs = holdout.measure(rival, rival)
    return Verdict(_metrics(ours), _objection(ours, theirs, live.info.name))


def _metrics(marks: Metrics) -> dict[str, float]:
    named = {f"ndcg@{DEPTH}": (marks.gains, 1.0), "rmse": (marks.squared_errors, 0.5)}
    return {name: scores.mean() ** power for name, (scores, power) in named.items() if len(scores.values)}


def _objection(ours: Metrics, theirs: Metrics, live: str) -> str | None:
    new = ours.gains.mean()
    old = theirs.gains.mean()
    if new < (1 - _NDCG_LOSS) * old and theirs.gains.lead_over(ours.gains) > _STANDARD_ERRORS:
        return f"its NDCG@{DEPTH} on {len(ours.gains.values):,} recent events is {new:.4f}, and {live} has {old:.4f}"
    errors = ours.squared_errors
    rival_errors = theirs.squared_errors
    new = errors.mean() ** 0.5
    old = rival_errors.mean() ** 0.5
    if not new <= (1 + _RMSE_GAIN) * old and not errors.lead_over(rival_errors) <= _STANDARD_ERRORS:
        return f"its RMSE on {len(errors.values):,} recent ratings is {new:.3f}, and {live} has {old:.3f}"
    return None
