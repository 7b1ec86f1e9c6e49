"""Draws the plots of the HTML evaluation report with Matplotlib, as SVG."""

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

_BLUE = "#1f66b3"
_ORANGE = "#d9730d"
_GREY = "#777777"
# Only these contenders are plotted: with every named method, the lines could not be told apart.
_COLOURS = {MODEL: _BLUE, TRENDING: _ORANGE, MOST_POPULAR: _GREY, GLOBAL_MEAN: _GREY}


@dataclass(frozen=True)
class Plot:
    """One image, and the text that the report puts above and below it."""

    title: str
    caption: str
    svg: bytes


def plots_of(evaluation: Evaluation, events: EventTable) -> Iterator[Plot]:
    """Yield a plot for each part that the evaluation has, then the events per user and per item."""
    caption = "The number of test cases is under each length. Points with few are noisy."
    if evaluation.lists:
        svg = _by_length(evaluation.lists.by_history_length, f"NDCG@{evaluation.lists.k}")
        yield Plot("Lists by history length", caption, svg)
    if evaluation.ratings:
        svg = _by_length(evaluation.ratings.by_history_length, "RMSE")
        yield Plot("Rating error by history length", caption, svg)
    if evaluation.learning_curve:
        caption = "While the held-out error is still falling, more ratings will help."
        yield Plot("Training against held-out error", caption, _curve(evaluation.learning_curve))
    for noun, codes in (("user", events.users), ("item", events.items)):
        counts = np.bincount(codes)
        caption = f"The median {noun} has {np.median(counts):,.0f}, and the busiest {counts.max():,}."
        yield Plot(f"Events per {noun}", caption, _activity(codes, noun))


def _by_length(groups: list[Group], measure: str) -> bytes:
    """Plot each contender's measure against the length of the user's history."""
    axes = _axes("events in the user's history", measure)
    labels = [f"{group.history}\n({group.count:,})" for group in groups]
    for name in groups[0].figures:
        if name in _COLOURS:
            axes.plot(labels, [group.figures[name] for group in groups], "o-", label=name, color=_COLOURS[name])
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return _svg(axes)


def _curve(points: list[CurvePoint]) -> bytes:
    """Plot the learning curve: training and held-out error against the number of ratings trained on."""
    axes = _axes("ratings trained on", "RMSE")
    sizes = [point.ratings for point in points]
    axes.plot(sizes, [point.held_out_rmse for point in points], "o-", label="held-out", color=_BLUE)
    axes.plot(sizes, [point.training_rmse for point in points], "o--", label="training", color=_GREY)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", nbins=5)
    axes.legend(frameon=False)
    return _svg(axes)


def _activity(codes: Ints, noun: str) -> bytes:
    """Plot the number of events of each user or item against its rank, on log-log axes."""
    axes = _axes(f"{noun}s, busiest first", "events")
    counts = np.sort(np.bincount(codes))[::-1]
    # A few hundred points, evenly spaced on the log axis, keep the file small.
    ranks = np.unique(np.geomspace(1, len(counts), 400).round().astype(int))
    axes.loglog(ranks, counts[ranks - 1], color=_BLUE)
    axes.set_ylim(0.8, max(counts[0] * 1.5, 10))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(NullFormatter())
    return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5.4, 3.3), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    return axes


def _svg(axes: Axes) -> bytes:
    figure = axes.figure
    image = io.BytesIO()
    assert isinstance(figure, Figure)
    # No date is written into the image.
    figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
