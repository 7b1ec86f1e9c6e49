import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recsys_stream.model.blend import SecondStage, blend_scores


@given(st.integers(0, 3), st.integers(1, 25), st.integers(0, 200), st.integers(0, 17))
def test_scores_follow_the_formula_at_any_size(n_users, n_signals, width, n_hidden):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    signals = normal(n_users, n_signals, width)
    contexts = normal(n_users, 5)
    weights = SecondStage(
        linear=normal(n_signals, 5),
        hidden=normal(n_hidden, n_signals),
        hidden_context=normal(n_hidden, 5),
        output=normal(n_hidden),
    )
    units = np.maximum(weights.hidden @ signals + (contexts @ weights.hidden_context.T)[..., None], 0)
    expected = np.einsum("us,usn->un", contexts @ weights.linear.T, signals) + weights.output @ units
    np.testing.assert_allclose(blend_scores(signals, contexts, weights), expected, atol=1e-4)
