"""The full ALS job: snapshot, train, check, publish."""

import time
from collections.abc import Callable
from contextlib import suppress

import redis

from recsys_stream.artifacts.models import ModelInfo, ModelStore, new_name
from recsys_stream.errors import ModelError
from recsys_stream.online.training import train
from recsys_stream.params.variants import Variant
from recsys_stream.refresh.bulk import finish_import
from recsys_stream.refresh.gate import defect
from recsys_stream.refresh.state import Saved, save
from recsys_stream.schema.event import Kind
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import shortest
from recsys_stream.settings import System
from recsys_stream.store.config import Config, read_config, update_config
from recsys_stream.store.connection import Store
from recsys_stream.store.retrains import Outcome, record


def retrain(
    system: System, store: Store, still_locked: Callable[[], None], progress: Progress = silent
) -> list[Outcome]:
    """Train and publish a model for each variant. The caller holds the retrain lock."""
    began, events = time.monotonic(), store.counts().get("events", 0)
    models, outcomes = ModelStore(system.models_dir), []
    try:
        saved = save(system, store, progress)
        if not len(saved.data):
            raise ModelError("there are no events to train on yet")
        _settle_scale(store, saved)
        variants = read_config(store).variants
        for variant in variants:
            name, reason = _train_variant(store, models, saved, variant, progress)
            if name:
                still_locked()
                publish(store, variant.name, name)
            facts = store.clock(), time.monotonic() - began, events, variant.name, name, reason
            outcomes.append(Outcome("published" if name else "rejected", *facts))
            record(store, outcomes[-1])
        finish_import(store, refresh=not any(outcome.model for outcome in outcomes))
        models.prune(_finish(store, variants).models)
    except Exception as error:
        with suppress(redis.RedisError):
            record(store, Outcome("failed", store.clock(), time.monotonic() - began, events, reason=str(error)))
        raise
    return outcomes


def publish(store: Store, variant: str, name: str) -> None:
    """Move a variant's pointer. Workers swap between two batches, and then refresh every list."""
    update_config(store, lambda config: {"models": config.models | {variant: name}}, refresh=True)


def _train_variant(
    store: Store, models: ModelStore, saved: Saved, variant: Variant, progress: Progress
) -> tuple[str | None, str | None]:
    """The saved model's name, or the reason why there is none."""
    model = train(saved.data, saved.items, variant.params, progress)
    if reason := defect(model, len(saved.items)):
        return None, reason
    created, data = store.clock(), saved.data
    info = ModelInfo(
        new_name(created), variant.name, created, data.n_users, len(saved.items), len(data), saved.snapshot.offsets
    )
    models.save(model, info)
    return info.name, None


def _finish(store: Store, trained: tuple[Variant, ...]) -> Config:
    """Note what was trained, and let go of the models of variants that no longer exist."""

    def changes(config: Config) -> dict[str, object]:
        live = {v.name: config.models[v.name] for v in config.variants if v.name in config.models}
        return {"trained_variants": trained, "models": live or config.models}

    return update_config(store, changes)


def _settle_scale(store: Store, saved: Saved) -> None:
    ratings = saved.data.ratings[saved.data.has(Kind.RATING)]
    if len(ratings):
        inferred = Scale.infer(shortest(ratings.min()), shortest(ratings.max()))
        update_config(store, lambda config: {"scale": config.scale or inferred})
