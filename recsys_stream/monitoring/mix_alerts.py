"""The messages of the `event_mix_changed` alert, from what the drift monitor in `state.mix` has found.

Each says which statistic of the events jumped, and gives the `undo` command that takes those events back. No message
names a user or an item, because a wrong id may be either.
"""

import shlex
from datetime import UTC, datetime

from recsys_stream.state.mix.cusum import MixChange, episodes
from recsys_stream.state.mix.monitor import Monitor
from recsys_stream.state.mix.windows import MixSignal
from recsys_stream.storage.redis.incidents import Incident

_ALERT = "event_mix_changed"
_PHRASES: dict[MixSignal, str] = {
    "unknown_users": "the share of events that bring an unknown user went from {usual:.0%} to {value:.0%}",
    "unknown_items": "the share of events that bring an unknown item went from {usual:.0%} to {value:.0%}",
    "top_user": "the busiest user's share of events went from {usual:.0%} to {value:.0%}",
    "top_item": "the busiest item's share of events went from {usual:.0%} to {value:.0%}",
    "mean_rating": "the mean rating went from {usual:.2f} to {value:.2f}",
}


def mix_incidents(monitor: Monitor, now: float) -> list[Incident]:
    """One incident for each stretch of the stream, and each import, whose mix changed within the last day."""
    streamed = [_of_stream(changes) for changes in episodes(monitor.stream_changes(now))]
    return streamed + [_of_import(name, changes) for name, changes in monitor.import_changes(now).items()]


def _of_stream(changes: list[MixChange]) -> Incident:
    start = _iso(min(change.first for change in changes))
    end = _iso(max(change.last for change in changes) + 1)
    where = f"among those that arrived between {start} and {end}"
    return _incident(changes, subject=start, where=where, undo_options=f"--from {start} --to {end}")


def _of_import(name: str, changes: list[MixChange]) -> Incident:
    return _incident(changes, subject=name, where=f"in the import {name}", undo_options=f"--import {shlex.quote(name)}")


def _incident(changes: list[MixChange], *, subject: str, where: str, undo_options: str) -> Incident:
    figures = "; ".join(_PHRASES[change.signal].format(usual=change.usual, value=change.value) for change in changes)
    count = max(change.events for change in changes)
    message = (
        f"The mix of events jumped for about {count:,} events {where}: {figures}. "
        f"If they are wrong, fix their source and run `recsys-stream undo {undo_options}`."
    )
    return Incident(_ALERT, subject, "warning", message)


def _iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
