"""The full ALS job: snapshot, train, check, publish."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from recsys_stream.errors import ModelError, StorageError, WrongSystemError
from recsys_stream.jobs.gate import Live, defect, judge
from recsys_stream.jobs.identity import require_own_store
from recsys_stream.jobs.imports.bulk_load import UnfinishedImportError, finish_import, require_no_unfinished_import
from recsys_stream.jobs.live_models import publish, retire_others
from recsys_stream.jobs.recovery.save import saving
from recsys_stream.params.variants import Variant
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.settings import System
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.config import read_config, update_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.errors import RedisError
from recsys_stream.storage.redis.retrains import Outcome, count_metadata, record_outcome
from recsys_stream.training.engine import Block
from recsys_stream.training.saved import Saved
from recsys_stream.training.spark import Spark


@dataclass(frozen=True)
class Retrain:
    """One run. The caller holds the retrain lock, and `still_locked` raises if it has been lost."""

    system: System
    store: Store
    still_locked: Callable[[], None]
    progress: Progress = silent
    force: bool = False
    """Publish a model even if it does worse than the live one."""
    spark: Spark | None = None

    def run(self) -> list[Outcome]:
        """Train a model for each variant, and publish those that pass the gate."""
        store = self.store
        began = time.monotonic()
        outcomes = []
        events = store.counts().get("events", 0)
        sizes = count_metadata(store)
        try:
            require_own_store(self.system, store)
            require_no_unfinished_import(store)
            with saving(self.system, store, self.progress, self.spark) as saved:
                variants = read_config(store).variants
                if not saved.n_events:
                    finish_import(store)
                    raise ModelError("there are no events to train on yet")
                update_config(store, lambda config: {"scale": config.scale or saved.inferred_scale})
                for variant in variants:
                    name, objection = self._train_and_publish(saved, variant)
                    facts = store.clock(), time.monotonic() - began, events, variant.name, name, objection, sizes
                    outcomes.append(Outcome("published" if name else "rejected", *facts))
                    record_outcome(store, outcomes[-1])
            finish_import(store, refresh=not any(outcome.model for outcome in outcomes))
            retire_others(store, self._models, variants)
        except (WrongSystemError, UnfinishedImportError):
            raise
        except Exception as error:
            with suppress(RedisError):
                record_outcome(
                    store, Outcome("failed", store.clock(), time.monotonic() - began, events, reason=str(error))
                )
            raise
        return outcomes

    @property
    def _models(self) -> ModelStore:
        return ModelStore(self.system.models_dir)

    def _train_and_publish(self, saved: Saved, variant: Variant) -> tuple[str | None, str | None]:
        """The new model's name, or else the objection to it."""
        live = None if self.force else self._live(saved, variant)
        n_items = len(saved.items)
        verdict = judge(saved.engine.sample, saved.items, variant.params, live, saved.train)
        if verdict.objection:
            return None, verdict.objection
        model = saved.train_whole(variant.params)
        if objection := defect(model, n_items):
            return None, objection
        info = saved.model_info(variant.name, self.store.clock(), verdict.metrics)
        self.still_locked()
        self._models.save(model, info)
        self.still_locked()
        publish(self.store, self._models, variant.name, info.name)
        return info.name, None

    def _live(self, saved: Saved, variant: Variant) -> Live | None:
        """A live model that does not load is no rival."""
        with suppress(KeyError, StorageError):
            name = read_config(self.store).models[variant.name]
            model = self._models.load(name)
            info = self._models.info(name)
            older = saved.engine.run(partial(_rows_until, info.newest_event))
            return Live(model, info, older, saved.n_events - older)
        return None


def _rows_until(moment: int, block: Block) -> int:
    return block.blocks.sum(int((block.data.times <= moment).sum()))
