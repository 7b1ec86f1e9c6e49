import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_stream.model.blend import blend_scores


@given(st.integers(0, 3), st.integers(1, 25), st.integers(0, 200), st.integers(0, 17))
def test_scores_follow_the_formula_at_any_size(n_users, n_signals, width, n_hidden):
    rng = np.random.default_rng(0)
    shapes = (n_users, n_signals, width), (n_users, 5), (n_signals, 5), (n_hidden, n_signals), (n_hidden, 5), n_hidden
    signals, contexts, linear, hidden, by_context, output = arrays = [rng.normal(size=s).astype("f4") for s in shapes]
    units = np.maximum(hidden @ signals + (contexts @ by_context.T)[..., None], 0)
    expected = np.einsum("us,usn->un", contexts @ linear.T, signals) + output @ units
    np.testing.assert_allclose(blend_scores(*arrays), expected, atol=1e-4)
