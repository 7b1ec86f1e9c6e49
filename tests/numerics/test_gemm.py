import numpy as np
import pytest

from recsys_stream.numerics.gemm import PanelMatrix, products, to_panels

NO_PATCHES = {"patched": np.zeros(0, np.int32), "patches": np.zeros((1, 1), np.float32)}


@pytest.fixture(params=[1, 4], ids=["narrow registers", "wide registers"])
def tile(request):
    return (0,) * request.param


def multiply(vectors, factors, width, tile):
    panels = to_panels(factors)
    return products(vectors, PanelMatrix(panels, panels, split=width, n_columns=width, **NO_PATCHES), tile)


@pytest.mark.parametrize(("known", "wanted"), [(0, 0), (0, 70), (5, 5), (64, 64), (130, 130), (130, 300), (200, 70)])
@pytest.mark.parametrize(("users", "rank"), [(0, 3), (1, 64), (4, 1), (11, 50)])
def test_scores_equal_the_matrix_product(known, wanted, users, rank, tile):
    rng = np.random.default_rng(0)
    vectors = rng.random((users, rank), np.float32)
    factors = rng.random((known, rank), np.float32)
    expected = np.pad(vectors @ factors.T, [(0, 0), (0, wanted)])[:, :wanted]
    np.testing.assert_allclose(multiply(vectors, factors, wanted, tile), expected, rtol=1e-5)


@pytest.mark.parametrize("cut", [0, 5, 64, 100, 200])
def test_columns_may_lie_in_two_runs_and_in_patches(cut, tile):
    rng = np.random.default_rng(0)
    vectors = rng.random((6, 7), np.float32)
    factors = rng.random((200, 7), np.float32)
    patches = rng.random((3, 7), np.float32)
    matrix = PanelMatrix(to_panels(factors[:cut]), to_panels(factors[cut:]), cut, 200, np.int32([150, 2]), patches)
    found = products(vectors, matrix, tile)
    factors[[150, 2]] = patches[1:]
    np.testing.assert_allclose(found, vectors @ factors.T, rtol=1e-5)


def test_scores_do_not_depend_on_the_batch(tile):
    rng = np.random.default_rng(0)
    vectors = rng.random((9, 64), np.float32)
    factors = rng.random((100, 64), np.float32)
    alone, together = (multiply(some, factors, 100, tile) for some in (vectors[2:3], vectors))
    np.testing.assert_array_equal(alone, together[2:3])
