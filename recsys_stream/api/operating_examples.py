"""Example replies of the routes in `operating.py`, for the OpenAPI document. The figures are made up."""

from datetime import date

from recsys_stream.monitoring.activity import Sample, Samples
from recsys_stream.monitoring.alerts import with_alerts
from recsys_stream.monitoring.estimates import CONFIDENCE, Interval
from recsys_stream.monitoring.experiments import Report, Result
from recsys_stream.monitoring.outcomes import Day, Outcomes, Row
from recsys_stream.monitoring.sources import SourceStatus
from recsys_stream.monitoring.status import DeadLetters, Delay, Letter, Lists, ModelStatus, Retrains, Status
from recsys_stream.schema.scale import Scale

_NOW = 1767225600.0

STATUS = with_alerts(
    Status(
        at=_NOW,
        namespace="recsys",
        log="Kafka",
        scale=Scale(0, 5),
        users=800,
        items=500,
        events=30_000,
        lag=0,
        delay=Delay(None, None),
        workers=[],
        lists=Lists(oldest_age=120.0, max_age=300.0, refreshing=0),
        models=[ModelStatus("20251231-235000-000", "default", True, _NOW - 600, 800, 500, 29_000, {"rmse": 0.81})],
        retrains=Retrains(3600.0, False, 1000, {"published": 1, "rejected": 0, "failed": 0}, recent=[]),
        dead_letters=DeadLetters(1, [Letter(_NOW - 60, "ratings", "the event has no item", '{"user":"u1"}')]),
        sources=[SourceStatus("web", "tracks", "events", lag=0, records=91_204, skipped=60_117, dead_letters=0)],
        incidents=[],
        impressions=0,
        skipped=0,
    )
)
ACTIVITY = Samples([Sample(_NOW, 120.5, 0, Delay(0.003, 0.01))])
EXPERIMENT = Report(
    CONFIDENCE,
    [
        Result("control", 400, 9000, Interval(0.1, 0.09, 0.11), None, "baseline", 0.5),
        Result("new", 400, 9000, Interval(0.13, 0.12, 0.14), Interval(0.03, 0.016, 0.044), "better", 0.5),
    ],
)
_RATES = Interval(0.05, 0.045, 0.055), Interval(0.1, 0.07, 0.13), Interval(2.5, 1.8, 3.5)
OUTCOMES = Outcomes(
    rows=[Row("home", "default", 9000, 450, 50, 1000.0, 400, *_RATES)],
    days=[Day("home", "default", 9000, 450, 50, 1000.0, date(2025, 12, 31))],
)
