"""Renders an evaluation as one self-contained HTML file, for `evaluate --report`."""

from base64 import b64encode
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from recsys_stream.evaluation.plan import Evaluation
from recsys_stream.evaluation.plots import plots_of
from recsys_stream.evaluation.tables import tables_of
from recsys_stream.schema.table import EventTable


def report_of(name: str, summary: Sequence[str], evaluation: Evaluation, events: EventTable) -> str:
    """Return the report's HTML. `name` is the evaluated file's, and `summary` holds the lines that describe it."""
    environment = Environment(loader=PackageLoader("recsys_stream.evaluation", "."), autoescape=True)
    return environment.get_template("report.html").render(
        name=name,
        summary=summary,
        notes=evaluation.notes,
        tables=tables_of(evaluation),
        plots=[(plot, b64encode(plot.svg).decode()) for plot in plots_of(evaluation, events)],
    )
