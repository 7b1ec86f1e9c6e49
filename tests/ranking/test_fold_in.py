import numpy as np
import pytest

from recsys_stream.params import Params
from recsys_stream.params.taste import TasteParams
from recsys_stream.ranking.fold_in import FoldInSolver, Heads
from tests.ranking.clusters import System, clustered


@pytest.mark.parametrize("taste", [TasteParams(), TasteParams(factors=5), TasteParams(alpha=1e5)], ids=str)
def test_one_call_folds_in_as_the_two_heads_do(taste):
    system = System(clustered(60, 30), Params(taste=taste))
    model = system.model
    data = system.data
    assert model.rating_unit
    users = FoldInSolver(model, Heads.BOTH).fold_in(data)
    np.testing.assert_array_equal(users.weights, model.weighting.weigh(data))
    np.testing.assert_allclose(users.taste, model.taste.fold_in(data, users.weights), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(users.rating, model.rating.fold_in(data), rtol=1e-4, atol=1e-6)
    assert users.seen.all()
    assert users.n_items == len(system.items)
