"""A model small enough to check by hand: mean 3, no biases, λ = 1, ranking by predicted rating."""

from dataclasses import replace

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.rating import RatingHead
from recsys_stream.params import Params

FACTORS = {"E": (1, 1), "D": (0, 2), "C": (2, 0), "B": (0, 1), "A": (1, 0)}
ITEMS = list(FACTORS)


def small_model():
    head = RatingHead.plain(list(FACTORS.values()), regularisation=1, mean=3)
    return replace(Model.untrained(Params(rank_by="rating")), known=np.ones(len(ITEMS), bool), rating=head)
