"""Synthetic ratings at any scale, for benchmarks and tests.

Items and tastes are points in one latent space. A user has a few tastes, chooses items that are popular and near one of
them, and rates by nearness. Activity and popularity follow power laws.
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
_TASTE_SHARES = np.array([0, 0, 0, 1, 1, 2], np.uint8)
_ROWS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Population:
    """Who chooses what. A user's `tastes` are rows of `choices`, each of which is a distribution over the items."""

    activity: Doubles
    tastes: Bytes
    choices: Doubles
    user_vectors: Floats
    item_vectors: Floats


def power_law_events(n_events: int, n_users: int, n_items: int, seed: int = 0) -> EventTable:
    """Exactly `n_events` ratings from 1 to 5, of distinct user-item pairs, in time order."""
    if n_events > n_users * n_items // 2:
        raise InputError(
            f"{n_events:,} events need more than {n_users:,} users and {n_items:,} items: use more of both"
        )
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(_TASTES, _DIMENSIONS)) / np.sqrt(_DIMENSIONS)
    item_vectors = rng.normal(size=(n_items, _DIMENSIONS))
    choices = power_law(n_items, 1.1, rng) * np.exp(1.5 * centres @ item_vectors.T)
    tastes = rng.integers(_TASTES, size=(n_users, 3), dtype=np.uint8)
    user_vectors = centres[tastes[:, _TASTE_SHARES]].mean(axis=1)
    population = Population(
        power_law(n_users, 0.8, rng), tastes, choices, user_vectors.astype(np.float32), item_vectors.astype(np.float32)
    )
    return ratings_of(population, n_events, rng)


def power_law(n: int, exponent: float, rng: np.random.Generator) -> Doubles:
    """Zipf-Mandelbrot shares in random order. The offset flattens the head, as in real catalogues."""
    weights = (np.arange(1, n + 1) + n / 200) ** -exponent
    return rng.permutation(weights / weights.sum())


def ratings_of(population: Population, n_events: int, rng: np.random.Generator) -> EventTable:
    n_users = len(population.user_vectors)
    n_items = len(population.item_vectors)
    pairs = _distinct_pairs(population, n_events, rng)
    users = (pairs // n_items).astype(np.int32)
    items = (pairs % n_items).astype(np.int32)
    ratings = _ratings(population, users, items, rng)
    order = np.argsort(_moments(users, n_users, rng))
    times = START + np.arange(n_events, dtype=np.int64) * _step(n_events)
    user_ids = [f"u{n}" for n in range(n_users)]
    item_ids = [f"i{n}" for n in range(n_items)]
    kinds = np.full(n_events, Kind.RATING, np.uint8)
    return EventTable(user_ids, item_ids, users[order], items[order], kinds, ratings[order], times)


def _step(n_events: int) -> int:
    """The time between events: whole seconds, where a year has enough of them."""
    step = _YEAR // max(n_events, 1)
    return step - step % SECOND or step


def _distinct_pairs(population: Population, n_events: int, rng: np.random.Generator) -> Longs:
    """Sorted keys `user * n_items + item`. Draws repeat pairs, so each round draws more than is missing."""
    pairs = np.zeros(0, np.int64)
    surplus = 1.15
    while (missing := n_events - len(pairs)) > 0:
        count = int(missing * surplus) + 100
        before = len(pairs)
        pairs = np.sort(np.concatenate([pairs, *_draw(population, count, rng)]))
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        surplus = min(1.3 * count / max(len(pairs) - before, 1), 50)
    return np.delete(pairs, rng.choice(len(pairs), len(pairs) - n_events, replace=False))


def _draw(population: Population, count: int, rng: np.random.Generator) -> list[Longs]:
    n_items = len(population.item_vectors)
    users = np.repeat(np.arange(len(population.activity)), rng.multinomial(count, population.activity))
    tastes = population.tastes[users, _TASTE_SHARES[rng.integers(len(_TASTE_SHARES), size=count, dtype=np.uint8)]]
    keys = []
    for taste, weights in enumerate(population.choices):
        choosers = users[tastes == taste]
        items = np.repeat(np.arange(n_items), rng.multinomial(len(choosers), weights / weights.sum()))
        keys.append(choosers * n_items + rng.permutation(items))
    return keys


def _ratings(population: Population, users: Ints, items: Ints, rng: np.random.Generator) -> Floats:
    """μ + α_u + β_i + p_u·q_i + noise, in whole stars."""
    user_biases = rng.normal(0, 0.35, len(population.user_vectors)).astype(np.float32)
    item_biases = rng.normal(0, 0.45, len(population.item_vectors)).astype(np.float32)
    scores = 0.6 * rng.standard_normal(len(users), np.float32) + user_biases[users] + item_biases[items]
    for first in range(0, len(users), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        chosen = population.user_vectors.take(users[rows], 0), population.item_vectors.take(items[rows], 0)
        scores[rows] += 0.8 * np.einsum("nd,nd->n", *chosen)
    ratings: Floats = np.clip(np.rint(scores + 3.2), 1, 5)
    return ratings


def _moments(users: Ints, n_users: int, rng: np.random.Generator) -> Doubles:
    """Each event's place in the year. Users keep arriving, and are most active at first."""
    arrivals = (rng.random(n_users) ** 2)[users]
    moments: Doubles = arrivals + (1 - arrivals) * rng.random(len(users)) ** 2
    return moments
