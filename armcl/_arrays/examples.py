"""Examples from which a job is prepared. A chunked store is not read only to learn its layout."""

from typing import Any

import numpy as np

from armcl._arrays.ndarrays import NumpyOperand
from armcl._arrays.operand import Operand
from armcl._plan.layout import Layout


class Unread:
    """Stands for the dense array that NumPy would make of a store."""

    def __init__(self, store: Any) -> None:
        self.shape, self.dtype = store.shape, store.dtype


def example(x: Any, joined: bool = False) -> Any:
    """`x`, or its stand-in if it is a Zarr array, a Dask-backed DataArray or the like.

    A list that is `joined` by armcl, rather than by NumPy, gets one for each such member.
    """
    if joined and isinstance(x, (list, tuple)):
        return list(map(example, x))
    chunked = getattr(x, "chunks", None) and isinstance(getattr(x, "dtype", None), np.dtype)
    return Unread(x) if chunked and not type(x).__module__.startswith("dask.") else x


def source(x: Unread) -> Operand:
    operand = NumpyOperand(np.empty(0, x.dtype), "x")
    operand.address = -1 << 61  # Where no `out` overlaps it.
    operand.layout = Layout.of(*Layout.dense(tuple(x.shape), x.dtype.itemsize))
    return operand
