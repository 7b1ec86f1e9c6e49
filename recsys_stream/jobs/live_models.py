"""Which models are live: publishing, rolling back, and letting old ones go."""

from recsys_stream.errors import ModelError
from recsys_stream.params.variants import Variant
from recsys_stream.storage.artifacts.models import LiveModels, ModelStore
from recsys_stream.storage.redis.config import Config, read_config, update_config
from recsys_stream.storage.redis.connection import Store

KEPT_PER_VARIANT = 3
KEPT_SECONDS = 7 * 86400
"""A model that is not live goes after this long, and with it what it learned from users who were since erased."""


def publish(store: Store, models: ModelStore, variant: str, name: str) -> None:
    """Move a variant's pointer. Workers swap between two batches, and then refresh every list."""
    config = read_config(store)
    models.note_live(LiveModels(config.models | {variant: name}, config.identity.system, config.snapshot))
    update_config(store, lambda config: {"models": config.models | {variant: name}}, refresh=True)


def roll_back(store: Store, models: ModelStore, variant: str | None, to: str | None) -> str:
    """Make an earlier model live: the one named, or the one before the live one. The caller holds the retrain lock."""
    config = read_config(store)
    kept = [info for info in models.infos(variant) if info.numbering == config.numbering]
    if to is None:
        if variant is None and len(config.variants) > 1:
            raise ModelError(f"say which variant to roll back: {', '.join(v.name for v in config.variants)}")
        variant = variant or config.variants[0].name
        chosen = [info for info in kept if info.variant == variant and info.name < config.models.get(variant, "")]
    else:
        chosen = [info for info in kept if info.name == to]
    if not chosen:
        raise ModelError(f"there is no {f'model {to}' if to else 'earlier model'}: see `recsys-stream models list`")
    models.load(chosen[0].name)
    publish(store, models, chosen[0].variant, chosen[0].name)
    return chosen[0].name


def retire_others(store: Store, models: ModelStore, trained: tuple[Variant, ...]) -> None:
    """After a retrain: note what was trained, and delete the models that are no longer worth keeping."""

    def changes(config: Config) -> dict[str, object]:
        live = {v.name: config.models[v.name] for v in config.variants if v.name in config.models}
        return {"trained_variants": trained, "models": live or config.models}

    prune_models(models, update_config(store, changes), store.clock())


def prune_models(models: ModelStore, config: Config, now: float) -> None:
    """Keep the live models, the newest few of each variant that has one, and those of any other system."""
    infos = models.infos()
    kept = set(config.models.values())
    kept |= {info.name for info in infos if info.system not in ("", config.identity.system)}
    for variant in config.models:
        usable = [info for info in infos if info.variant == variant and info.numbering == config.numbering]
        kept |= {info.name for info in usable[:KEPT_PER_VARIANT] if now - info.created < KEPT_SECONDS}
    models.keep_only(kept)
