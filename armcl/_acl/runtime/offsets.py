"""`offset_element_in_bytes` for many elements at once."""

import math
from types import ModuleType
from typing import Any, cast

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS
from armcl._acl.core.dimensions import Coordinates
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.info_helpers import as_info
from armcl._acl.core.window import Window, counted
from armcl._arrays.ndarrays import is_masked
from armcl._plan.axes import InnermostFirst
from armcl._process.loading import on_first_use

Offsets = np.ndarray[Any, np.dtype[np.int64]]


def element_offsets(info: ITensorInfo, where: Window | Any) -> Offsets:
    """The byte offsets of many elements from the start of the buffer, as a new 1-D int64 array.

    `where` is a `Window`, whose positions come x fastest; or an integer array with one element's
    coordinates in each row. Like every array, that is in NumPy order: x is the last column, as
    `numpy.argwhere` gives it. Coordinates may reach into the padding, and no further.

    >>> from armcl import DataType, TensorInfo, TensorShape
    >>> info = TensorInfo(TensorShape(5, 3), 1, DataType.F32)
    >>> element_offsets(info, [[0, 4], [2, 1]]).tolist()
    [16, 44]
    """
    as_info(info, "info")
    offsets, geometry = _kernels(), info._geometry()
    if isinstance(where, Window):
        counts = counted(where)
        if not math.prod(counts):
            return np.empty(0, np.int64)
        info._check_reach("the window", [(start, end - step) for start, end, step in where._ranges])
        first = geometry.offset_of(tuple(start for start, _, _ in where._ranges))
        jumps = [step * stride for (_, _, step), stride in zip(where._ranges, geometry.strides, strict=True)]
        return cast(Offsets, offsets.of_grid(first, counts, jumps))

    rows = _rows(info, where)
    dims = Coordinates(*range(rows.shape[1])).to_numpy()  # The dimension that each column is for.
    reach = info._reach()
    strides, limits = [geometry.strides[d] for d in dims], [reach[d] for d in dims]
    found = offsets.of_rows(rows, geometry.offset, strides, limits) if all(reach) or not len(rows) else None
    if found is None:
        inside = (rows >= [limit.start for limit in limits]) & (rows < [limit.stop for limit in limits])
        i = int(inside.all(axis=1).argmin())
        raise IndexError(
            f"row {i} of the coordinates, {tuple(rows[i].tolist())}, is outside the tensor and its padding. "
            f"Rows are in NumPy order, in which {info.tensor_shape()!r} is {info.tensor_shape().to_numpy()}"
        )
    return cast(Offsets, found)


def _rows(info: ITensorInfo, given: Any) -> Offsets:
    """`given` as int64, with a column for at least each dimension of the tensor."""
    listed = given if isinstance(given, (list, tuple)) else ()
    if any(isinstance(item, InnermostFirst) for item in (given, *listed)):
        raise TypeError("rows of coordinates are in NumPy order; convert each with Coordinates.to_numpy()")
    if is_masked(given):
        raise TypeError("the coordinates are a masked array; drop or fill the masked rows first")
    rows, least = np.asarray(given), max(info._shape._needed(), 1)
    if rows.ndim != 2 or not least <= rows.shape[1] <= MAX_DIMS:
        raise ValueError(
            f"the coordinates have shape {rows.shape}, but {info.tensor_shape()!r} needs (n, rank), "
            f"with a rank from {least} to {MAX_DIMS}"
        )
    if rows.dtype.kind not in "iu":
        raise TypeError(f"the coordinates have dtype {rows.dtype}, but must be integers")
    if rows.dtype.kind == "u" and rows.itemsize == 8:  # What would wrap is outside any tensor.
        rows = np.minimum(rows, np.uint64(2**63 - 1))
    return rows.astype(np.int64, copy=False)


@on_first_use
def _kernels() -> ModuleType:
    from armcl._cpu import offsets

    return offsets
