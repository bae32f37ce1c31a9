"""The planes of PyAV's video frames, as (rows, columns) or (rows, columns, components) on either side."""

from typing import Any

import numpy as np

from armcl._arrays import dlpack, foreign, ndarrays
from armcl._arrays.operand import Operand


def source(x: Any) -> Operand:
    if ndarrays.dlpack_device(x) != dlpack.CPU[0]:
        return foreign.source(x)
    return ndarrays.source(_pixels(x, "x"))


def destination(out: Any, src: Operand) -> Operand:
    """A row of bytes fills the plane as it lies in memory, with the gaps between its rows."""
    flat = len(src.shape) == 1 or ndarrays.dlpack_device(out) != dlpack.CPU[0]
    return ndarrays.destination(out if flat else _pixels(out, "out"), src)


def _pixels(plane: Any, name: str) -> np.ndarray[Any, Any]:
    """Only DLPack tells a pixel's size. But it is read-only, and rounds NV12's odd extents down."""
    try:
        lent = dlpack.Imported(plane)
    except TypeError as error:
        raise TypeError(
            f"{name} is a PyAV plane of {plane.height} x {plane.width} whose pixels PyAV does not describe "
            f"({error.__context__}); pass frame.to_ndarray(), or reformat the frame"
        ) from None
    shape = plane.height, plane.width, *lent.layout.shape[2:]
    return np.ndarray(shape, lent.dtype, memoryview(plane), 0, lent.layout.strides)
