"""Logs, and the buckets in which delays are counted."""

import logging
import sys
from collections.abc import Sequence
from itertools import accumulate

import structlog
from structlog.typing import Processor

DELAY_BOUNDS = tuple(step * 10.0**power for power in range(-3, 3) for step in (1, 1.5, 2, 3, 5, 7))
"""Upper bounds in seconds. One more bucket holds what is above the last."""

_REPEAT_SECONDS = 60.0

log = structlog.get_logger("recsys")


def configure_logging(part: str) -> None:
    """Log to standard error: readable lines on a terminal, JSON lines anywhere else."""
    processors = structlog.processors
    stamp: list[Processor] = [lambda _, __, line: {**line, "part": part}, processors.add_log_level]
    stamp.append(processors.TimeStamper("iso"))
    # Plain tracebacks: the fancier ones print local variables, which may hold secrets.
    console = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    render = [console] if sys.stderr.isatty() else [processors.format_exc_info, processors.JSONRenderer()]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure([*stamp, formatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory())
    handler = logging.StreamHandler()
    # A new Kafka answers so while it creates its own topic of offsets, and the client asks again.
    handler.addFilter(lambda record: "GroupCoordinatorNotAvailableError" not in record.getMessage())
    handler.addFilter(_Once())
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *render], foreign_pre_chain=stamp))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("recsys").setLevel(logging.INFO)


class _Once(logging.Filter):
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
    """The bound of the bucket that holds this quantile."""
    wanted = share * sum(counts)
    reached = (bound for bound, seen in zip(DELAY_BOUNDS, accumulate(counts), strict=False) if seen >= wanted)
    return next(reached, DELAY_BOUNDS[-1]) if wanted else None
