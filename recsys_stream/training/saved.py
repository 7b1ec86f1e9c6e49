"""A snapshot as training sees it, and training a model on one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.scale import Scale
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.scale import inferred_scale
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.storage.artifacts.models import ModelInfo, new_name
from recsys_stream.storage.redis.config import decode_config
from recsys_stream.training.cold_start import with_maps
from recsys_stream.training.engine import Block, Engine
from recsys_stream.training.train import train


class Saved(NamedTuple):
    """A snapshot, the engine that holds it as a trainer sees it, and what follows from all of its rows."""

    snapshot: Snapshot
    engine: Engine
    items: ItemIndex
    statistics: Statistics
    inferred_scale: Scale | None
    newest_event: int

    @classmethod
    def of(cls, snapshot: Snapshot, engine: Engine) -> "Saved":
        items = ItemIndex(snapshot.item_ids)
        params = decode_config(snapshot.config.encode()).variants[0].params
        statistics, scale, newest = engine.run(partial(_survey, items, params))
        # Format 1 stored times that lie ahead. The gate would find no event newer than a model until they had passed.
        return cls(snapshot, engine, items, statistics, scale, min(newest, round(snapshot.taken_at * SECOND)))

    @property
    def n_users(self) -> int:
        return len(self.snapshot.user_ids)

    @property
    def n_events(self) -> int:
        return int(self.statistics.counts.sum())

    def train(self, params: Params, until: int | None = None) -> Model:
        """The heads and the blend, from the rows up to a time, or from all."""
        return self.engine.run(partial(_train, self.items, params, until))

    def train_whole(self, params: Params) -> Model:
        """A model to serve: trained on all rows, and able to place new items and users."""
        return with_maps(self.train(params), self.engine.sample, self.items, self.snapshot.catalogue)

    def model_info(self, variant: str, created: float, metrics: dict[str, float]) -> ModelInfo:
        """The description of a model that was trained on this snapshot."""
        config = decode_config(self.snapshot.config.encode())
        return ModelInfo(
            name=new_name(created),
            variant=variant,
            created=created,
            users=self.n_users,
            items=len(self.items),
            interactions=self.n_events,
            offsets=self.snapshot.offsets,
            newest_event=self.newest_event,
            metrics=metrics,
            system=config.identity.system,
            numbering=config.numbering,
        )


def _survey(items: ItemIndex, params: Params, block: Block) -> tuple[Statistics, Scale | None, int]:
    data = block.data
    scale = inferred_scale(data, block.blocks)
    newest = block.blocks.sum(int(data.times.max(initial=0)), np.maximum)
    return Statistics.of(data, items, params, blocks=block.blocks), scale, newest


def _train(items: ItemIndex, params: Params, until: int | None, block: Block) -> Model:
    data = block.data if until is None else block.data.where(block.data.times <= until)
    return train(data, items, params, block.progress, blocks=block.blocks)
