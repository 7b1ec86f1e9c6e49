import numpy as np
import pytest

from recsys_stream.numerics import gemm as panels

NONE_APART = np.zeros(0, np.int32), np.zeros((1, 1), np.float32)


@pytest.fixture(params=[1, 4], ids=["narrow registers", "wide registers"])
def tile(request):
    return (0,) * request.param


def multiply(vectors, factors, width, tile):
    return panels.products(vectors, ((panels.to_panels(factors),) * 2, (width, width), NONE_APART), tile)


@pytest.mark.parametrize(("known", "wanted"), [(0, 0), (0, 70), (5, 5), (64, 64), (130, 130), (130, 300), (200, 70)])
@pytest.mark.parametrize(("users", "rank"), [(0, 3), (1, 64), (4, 1), (11, 50)])
def test_scores_equal_the_matrix_product(known, wanted, users, rank, tile):
    rng = np.random.default_rng(0)
    vectors = rng.random((users, rank), np.float32)
    factors = rng.random((known, rank), np.float32)
    expected = np.pad(vectors @ factors.T, [(0, 0), (0, wanted)])[:, :wanted]
    np.testing.assert_allclose(multiply(vectors, factors, wanted, tile), expected, rtol=1e-5)


@pytest.mark.parametrize("cut", [0, 5, 64, 100, 200])
def test_columns_may_lie_in_two_runs_and_apart(cut, tile):
    rng = np.random.default_rng(0)
    vectors, factors, apart = (rng.random((rows, 7), np.float32) for rows in (6, 200, 3))
    runs = panels.to_panels(factors[:cut]), panels.to_panels(factors[cut:])
    found = panels.products(vectors, (runs, (cut, 200), (np.int32([150, 2]), apart)), tile)
    factors[[150, 2]] = apart[1:]
    np.testing.assert_allclose(found, vectors @ factors.T, rtol=1e-5)


def test_scores_do_not_depend_on_the_batch(tile):
    rng = np.random.default_rng(0)
    vectors = rng.random((9, 64), np.float32)
    factors = rng.random((100, 64), np.float32)
    alone, together = (multiply(some, factors, 100, tile) for some in (vectors[2:3], vectors))
    np.testing.assert_array_equal(alone, together[2:3])
