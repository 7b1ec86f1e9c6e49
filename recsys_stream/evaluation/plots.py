"""The report's plots, as SVG."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from recsys_stream.evaluation.groups import Group
from recsys_stream.evaluation.lists import MOST_POPULAR, TRENDING
from recsys_stream.evaluation.model_setup import MODEL
from recsys_stream.evaluation.plan import Evaluation
from recsys_stream.evaluation.ratings import GLOBAL_MEAN, CurvePoint
from recsys_stream.schema.arrays import Ints
from recsys_stream.schema.table import EventTable

_BLUE, _ORANGE, _GREY = "#1f66b3", "#d9730d", "#777777"
_COLOURS = {MODEL: _BLUE, TRENDING: _ORANGE, MOST_POPULAR: _GREY, GLOBAL_MEAN: _GREY}


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    svg: bytes


def plots_of(evaluation: Evaluation, events: EventTable) -> Iterator[Plot]:
    few = "The number of test cases is under each length. Points with few are noisy."
    if lists := evaluation.lists:
        yield Plot("Lists by history length", few, _by_length(lists.by_history_length, f"NDCG@{lists.k}"))
    if ratings := evaluation.ratings:
        yield Plot("Rating error by history length", few, _by_length(ratings.by_history_length, "RMSE"))
    if evaluation.learning_curve:
        caption = "While the held-out error is still falling, more ratings will help."
        yield Plot("Training against held-out error", caption, _curve(evaluation.learning_curve))
    for whose, codes in (("user", events.users), ("item", events.items)):
        counts = np.bincount(codes)
        caption = f"The median {whose} has {np.median(counts):,.0f}, and the busiest {counts.max():,}."
        yield Plot(f"Events per {whose}", caption, _activity(codes, whose))


def _by_length(groups: list[Group], measure: str) -> bytes:
    axes = _axes("events in the user's history", measure)
    labels = [f"{group.history}\n({group.count:,})" for group in groups]
    for name in filter(_COLOURS.__contains__, groups[0].figures):
        axes.plot(labels, [group.figures[name] for group in groups], "o-", label=name, color=_COLOURS[name])
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return _svg(axes)


def _curve(points: list[CurvePoint]) -> bytes:
    axes = _axes("ratings trained on", "RMSE")
    sizes = [point.ratings for point in points]
    axes.plot(sizes, [point.held_out_rmse for point in points], "o-", label="held-out", color=_BLUE)
    axes.plot(sizes, [point.training_rmse for point in points], "o--", label="training", color=_GREY)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", nbins=5)
    axes.legend(frameon=False)
    return _svg(axes)


def _activity(codes: Ints, whose: str) -> bytes:
    axes = _axes(f"{whose}s, busiest first", "events")
    counts = np.sort(np.bincount(codes))[::-1]
    ranks = np.unique(np.geomspace(1, len(counts), 400).round().astype(int))
    axes.loglog(ranks, counts[ranks - 1], color=_BLUE)
    axes.set_ylim(0.8, max(counts[0] * 1.5, 10))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(NullFormatter())
    return _svg(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(5.4, 3.3), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    return axes


def _svg(axes: Axes) -> bytes:
    figure = axes.figure
    image = io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
