"""The latent space, in which items and users are near one another or far apart."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.ranking.nearest import Metric, nearest
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.arrays import Floats, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.descriptions import with_room
from recsys_stream.state.items import ItemIndex


class Neighbour(NamedTuple):
    user: str
    score: float


class ItemSpace:
    """The one source of item vectors: the factors of the head that ranks, with new items placed beside them."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        model = ranker.model
        self._state = (-1, -1)
        self._by_rating = _ranks_by_rating(model)
        self._vectors: Floats = np.array(model.taste.item_factors)
        self._lock = threading.Lock()

    def vectors(self) -> Floats:
        """A row for every item. It is zeros for an item that has no place yet.

        Threads may call it together while the ranker's statistics and items stand still.
        """
        placement = self._ranker.placement()
        n_items = len(self._ranker.items)
        if self._by_rating:
            return with_room(placement.rating.item_factors, n_items)[:n_items]
        with self._lock:
            self._vectors = with_room(self._vectors, n_items)
            if self._state != placement.state:
                self._state = placement.state
                self._vectors[placement.items] = placement.factors.placed[1 : len(placement.items) + 1]
            return self._vectors[:n_items]


def user_vectors(model: Model, data: Interactions) -> Floats:
    """Each user's fold-in by the head that ranks."""
    if _ranks_by_rating(model):
        return np.ascontiguousarray(model.rating.fold_in(data)[:, :-1])
    return model.taste.fold_in(data, model.weighting.weigh(data))


class UserSpace:
    """Users' vectors under one model, kept so that a question need not fold everybody in."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._users = ItemIndex()
        self._vectors: Floats | None = None
        self._placed: Mask = np.zeros(0, np.bool_)

    def make_room(self, users: Sequence[str]) -> None:
        """Numbering many new users at once is cheaper than a page at a time."""
        self._users.extend(self._users.missing(users))

    def put(self, users: Sequence[str], vectors: Floats) -> None:
        """Add or move these users. A vector of zeros, which an empty history gives, takes a user out."""
        self.make_room(users)
        held = vectors[:0] if self._vectors is None else self._vectors
        if len(held) < len(self._users):
            room = len(self._users) - len(held) + len(held) // 8
            held = np.pad(held, ((0, room), (0, 0)))
            self._placed = np.pad(self._placed, (0, room))
        rows = self._users.number(users)
        self._vectors = held
        held[rows] = vectors
        self._placed[rows] = vectors.any(axis=1)

    def near(self, user: str, k: int, metric: Metric) -> list[Neighbour]:
        """The other users who are nearest, with their cosines or squared distances."""
        row = self._users.numbers.get(user)
        count = len(self._users)
        if self._vectors is None or row is None or not self._placed[row]:
            return []
        others = self._placed[:count].copy()
        others[row] = False
        rows, values = nearest(self._vectors[:count], self._vectors[row], k, metric, self._users.order, others)
        return [Neighbour(self._users.ids[n], value) for n, value in zip(rows.tolist(), values.tolist(), strict=True)]


def _ranks_by_rating(model: Model) -> bool:
    return model.params.rank_by == "rating"
