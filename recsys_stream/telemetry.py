"""Logging for every process, and the histogram in which workers count the delay from an event to its list."""

import logging
import sys
from collections.abc import Sequence
from itertools import accumulate

import structlog
from structlog.typing import EventDict, Processor

DELAY_BOUNDS = tuple(step * 10.0**power for power in range(-3, 3) for step in (1, 1.5, 2, 3, 5, 7))
"""The buckets' upper bounds in seconds, from 1 ms to 700 s. One more bucket holds what is above the last."""

_REPEAT_SECONDS = 60.0

log = structlog.get_logger("recsys")


def configure_logging(part: str) -> None:
    """Log to standard error: readable lines on a terminal, JSON lines anywhere else.

    Each line names `part`, such as "worker". Libraries' messages take the same form, and only their errors show.
    """

    def add_part(_logger: object, _level: str, line: EventDict) -> EventDict:
        return {**line, "part": part}

    add_fields: list[Processor] = [
        add_part,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure([*add_fields, formatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory())
    handler = logging.StreamHandler()
    # A new Kafka answers so while it creates its own topic of offsets, and the client asks again.
    handler.addFilter(lambda record: "GroupCoordinatorNotAvailableError" not in record.getMessage())
    handler.addFilter(_RateLimit())
    handler.setFormatter(
        formatter(processors=[formatter.remove_processors_meta, *_renderers()], foreign_pre_chain=add_fields)
    )
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("recsys").setLevel(logging.INFO)


def _renderers() -> list[Processor]:
    if sys.stderr.isatty():
        # Plain tracebacks: the fancier ones print local variables, which may hold secrets.
        return [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
    return [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]


class _RateLimit(logging.Filter):
    """Lets each of a library's messages through once a minute. Kafka's client reports every retry."""

    def __init__(self) -> None:
        super().__init__()
        self._logged: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name != "recsys" and record.created - self._logged.get(place, 0.0) < _REPEAT_SECONDS:
            return False
        self._logged[place] = record.created
        return True


def delay_quantile(counts: Sequence[int], share: float) -> float | None:
    """The upper bound of the bucket that holds a quantile, such as 0.99. None if the histogram is empty."""
    wanted = share * sum(counts)
    if not wanted:
        return None
    for bound, seen in zip(DELAY_BOUNDS, accumulate(counts), strict=False):
        if seen >= wanted:
            return bound
    return DELAY_BOUNDS[-1]
