"""A small synthetic film catalogue with invented titles, for the demo."""

from dataclasses import replace
from itertools import product

import numpy as np

from recsys_stream.datasets.synthetic import Population, power_law, sample_ratings
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable

_USERS = 800
_RATINGS = 30_000

# Chosen by eye, so that the demo's lists clearly follow genres. They imitate no real data set.
_POPULARITY_EXPONENT = 0.4
_ACTIVITY_EXPONENT = 0.35
_GENRE_PULL = 40
"""A film of a favoured genre is this much likelier to be chosen, over and above its popularity."""

# Each genre's titles pair one of its beginnings with one of its endings.
_GENRES = {
    "Science Fiction": (
        "Signal from|Last Orbit of|Androids of|The Ark to|Eclipse over|Warp Gate to|The Clones of|Starfall on",
        "Titan|Vega Nine|the Outer Ring|Station Zero|Andromeda|the Ice Moon|Proxima|the Red Nebula",
    ),
    "Romance": (
        "A Kiss in|Love Letters from|One Summer in|The Wedding in|Sweethearts of|A Last Dance in|Roses for|Meet Me in",
        "Lisbon|Verona|the Vineyard|Montmartre|the Old Harbour|Seville|the Lake House|Amalfi",
    ),
    "Horror": (
        "The Haunting of|Screams at|The Thing under|The Curse of|Ghouls of|The Crypt at|Nightmare at|The Dead of",
        "Raven Hall|Black Marsh|the Old Asylum|Widow's Farm|Cellar Six|Gallows Wood|the Bone Chapel|Grim Hollow",
    ),
    "Comedy": (
        "Oops, I Sold|Grandma Hijacks|Three Fools and|Nobody Invited|Dad Ruins|How to Lose|Don't Tell|Pranking",
        "the Llama|the Office Party|the Mayor|the Bake Sale|the Neighbours|the Brass Band|the In-Laws|the Dentist",
    ),
    "Crime": (
        "The Heist at|Murder at|The Informer of|An Alibi for|The Detective of|Dirty Money at|Stakeout at|The Boss of",
        "Pier Twelve|the Grand Casino|Ninth Precinct|the Diamond Quarter|Canal Street|the Mint|Dockside|Union Bank",
    ),
    "Western": (
        "Showdown at|The Sheriff of|Outlaws of|Stagecoach to|Six Guns for|The Ranch at|Gold Rush at|Riders of",
        "Dry Gulch|Coyote Pass|Rattler Ridge|Fort Dust|Cactus Flats|Mule Creek|Buzzard Mesa|Tin Cup Canyon",
    ),
    "Animation": (
        "Pip the Penguin and|Captain Bunny and|Little Otter and|Momo Finds|Tiny Dragon and|Robo-Pup and|Ziggy Saves",
        "the Magic Kite|the Cloud Castle|the Lost Mitten|the Jelly Sea|the Moon Balloon|the Toy Train|Candy Island",
    ),
    "Documentary": (
        "The Secret Life of|A Year among|The Science of|Inside the World of|A History of|The Future of|In Search of",
        "Bees|Glaciers|Coral Reefs|Volcanoes|Whales|Rainforests|Deserts|Fungi",
    ),
}


def synthetic_catalogue(seed: int = 0) -> tuple[EventTable, list[Item]]:
    """Ratings by users who each favour one or two genres, and the films that they rate."""
    rng = np.random.default_rng(seed)
    films = [
        (genre, f"{beginning} {ending}")
        for genre, (beginnings, endings) in _GENRES.items()
        for beginning, ending in product(beginnings.split("|"), endings.split("|"))
    ]
    items = [Item(f"film-{n:03}", title, (genre,)) for n, (genre, title) in enumerate(films, 1)]
    membership = np.array([[genre == name for name in _GENRES] for genre, _ in films], np.float64)
    events = sample_ratings(_genre_population(membership, rng), _RATINGS, rng)
    return replace(events, item_ids=[item.item for item in items]), items


def _genre_population(membership: Doubles, rng: np.random.Generator) -> Population:
    """Users whose tastes are genres, which make a film far likelier to be chosen, and better rated.

    `membership` is (items, genres), with 1 where the film is of the genre.
    """
    n_items, n_genres = membership.shape
    genre_pairs = rng.integers(n_genres, size=(_USERS, 2), dtype=np.uint8)
    tastes = genre_pairs[:, [0, 0, 1]]  # The first genre takes two of a user's three tastes.
    choices = power_law(n_items, _POPULARITY_EXPONENT, rng) * (1 + _GENRE_PULL * membership.T)
    # Positive for the favoured genres and negative for the rest.
    user_vectors = np.eye(n_genres)[tastes].sum(axis=1) * 0.9 - 0.6
    return Population(
        activity=power_law(_USERS, _ACTIVITY_EXPONENT, rng),
        tastes=tastes,
        choices=choices,
        user_vectors=user_vectors.astype(np.float32),
        item_vectors=membership.astype(np.float32),
    )
