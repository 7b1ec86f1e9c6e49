import numba
import numpy as np

from recsys_stream.numerics.kernel_tables import Holder


@numba.njit
def first_number(held):
    return held.tables[0][0]


def test_held_tables_follow_writes_and_replacement():
    holder = Holder()
    table = np.array([1.0])
    held = holder.of((table,))
    table[0] = 2
    assert holder.of((table,)) is held
    assert first_number(held) == 2
    assert first_number(holder.of((np.array([3.0]),))) == 3
