"""The state of a running system, as the console, the `status` command and Prometheus all see it."""

from collections.abc import Sequence
from typing import get_args, get_type_hints

import msgspec

from recsys_stream.monitoring.health import WorkerStatus, read_workers
from recsys_stream.monitoring.lag import read_lag
from recsys_stream.monitoring.mix_alerts import mix_incidents
from recsys_stream.monitoring.sources import SourceStatus, source_statuses
from recsys_stream.schema.scale import Scale
from recsys_stream.settings import System
from recsys_stream.state.refresh_policy import overdue
from recsys_stream.storage.artifacts.models import recent_infos
from recsys_stream.storage.redis.catalogue import count_items
from recsys_stream.storage.redis.config import Config, read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.dead_letters import newest_dead_letters
from recsys_stream.storage.redis.due_lists import count_due_lists, read_plan
from recsys_stream.storage.redis.incidents import Incident, open_incidents
from recsys_stream.storage.redis.journal import last_change_time
from recsys_stream.storage.redis.lock import is_retrain_locked
from recsys_stream.storage.redis.mix import read_monitor
from recsys_stream.storage.redis.retrains import Outcome, recent_outcomes
from recsys_stream.storage.redis.user_registry import count_stale_lists, count_users, oldest_list_time
from recsys_stream.telemetry import delay_quantile

_LETTERS_SHOWN = 10


class Delay(msgspec.Struct, frozen=True):
    """Seconds from the log to the list, rounded up to a bucket's bound. None without events."""

    median: float | None
    p99: float | None

    @classmethod
    def of(cls, histograms: Sequence[Sequence[int]]) -> "Delay":
        """The quantiles of these histograms together. Their buckets are `telemetry.DELAY_BOUNDS`."""
        counts = [sum(bucket) for bucket in zip(*histograms, strict=True)]
        return cls(median=delay_quantile(counts, 0.5), p99=delay_quantile(counts, 0.99))


class ModelStatus(msgspec.Struct, frozen=True):
    """A model in the model store, with the size of its training data and the quality gate's figures."""

    name: str
    variant: str
    live: bool
    created: float
    users: int
    items: int
    interactions: int
    metrics: dict[str, float]


class Retrains(msgspec.Struct, frozen=True):
    """The retrain job: its period, whether it is running, and its outcomes in total and of late."""

    every: float | None
    running: bool
    waiting_events: int
    """Applied since the last retrain that published a model. They are in their users' lists already."""
    totals: dict[str, int]
    recent: list[Outcome]


class Lists(msgspec.Struct, frozen=True):
    """How fresh the stored lists are."""

    oldest_age: float
    """A list that was made after the last change is current, and counts as new."""
    max_age: float | None
    """The `--max-list-age`, if one is set."""
    refreshing: int
    """Lists that still await a new model or new settings."""
    overdue: int = 0
    """Lists whose round or pass is late. One that is late for both counts twice."""


class Letter(msgspec.Struct, frozen=True):
    """A record that could not be applied: why, and how it begins."""

    at: float
    topic: str
    reason: str
    preview: str


class DeadLetters(msgspec.Struct, frozen=True):
    """How many records could not be applied, and the newest of them."""

    total: int
    newest: list[Letter]


class Status(msgspec.Struct, frozen=True):
    """Times are epoch seconds on Redis's clock, and lengths of time are seconds."""

    at: float
    namespace: str
    log: str
    scale: Scale | None
    users: int
    items: int
    events: int
    lag: int | None
    """Records in the log that await a worker. None when neither the workers nor Kafka can tell."""
    delay: Delay
    workers: list[WorkerStatus]
    lists: Lists
    models: list[ModelStatus]
    retrains: Retrains
    dead_letters: DeadLetters
    sources: list[SourceStatus]
    incidents: list[Incident]
    """Problems that a part has reported. Each raises an alert."""
    impressions: int
    skipped: int
    """Records of the events' topic that were left out for a negative quantity."""


def read_status(system: System, store: Store) -> Status:
    """Read the whole status from Redis and the model store. It takes several round trips, and is not atomic."""
    store.forget_shards()
    config = read_config(store)
    counts = store.counts()
    workers = read_workers(store)
    now = store.clock()
    lag = read_lag(system, store, workers)
    letters = [
        Letter(at=letter.timestamp, topic=letter.topic, reason=letter.reason, preview=letter.preview)
        for _, letter in newest_dead_letters(store, _LETTERS_SHOWN)
    ]
    return Status(
        at=now,
        namespace=system.namespace,
        log="Kafka" if system.kafka else "Redis Stream",
        scale=config.scale,
        users=count_users(store),
        items=count_items(store),
        events=counts.get("events", 0),
        impressions=counts.get("impressions", 0),
        skipped=counts.get("skipped", 0),
        lag=lag.total,
        delay=Delay.of([worker.delay_counts for worker in workers if worker.alive]),
        workers=workers,
        lists=_lists(store, config, now),
        models=_models(system, config),
        retrains=_retrains(store, config, counts),
        dead_letters=DeadLetters(total=counts.get("dead_letters", 0), newest=letters),
        sources=source_statuses(config.sources, lag.by_source, counts),
        incidents=[*open_incidents(store), *_unfinished_import(config), *mix_incidents(read_monitor(store), now)],
    )


def _unfinished_import(config: Config) -> list[Incident]:
    info = config.unfinished_import
    return [Incident("import_unfinished", info.file, "warning", info.trouble)] if info else []


def _lists(store: Store, config: Config, now: float) -> Lists:
    plan = read_plan(store)
    changed_at = max(last_change_time(store), plan.marked_at)
    oldest = oldest_list_time(store, before=changed_at)
    late = overdue(plan, now, changed_at)
    return Lists(
        oldest_age=0.0 if oldest is None else now - oldest,
        max_age=config.max_list_age,
        refreshing=count_stale_lists(store, before=config.stale_before),
        overdue=count_due_lists(store, before=late.due_before) + count_stale_lists(store, before=late.made_before),
    )


def _models(system: System, config: Config) -> list[ModelStatus]:
    live = set(config.models.values())
    return [
        ModelStatus(
            name=info.name,
            variant=info.variant,
            live=info.name in live,
            created=info.created,
            users=info.users,
            items=info.items,
            interactions=info.interactions,
            metrics=info.metrics,
        )
        for info in recent_infos(system.models_dir)
    ]


def _retrains(store: Store, config: Config, counts: dict[str, int]) -> Retrains:
    recent = recent_outcomes(store)
    trained_on = next((outcome.events for outcome in recent if outcome.result == "published"), 0)
    results = get_args(get_type_hints(Outcome)["result"])
    return Retrains(
        every=config.retrain_every,
        running=is_retrain_locked(store),
        waiting_events=max(counts.get("events", 0) - trained_on, 0),
        totals={result: counts.get(f"retrains_{result}", 0) for result in results},
        recent=recent,
    )
