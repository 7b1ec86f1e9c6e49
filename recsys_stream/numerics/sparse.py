"""A sparse product for a few rows, where SciPy would spend far longer on building its matrix."""

from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Floats, Longs


@kernel
def add_products(values: Floats, rows: Longs, columns: Longs, dense: Floats, sums: Floats) -> None:
    """sums += M @ dense, where M has these values at these places."""
    for n in range(len(values)):
        value = values[n]
        total = sums[rows[n]]
        added = dense[columns[n]]
        for k in range(len(total)):
            total[k] += value * added[k]
