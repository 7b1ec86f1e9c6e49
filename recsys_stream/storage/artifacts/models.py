"""The models in the model store: one immutable folder for each."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_args, get_type_hints

import msgspec
import numpy as np

from recsys_stream.errors import StorageError
from recsys_stream.model.model import Model
from recsys_stream.schema.arrays import Records
from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.backend import MANIFEST
from recsys_stream.storage.artifacts.background_load import BackgroundLoad
from recsys_stream.storage.artifacts.folder import Contents, read_document, read_folder, write_document, write_folder
from recsys_stream.storage.artifacts.open_backend import backend_at

FORMAT = 2
_LIVE = "live.json"
_FIRST_LISTING_SECONDS = 5.0


class ModelInfo(msgspec.Struct, frozen=True):
    """Where a model came from."""

    name: str
    variant: str
    created: float
    users: int
    items: int
    interactions: int
    offsets: dict[str, int]
    newest_event: int = 0
    """The time of the newest event that it was trained on."""
    metrics: dict[str, float] = {}
    system: str = ""
    """The id of the system that trained it. Format 1 has none."""
    numbering: str = ""
    """The id of the item numbering that it was trained under."""


class LiveModels(msgspec.Struct, frozen=True):
    """A copy of the pointers in Redis. A restore needs it, as a snapshot is older than the models trained from it."""

    models: dict[str, str] = {}
    """The live model's name, by variant."""
    system: str = ""
    snapshot: int | None = None
    """The number of the last snapshot when the pointers were copied. Format 1 has neither this nor the system."""

    def follows(self, snapshot: int, system: str) -> bool:
        """Whether the pointers were copied after this snapshot of this system, which is empty in format 1."""
        if self.snapshot is None:
            return bool(self.models) and not system
        return self.snapshot == snapshot and system in ("", self.system)


def new_name(created: float) -> str:
    """Names sort by age."""
    return datetime.fromtimestamp(created, UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]


class ModelStore:
    def __init__(self, root: Location) -> None:
        self.root = root
        self._backend = backend_at(root)

    def save(self, model: Model, info: ModelInfo) -> None:
        arrays: dict[str, Records] = {}
        manifest = {"info": info, "model": _split(model, "model", arrays)}
        write_folder(self.root, info.name, FORMAT, Contents(manifest, arrays, {}))

    def load(self, name: str) -> Model:
        contents = read_folder(self.root, name, FORMAT)
        try:
            model: Model = _join(Model, contents.manifest["model"], "model", contents.arrays)
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(f"{self.root / name} is damaged: its manifest does not fit ({error})") from None
        return model

    def info(self, name: str) -> ModelInfo:
        return msgspec.convert(read_document(self.root, f"{name}/{MANIFEST}", FORMAT)["info"], ModelInfo)

    def infos(self, variant: str | None = None) -> list[ModelInfo]:
        """Newest first, leaving out folders with no readable manifest."""
        infos = []
        for name in self._backend.folders():
            with suppress(StorageError):
                infos.append(self.info(name))
        return [info for info in infos if variant in (None, info.variant)]

    def note_live(self, live: LiveModels) -> None:
        write_document(self.root, _LIVE, FORMAT, msgspec.structs.asdict(live))

    def noted_live(self) -> LiveModels:
        if _LIVE not in self._backend.files():
            return LiveModels()
        return msgspec.convert(read_document(self.root, _LIVE, FORMAT), LiveModels)

    def keep_only(self, names: set[str]) -> None:
        """Delete every other model, unfinished ones too."""
        self._backend.keep_only(names)


def recent_infos(root: Location) -> list[ModelInfo]:
    """For a status that is polled: a bucket's may be a few seconds old, and are still there while it is away."""
    return _listing(root).latest(_FIRST_LISTING_SECONDS)


@functools.cache
def _listing(root: Location) -> BackgroundLoad[list[ModelInfo]]:
    return BackgroundLoad(root, ModelStore(root).infos, [])


def arrays_of(model: Model) -> dict[str, Records]:
    arrays: dict[str, Records] = {}
    _split(model, "model", arrays)
    return arrays


def _split(value: Any, path: str, arrays: dict[str, Records]) -> Any:
    """A tree of dataclasses as plain data, with its arrays moved to `arrays` under their paths."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return f"{path}.npy"
    if dataclasses.is_dataclass(value):
        return {f.name: _split(getattr(value, f.name), f"{path}.{f.name}", arrays) for f in dataclasses.fields(value)}
    return msgspec.to_builtins(value, enc_hook=np.generic.item)


def _join(hint: Any, data: Any, path: str, arrays: Mapping[str, Records]) -> Any:
    if path in arrays or data is None:
        return arrays.get(path)
    for kind in _dataclasses_among([hint, *get_args(hint)]):
        hints = get_type_hints(kind)
        return kind(**{name: _join(hints[name], part, f"{path}.{name}", arrays) for name, part in data.items()})
    return msgspec.convert(data, hint)


def _dataclasses_among(hints: Iterable[Any]) -> list[Any]:
    return [hint for hint in hints if dataclasses.is_dataclass(hint)]
