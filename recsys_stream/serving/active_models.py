"""The models that a process serves: one for each variant, following the pointers in Redis."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from recsys_stream.errors import ServiceError, StorageError
from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.params.variants import Split, Variant
from recsys_stream.ranking.fold_in import FoldInSolver
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.scorers import scorer_for
from recsys_stream.state.history import Histories
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.telemetry import log

_RETRY_SECONDS = 10.0


@dataclass(frozen=True)
class Served:
    variant: str
    name: str | None
    """None until a model has been trained."""
    ranker: Ranker

    @property
    def source(self) -> str:
        """What a reply says of a list for a user with a history."""
        return "personal" if self.name else "popularity"


@dataclass(frozen=True)
class _Loaded:
    variants: tuple[Variant, ...] = ()
    pointers: dict[str, str] = field(default_factory=dict)
    models: dict[str, tuple[str | None, Model]] = field(default_factory=dict)
    problem: str | None = None
    at: float = 0.0
    placements: dict[str, LiveItemFactors] = field(default_factory=dict)
    """By variant. Placing a large catalogue takes seconds, so it is done with the loading, and kept."""


class ActiveModels:
    """A new model loads in a thread, and takes over between two batches. One that does not load never does."""

    def __init__(self, cache: StateCache, models: ModelStore) -> None:
        self._cache = cache
        self._models = models
        self._loader = ThreadPoolExecutor(1, "models")
        self._loading: Future[_Loaded] | None = None
        self._load_afresh()

    @property
    def following(self) -> dict[str, str]:
        return self._loaded.pointers

    @property
    def problem(self) -> str | None:
        return self._loaded.problem

    @property
    def settled(self) -> bool:
        """Whether the live models, as of the replica's last read, are loaded or known not to load."""
        config = self._cache.config
        return self._loaded.pointers == config.models and self._loaded.variants == config.variants

    def follow(self, *, wait: bool = False) -> None:
        """Call after each read of the replica."""
        if self._numbering != self._cache.config.numbering:
            self._load_afresh()
        cache = self._cache
        loaded = self._loaded
        retry = loaded.problem is not None and time.monotonic() - loaded.at > _RETRY_SECONDS
        if self._loading is None and (retry or not self.settled):
            self._loading = self._loader.submit(self._loading_after(loaded))
        if self._loading is not None and ((wait and not self.settled) or self._loading.done()):
            loading = self._loading
            self._loading = None
            self._adopt(loading.result())
        elif self._statistics is not cache.statistics:
            self._adopt(loaded)

    def date(self, read_at: float) -> float:
        """When a list counts as made. One from a model that is no longer the live one is due for a refresh at once."""
        return read_at if self.settled else 0.0

    def serving(self, user: str) -> Served:
        return self.served[self.split.variant_of(user)]

    def ranker_of(self, model: Model, statistics: Statistics) -> Ranker:
        return Ranker(model, statistics, self._cache.items, self._cache.catalogue.descriptions)

    def _load_afresh(self) -> None:
        """Load the live models now. Those of another item numbering must not serve for even one batch."""
        self._numbering = self._cache.config.numbering
        self._loading = None
        self._adopt(self._loading_after(_Loaded())())

    def _adopt(self, loaded: _Loaded) -> None:
        self._loaded = loaded
        self._statistics = self._cache.statistics
        self.split = Split.of(loaded.variants)
        self.params: Params = loaded.variants[0].params
        """The first variant's, which weigh events for the statistics that all variants share."""
        self.served = {variant: self._serve(variant, loaded) for variant in loaded.models}

    def _serve(self, variant: str, loaded: _Loaded) -> Served:
        name, model = loaded.models[variant]
        descriptions = self._cache.catalogue.descriptions
        if loaded.placements[variant].descriptions is not descriptions:  # The replica has read everything again.
            loaded.placements[variant] = LiveItemFactors(model, descriptions)
        return Served(variant, name, Ranker(model, self._statistics, self._cache.items, loaded.placements[variant]))

    def _loading_after(self, before: _Loaded) -> Callable[[], _Loaded]:
        """The work of loading the live models. It does not read the replica, so any thread may do it."""
        cache = self._cache
        descriptions = cache.catalogue.descriptions
        copy = deepcopy(descriptions)
        place = partial(LiveItemFactors.prepared, descriptions=descriptions, copy=copy, n_items=len(cache.items))
        return partial(self._load, before, cache.config.variants, cache.config.models, place)

    def _load(
        self,
        before: _Loaded,
        variants: tuple[Variant, ...],
        pointers: dict[str, str],
        place: Callable[[Model], LiveItemFactors],
    ) -> _Loaded:
        models = {}
        problem = None
        at_hand = {name: model for name, model in before.models.values() if name}
        for variant in variants:
            # A variant that is new borrows another's model until its own is trained.
            name = pointers.get(variant.name) or next(iter(pointers.values()), None)
            try:
                model = Model.untrained(variant.params) if name is None else at_hand.get(name) or self._warmed(name)
                models[variant.name] = name, model
            except (StorageError, ServiceError) as error:
                models[variant.name] = self._last_good(variant, before, str(name))
                problem = f"{error}; serving {models[variant.name][0] or 'popularity'} instead"
        if problem and problem != before.problem:
            log.error("keeping the last good model", problem=problem)
        placements = {}
        for variant_name, (_, model) in models.items():
            is_kept = variant_name in before.models and before.models[variant_name][1] is model
            placements[variant_name] = before.placements[variant_name] if is_kept else place(model)
        return _Loaded(variants, pointers, models, problem, time.monotonic(), placements)

    def _warmed(self, name: str) -> Model:
        """Folding in a user lays out the model's tables, and compiles the kernels if its rank is new to them."""
        model = self._models.load(name)
        nobody = Histories.empty(1).interactions(0)
        FoldInSolver(model, scorer_for(model).heads).fold_in(nobody)
        model.taste.fold_in(nobody, nobody.ratings)
        model.rating.fold_in(nobody)
        return model

    def _last_good(self, variant: Variant, before: _Loaded, broken: str) -> tuple[str | None, Model]:
        if variant.name in before.models:
            return before.models[variant.name]
        with suppress(ServiceError):
            for info in self._models.infos(variant.name):
                if info.name < broken and info.numbering == self._numbering:
                    with suppress(StorageError):
                        return info.name, self._models.load(info.name)
        return None, Model.untrained(variant.params)
