import numpy as np

from recsys_stream.numerics.whitening import cholesky, gram, whiten


def test_whitening_turns_the_regularised_gram_matrix_into_the_identity_and_keeps_products():
    rng = np.random.default_rng(0)
    factors = rng.random((3000, 5), np.float32)
    vector = rng.random(5, np.float32)
    whitened = whiten(factors, regularisation=2.0)
    columns = whitened.factors[:, :5]
    np.testing.assert_allclose(gram(columns) + 2 * whitened.inverse @ whitened.inverse.T, np.eye(5), atol=1e-4)
    np.testing.assert_allclose(columns @ (vector @ whitened.lower), factors @ vector, rtol=1e-4)


def test_a_gram_matrix_that_rounding_made_indefinite_still_has_a_cholesky_factor():
    matrix = np.array([[1, 1.00001], [1.00001, 1]])
    np.testing.assert_allclose(cholesky(matrix) @ cholesky(matrix).T, matrix, atol=1e-4)
