"""Products with a quantised matrix, against NumPy."""

import numpy as np
import pytest

from recsys_stream.numerics.quantised import (
    QuantisedMatrix,
    QuantisedQueries,
    blank_panels,
    quantised,
    quantised_products,
    set_columns,
)

ALL_ROWS = np.zeros(0, np.int32)


def packed(rows, numbers):
    panels = blank_panels(len(numbers), rows.codes.shape[1])
    set_columns(panels, np.arange(len(numbers)), rows, numbers)
    return panels


def test_each_number_is_within_half_a_step_and_zeros_stay():
    matrix = np.random.default_rng(0).normal(size=(50, 10)).astype(np.float32) * np.logspace(-9, 9, 50)[:, None]
    matrix[3] = 0
    rows = quantised(matrix.astype(np.float32))
    steps = np.abs(matrix).max(axis=1, keepdims=True) / 127
    assert (np.abs(rows.codes * rows.scales[:, None] - matrix) <= 0.501 * steps).all()


@pytest.mark.parametrize("n_queries", [1, 4, 7])
@pytest.mark.parametrize(("n_columns", "dimensions"), [(1, 2), (64, 18), (200, 128), (130, 576)])
def test_products_are_exact_sums_with_or_without_panels(n_queries, n_columns, dimensions):
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(300, dimensions)).astype(np.float32)
    codes = rng.integers(-4095, 4096, (n_queries, dimensions)).astype(np.int16)
    # The largest sum that there can be.
    matrix[0] = 1
    codes[0] = 4095
    rows = quantised(matrix)
    queries = QuantisedQueries(codes, rng.uniform(0.5, 2, n_queries).astype(np.float32))
    expected = (codes.astype(np.int64) @ rows.codes.T) * rows.scales * queries.scales[:, None]
    first = np.arange(n_columns, dtype=np.int32)
    shuffled = rng.permutation(300)[:n_columns].astype(np.int32)
    for numbers, chosen in (ALL_ROWS, first), (shuffled, shuffled):
        for panels in packed(rows, chosen), packed(rows, ALL_ROWS):
            found = quantised_products(queries, QuantisedMatrix(rows, numbers, n_columns, panels))
            np.testing.assert_allclose(found, expected[:, chosen], rtol=1e-6)
