"""Learning where features put an item or a user.

Both maps are fitted to the finished heads, and change neither them nor the blend. So a catalogue cannot alter the
score of an item that the model knows, and it may come before or after the events.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys_stream.model.content.feature_map import FeatureMap
from recsys_stream.model.model import Model
from recsys_stream.schema.arrays import Floats, Records
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.item import Item
from recsys_stream.state.descriptions import Descriptions
from recsys_stream.state.features import of_attributes
from recsys_stream.state.items import ItemIndex

_MOST_ROWS = 30_000
# A user with this many rows counts half.
_HALF_TRUST = 3


def has_outgrown(learned_from: int, size: int) -> bool:
    """Whether a map that was learned from this many descriptions or profiles should be learned again."""
    return size > 1.25 * learned_from


def with_maps(model: Model, data: Interactions, items: ItemIndex, catalogue: Sequence[Item]) -> Model:
    descriptions = Descriptions()
    entries = [entry for entry in catalogue if model.known[items.numbers[entry.item]]]
    descriptions.apply([items.numbers[entry.item] for entry in entries], entries)
    return with_user_map(with_item_map(model, descriptions), data)


def with_item_map(model: Model, descriptions: Descriptions) -> Model:
    """The map gives an item's taste factors, its rating factors and its bias."""
    items = descriptions.changed_since(0)
    items = items[items < len(model.follows.counts)]
    items = items[model.known[items]]
    if not len(items):
        return replace(model, item_map=None)
    items = items[np.argsort(-model.follows.counts[items], kind="stable")[:_MOST_ROWS]]
    taste = model.taste.item_factors[items]
    head = model.rating
    rating = np.column_stack([head.item_factors[items], head.item_biases[items]])
    trust = np.ones(len(items)), np.sqrt(head.counts[items])
    return replace(model, item_map=FeatureMap.fit(descriptions.features(items), *_side_by_side(taste, rating, *trust)))


def with_user_map(model: Model, data: Interactions) -> Model:
    """The map gives the direction of a user's taste, their rating factors and their bias."""
    users = np.array(sorted(data.attributes), np.int64)
    users = users[data.starts[users + 1] > data.starts[users]]
    if not (len(users) and model.n_items):
        return replace(model, user_map=None)
    data = data.of(users[:: 1 + len(users) // _MOST_ROWS])
    taste = model.taste.fold_in(data, model.weighting.weigh(data))
    lengths = np.linalg.norm(taste, axis=1, keepdims=True)
    counts = np.diff(data.starts) * (lengths[:, 0] > 0), np.bincount(data.users(), data.has(Kind.RATING))
    heads = np.divide(taste, lengths, out=taste, where=lengths > 0), model.rating.fold_in(data)
    targets = _side_by_side(*heads, *(count / (count + _HALF_TRUST) for count in counts))
    return replace(model, user_map=FeatureMap.fit([of_attributes(data.attributes.values())], *targets))


def _side_by_side(taste: Floats, rating: Floats, taste_trust: Records, rating_trust: Records) -> tuple[Floats, Floats]:
    trust = np.column_stack([taste_trust, rating_trust]).astype(np.float32)
    return np.hstack([taste, rating]), np.repeat(trust, [taste.shape[1], rating.shape[1]], axis=1)
