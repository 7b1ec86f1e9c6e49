"""Long-lived tables, in a form that is cheap to hand to a kernel.

At each call Numba works out the type of every array in a tuple and unpacks it, which for one user can cost more than
the kernel. A `KernelTables` has been through that once. It shares the arrays' memory, so it sees what is written to them.

With plain tuples one `update` and one `recommend` take about 6% more CPU time (`benchmarks.devices`).
"""

from functools import cached_property
from operator import is_
from typing import Any, Generic, TypeVar

from numba import types
from numba.experimental import structref

from recsys_stream.numerics.jit import kernel

Tables = TypeVar("Tables", bound=tuple[Any, ...])


class KernelTables(structref.StructRefProxy, Generic[Tables]):  # type: ignore[misc]
    tables: Tables
    """Only kernels can read it."""

    # Numba asks for this twice at each call.
    _numba_type_ = cached_property(structref.StructRefProxy._numba_type_.fget)


class _HeldType(types.StructRef):  # type: ignore[misc]
    pass


structref.define_proxy(KernelTables, structref.register(_HeldType), ["tables"])


class Holder(Generic[Tables]):
    """Keeps a `KernelTables` for as long as none of its tables is replaced."""

    def __init__(self) -> None:
        self._tables: Tables | None = None

    def of(self, tables: Tables) -> KernelTables[Tables]:
        if self._tables is None or not all(map(is_, tables, self._tables)):
            self._held = hold(tables)
            self._tables = tables
        return self._held


@kernel
def hold(tables: Tables) -> KernelTables[Tables]:
    return KernelTables(tables)
