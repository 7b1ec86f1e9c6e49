import numpy as np
import pytest

from recsys_stream.errors import InputError
from recsys_stream.ranking.nearest import nearest

VECTORS = np.float32([[10, 0], [1, 1], [0, 0], [-1, 0], [2, 0]])
QUERY = np.float32([1, 0])
ORDER = np.int32(range(5))


def test_cosine_ignores_length_and_leaves_out_zero_vectors():
    rows, cosines = nearest(VECTORS, QUERY, 10, "cosine", ORDER)
    assert rows.tolist() == [0, 4, 1, 3]
    assert cosines == pytest.approx([1, 1, 0.5**0.5, -1])


def test_distance_is_squared_and_ties_follow_the_order():
    rows, distances = nearest(VECTORS, QUERY, 3, "distance", ORDER[::-1].copy(), allowed=ORDER != 2)
    assert (rows.tolist(), distances.tolist()) == ([4, 1, 3], [1, 1, 4])


def test_an_unknown_metric_is_refused():
    with pytest.raises(InputError, match="cosine, distance"):
        nearest(VECTORS, QUERY, 1, "manhattan", ORDER)
