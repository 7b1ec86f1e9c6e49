"""Train a model from a snapshot of the histories."""

import numpy as np

from recsys_stream.model.blend import Blend
from recsys_stream.model.follows import fit_follows
from recsys_stream.model.model import Model
from recsys_stream.model.rating import fit_rating_head
from recsys_stream.model.taste import fit_taste
from recsys_stream.model.weights import Weighting
from recsys_stream.online.items import ItemIndex
from recsys_stream.params import Params
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


def train(data: Interactions, items: ItemIndex, params: Params, progress: Progress = silent) -> Model:
    if not len(data):
        return Model.untrained(params)
    return _fit_heads(data, items, params, Weighting.of(data, params.ranking), progress)


def _fit_heads(data: Interactions, items: ItemIndex, params: Params, weighting: Weighting, progress: Progress) -> Model:
    weights, n_items = weighting.weigh(data), len(items)
    return Model(
        params,
        np.bincount(data.items, minlength=n_items) > 0,
        weighting,
        fit_taste(data, weights, n_items, params.taste, params.seed, progress),
        fit_rating_head(data, n_items, params.rating, params.seed, progress),
        fit_follows(data, weights, items.order),
        Blend.fixed(),
        data.n_users,
        len(data),
    )
