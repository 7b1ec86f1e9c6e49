"""Synthetic ratings at any scale, for benchmarks and tests.

Items and tastes are points in one latent space. A user has a few tastes, chooses items that are popular and near one of
them, and rates by nearness. Activity and popularity follow power laws. The constants are judgements that give
plausible data; they are fitted to no real data set.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Bytes, Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.table import EventTable

START = 1_704_067_200 * SECOND
"""The first of January 2024. Synthetic events fall in that year."""

_YEAR = 365 * 86_400 * SECOND
_DIMENSIONS = 8
_TASTES = 32
_TASTE_DRAWS = np.array([0, 0, 0, 1, 1, 2], np.uint8)
"""A user's three tastes, each as often as it is drawn: for a half, a third and a sixth of their choices."""
_POPULARITY_EXPONENT = 1.1
_ACTIVITY_EXPONENT = 0.8
_ROWS_AT_ONCE = 1 << 18
"""Ratings are computed in blocks of this many, which bounds the memory for the gathered vectors."""


@dataclass(frozen=True)
class Population:
    """Synthetic users and items: who chooses what, and how they rate it."""

    activity: Doubles
    """(users,): each user's share of the events."""
    tastes: Bytes
    """(users, 3): each user's tastes, as rows of `choices`."""
    choices: Doubles
    """(tastes, items): how likely each item is to be chosen for a taste, up to a factor."""
    user_vectors: Floats
    """(users, dimensions)."""
    item_vectors: Floats
    """(items, dimensions). A rating grows with the dot product of the two vectors."""


def power_law_events(n_events: int, n_users: int, n_items: int, seed: int = 0) -> EventTable:
    """Exactly `n_events` ratings from 1 to 5, of distinct user-item pairs, in time order."""
    if n_events > n_users * n_items // 2:
        raise InputError(
            f"{n_events:,} events need more than {n_users:,} users and {n_items:,} items: use more of both"
        )
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(_TASTES, _DIMENSIONS)) / np.sqrt(_DIMENSIONS)
    item_vectors = rng.normal(size=(n_items, _DIMENSIONS))
    choices = power_law(n_items, _POPULARITY_EXPONENT, rng) * np.exp(1.5 * centres @ item_vectors.T)
    tastes = rng.integers(_TASTES, size=(n_users, 3), dtype=np.uint8)
    user_vectors = centres[tastes[:, _TASTE_DRAWS]].mean(axis=1)
    population = Population(
        activity=power_law(n_users, _ACTIVITY_EXPONENT, rng),
        tastes=tastes,
        choices=choices,
        user_vectors=user_vectors.astype(np.float32),
        item_vectors=item_vectors.astype(np.float32),
    )
    return sample_ratings(population, n_events, rng)


def power_law(n: int, exponent: float, rng: np.random.Generator) -> Doubles:
    """Zipf-Mandelbrot shares in random order. The offset flattens the head, as in real catalogues."""
    weights = (np.arange(1, n + 1) + n / 200) ** -exponent
    return rng.permutation(weights / weights.sum())


def sample_ratings(population: Population, n_events: int, rng: np.random.Generator) -> EventTable:
    """Draw ratings of `n_events` distinct user-item pairs, evenly spaced over one year, in time order."""
    n_users = len(population.user_vectors)
    n_items = len(population.item_vectors)
    pairs = _distinct_pairs(population, n_events, rng)
    users = (pairs // n_items).astype(np.int32)
    items = (pairs % n_items).astype(np.int32)
    ratings = _rate(population, users, items, rng)
    order = np.argsort(_times_in_year(users, n_users, rng))
    times = START + np.arange(n_events, dtype=np.int64) * _time_step(n_events)
    user_ids = [f"u{n}" for n in range(n_users)]
    item_ids = [f"i{n}" for n in range(n_items)]
    kinds = np.full(n_events, Kind.RATING, np.uint8)
    return EventTable(user_ids, item_ids, users[order], items[order], kinds, ratings[order], times)


def _time_step(n_events: int) -> int:
    """The time between events: whole seconds, where a year has enough of them."""
    step = _YEAR // max(n_events, 1)
    return step - step % SECOND or step


def _distinct_pairs(population: Population, n_events: int, rng: np.random.Generator) -> Longs:
    """Sorted keys `user * n_items + item`. Draws repeat pairs, so each round draws more than is missing."""
    pairs = np.zeros(0, np.int64)
    oversampling = 1.15
    while len(pairs) < n_events:
        missing = n_events - len(pairs)
        count = int(missing * oversampling) + 100
        before = len(pairs)
        pairs = np.sort(np.concatenate([pairs, *_draw_pairs(population, count, rng)]))
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        # The next round allows for this round's rate of repeats, with a margin.
        oversampling = min(1.3 * count / max(len(pairs) - before, 1), 50)
    return np.delete(pairs, rng.choice(len(pairs), len(pairs) - n_events, replace=False))


def _draw_pairs(population: Population, count: int, rng: np.random.Generator) -> list[Longs]:
    """Draw `count` keys, with repeats: a user by activity, one of their tastes, and an item by that taste."""
    n_items = len(population.item_vectors)
    users = np.repeat(np.arange(len(population.activity)), rng.multinomial(count, population.activity))
    tastes = population.tastes[users, _TASTE_DRAWS[rng.integers(len(_TASTE_DRAWS), size=count, dtype=np.uint8)]]
    keys = []
    for taste, weights in enumerate(population.choices):
        choosers = users[tastes == taste]
        items = np.repeat(np.arange(n_items), rng.multinomial(len(choosers), weights / weights.sum()))
        keys.append(choosers * n_items + rng.permutation(items))
    return keys


def _rate(population: Population, users: Ints, items: Ints, rng: np.random.Generator) -> Floats:
    """The biased matrix factorisation model, μ + α_u + β_i + p_u·q_i + noise, rounded to whole stars from 1 to 5."""
    user_biases = rng.normal(0, 0.35, len(population.user_vectors)).astype(np.float32)
    item_biases = rng.normal(0, 0.45, len(population.item_vectors)).astype(np.float32)
    scores = 0.6 * rng.standard_normal(len(users), np.float32) + user_biases[users] + item_biases[items]
    for first in range(0, len(users), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        user_vectors = population.user_vectors.take(users[rows], 0)
        item_vectors = population.item_vectors.take(items[rows], 0)
        scores[rows] += 0.8 * np.einsum("nd,nd->n", user_vectors, item_vectors)
    ratings: Floats = np.clip(np.rint(scores + 3.2), 1, 5)
    return ratings


def _times_in_year(users: Ints, n_users: int, rng: np.random.Generator) -> Doubles:
    """Each event's time, as a fraction of the year. Users keep arriving, and are most active at first."""
    arrivals = (rng.random(n_users) ** 2)[users]
    times: Doubles = arrivals + (1 - arrivals) * rng.random(len(users)) ** 2
    return times
