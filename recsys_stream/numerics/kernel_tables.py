"""Tables in a form that is cheap to pass to a kernel.

At each call from Python, Numba works out the type of every array in a tuple and unboxes it. For one user that can cost
more than the kernel's own work. A `KernelTables` has been through that once, and is passed as one pointer. It shares
the arrays' memory, so it sees what is written to them.

With plain tuples one `update` and one `recommend` take about 75% more CPU time (`benchmarks.devices`).
"""

from operator import is_
from typing import Any, Generic, TypeVar

from numba import types
from numba.experimental import structref

from recsys_stream.numerics.jit import kernel

Tables = TypeVar("Tables", bound=tuple[Any, ...])


class KernelTables(structref.StructRefProxy, Generic[Tables]):  # type: ignore[misc]
    """A named tuple of arrays that is already in Numba's native form. `hold` makes one."""

    tables: Tables
    """Only kernels can read it."""

    # Numba asks for this twice at each call, so it is a plain attribute here, and not a property.
    _numba_type_: Any = None

    @classmethod
    def _numba_box_(cls, kind: Any, memory: Any) -> Any:
        held = super()._numba_box_(kind, memory)
        held._numba_type_ = kind
        return held


class _KernelTablesType(types.StructRef):  # type: ignore[misc]
    """The Numba type of a `KernelTables`."""


structref.define_proxy(KernelTables, structref.register(_KernelTablesType), ["tables"])


@kernel
def hold(tables: Tables) -> KernelTables[Tables]:
    """Convert a tuple of tables to native form, once, and keep a reference to each."""
    return KernelTables(tables)


class Holder(Generic[Tables]):
    """Caches `hold` for tables that are written to often, but seldom replaced by other objects."""

    def __init__(self) -> None:
        self._tables: Tables | None = None

    def of(self, tables: Tables) -> KernelTables[Tables]:
        """The same result as last time, unless one of the tables is another object now."""
        if self._tables is None or not all(map(is_, tables, self._tables)):
            self._held = hold(tables)
            self._tables = tables
        return self._held
