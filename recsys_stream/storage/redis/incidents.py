"""Incidents: problems that one part has noticed, kept in Redis so that the status can show them as alerts."""

from typing import Literal

import msgspec

from recsys_stream.storage.redis.connection import Store


class Incident(msgspec.Struct, frozen=True):
    """One problem. Reporting the same alert and subject again replaces it."""

    alert: str
    """The name of the alert that it raises."""
    subject: str
    """What it is about, such as a topic or a snapshot."""
    severity: Literal["critical", "warning"]
    message: str
    until: float | None = None
    """When it ends by itself, on Redis's clock. With None, it lasts until it is cleared."""
    snapshot_after: float | None = None
    """Events from before this time may be only in Redis, so the schedule saves a snapshot at once."""


def report_incident(store: Store, incident: Incident) -> None:
    """Raise the incident's alert."""
    field = _field(incident.alert, incident.subject)
    store.redis.hset(store.keys.incidents, field, msgspec.json.encode(incident))


def clear_incident(store: Store, alert: str, subject: str) -> None:
    """End an incident, if there is one with this alert and subject."""
    store.redis.hdel(store.keys.incidents, _field(alert, subject))


def open_incidents(store: Store) -> list[Incident]:
    """The incidents that have not ended, in order of alert and subject."""
    now = store.clock()
    stored = store.redis.hgetall(store.keys.incidents)
    incidents = [msgspec.json.decode(stored[field], type=Incident) for field in sorted(stored)]
    return [incident for incident in incidents if incident.until is None or incident.until > now]


def _field(alert: str, subject: str) -> str:
    return f"{alert}:{subject}"
