import numpy as np
import pytest

from recsys_stream.kernels import panels


@pytest.fixture(params=[1, 4], ids=["narrow registers", "wide registers"], autouse=True)
def tile(request, monkeypatch):
    monkeypatch.setattr(panels, "TILE", (0,) * request.param)


@pytest.mark.parametrize(("known", "wanted"), [(0, 0), (0, 70), (5, 5), (64, 64), (130, 130), (130, 300), (200, 70)])
@pytest.mark.parametrize(("users", "rank"), [(0, 3), (1, 64), (4, 1), (11, 50)])
def test_scores_equal_the_matrix_product(known, wanted, users, rank):
    rng = np.random.default_rng(0)
    vectors, factors = rng.random((users, rank), np.float32), rng.random((known, rank), np.float32)
    expected = np.pad(vectors @ factors.T, [(0, 0), (0, wanted)])[:, :wanted]
    np.testing.assert_allclose(panels.multiply(vectors, panels.to_panels(factors), wanted), expected, rtol=1e-5)


def test_scores_do_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    vectors, packed = rng.random((9, 64), np.float32), panels.to_panels(rng.random((100, 64), np.float32))
    np.testing.assert_array_equal(
        panels.multiply(vectors[2:3], packed, 100), panels.multiply(vectors, packed, 100)[2:3]
    )
