"""The scorers: the ways to order a list, among which the parameter `rank_by` chooses.

`protocol.py` says what a scorer is. Each value of `rank_by` is the name of a module here, with `_` for `-`, and that
module's `SCORER` is its class. So the list of values in `recsys_stream.params` is the only registry. It cannot hold
the classes themselves, because parameters are read and checked without importing any model code.
"""

from importlib import import_module

from recsys_stream.model.model import Model
from recsys_stream.ranking.scorers.protocol import Scorer


def scorer_named(name: str) -> type[Scorer]:
    """The scorer that a value of `rank_by` names."""
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    scorer: type[Scorer] = module.SCORER
    return scorer


def scorer_for(model: Model) -> type[Scorer]:
    """The scorer that serves this model. An untrained model gets the blend, whose weights are then popularity's."""
    if not model.n_items:
        return scorer_named("blend")
    return scorer_named(model.params.rank_by)
