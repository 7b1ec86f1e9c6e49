"""Short names for NumPy's array types, for annotations. They give the type of the elements; docstrings give shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Shorts = NDArray[np.int16]
SignedBytes = NDArray[np.int8]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]
Mask = NDArray[np.bool_]
Records = NDArray[Any]
"""An array of a structured dtype, or of any other."""

Integer = int | np.int64
"""A whole number in a kernel. A constant is passed as `np.int64`, or Numba would compile for that one value."""
