"""Operands with a shape and a dtype, whose elements are never read."""

from typing import cast

import numpy as np

from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout, RawLayout


class StandIn(Operand):
    """Takes an array's place in a call that is only checked or planned."""

    def __init__(self, layout: RawLayout, dtype: object) -> None:
        self.layout, self.dtype, self.array = layout, dtype, None
        self.address = -1 << 61  # Where no `out` overlaps it.

    @property
    def ndim(self) -> int:
        return len(self.shape)


def example(x: object, takes_list: bool) -> object:
    """`x` as `prepare` takes it: a chunked store is not read only to learn its layout.

    A Zarr array, a Dask-backed DataArray or the like stands for the dense array that NumPy would make of it.
    """
    if takes_list and isinstance(x, (list, tuple)):
        return [example(one, False) for one in x]
    dtype = getattr(x, "dtype", None)
    if not (getattr(x, "chunks", None) and isinstance(dtype, np.dtype)):
        return x
    if dtype.hasobject or type(x).__module__.startswith("dask."):  # These are refused by name.
        return x
    shape = tuple(cast(StandIn, x).shape)
    return StandIn(Layout.of(*Layout.dense(shape, dtype.itemsize)), dtype)
