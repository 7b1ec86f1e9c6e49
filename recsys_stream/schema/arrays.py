"""Names for the array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Records = NDArray[Any]

Integer = int | np.int64
"""A whole number in a kernel. A constant is passed as `np.int64`, or Numba would compile for that one value."""
