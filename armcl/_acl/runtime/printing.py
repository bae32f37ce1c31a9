"""A tensor's values as ACL prints them."""

import math
from enum import IntEnum
from typing import Any, TextIO

import numpy as np

from armcl._acl.core.arguments import integer, member
from armcl._acl.core.datatypes import DataType, numpy_dtype
from armcl._acl.core.dimensions import Strides, TensorShape
from armcl._acl.core.info import ITensorInfo
from armcl._arrays.memory import Bytes

_STREAM_DIGITS = 6  # What a C++ stream prints unless told otherwise.
_FLOAT32_DIGITS = 9  # Enough to tell any two apart.


class IOFormatInfo:
    """How `ITensor.print` lays out values. `precision` counts only with `PrecisionType.Custom`."""

    class PrintRegion(IntEnum):
        ValidRegion = 0
        NoPadding = 1
        Full = 2

    class PrecisionType(IntEnum):
        Default = 0
        Custom = 1
        Full = 2

    __slots__ = ("align_columns", "element_delim", "precision", "precision_type", "print_region", "row_delim")

    def __init__(
        self,
        print_region: PrintRegion = PrintRegion.ValidRegion,
        precision_type: PrecisionType = PrecisionType.Default,
        precision: int = 10,
        align_columns: bool = True,
        element_delim: str = " ",
        row_delim: str = "\n",
    ) -> None:
        self.print_region, self.precision_type, self.precision = print_region, precision_type, precision
        self.align_columns, self.element_delim, self.row_delim = align_columns, element_delim, row_delim


def write_planes(stream: TextIO, info: ITensorInfo, buffer: Bytes, io_fmt: IOFormatInfo) -> None:
    """Print every x-y plane. `buffer` holds at least `info.total_size()` bytes."""
    data_type = info.data_type()
    if data_type in (DataType.UNKNOWN, DataType.F64, DataType.SIZET):
        raise ValueError(f"ACL has no text format for {data_type.name}; print numpy.asarray(tensor) instead")
    precision = member(io_fmt.precision_type, IOFormatInfo.PrecisionType, "precision_type")
    digits = (_STREAM_DIGITS, integer(io_fmt.precision, "precision", 0), _FLOAT32_DIGITS)[precision]
    if not info._shape.total_size():
        return
    values = _region(info, buffer, member(io_fmt.print_region, IOFormatInfo.PrintRegion, "print_region"))
    for index in np.ndindex(values.shape[:-3]):
        plane = values[index]
        if data_type is DataType.BFLOAT16:
            plane, digits = (plane.view(np.uint16).astype(np.uint32) << 16).view(np.float32), _STREAM_DIGITS
        rows = [[_text(value, digits) for element in row for value in element] for row in plane.tolist()]
        width = max((len(text) for row in rows for text in row), default=0) if io_fmt.align_columns else 0
        lines = ["".join(text.rjust(width) + io_fmt.element_delim for text in row) for row in rows]
        stream.write("".join(line + io_fmt.row_delim for line in [*lines, ""]))


def _region(info: ITensorInfo, buffer: Bytes, region: IOFormatInfo.PrintRegion) -> np.ndarray[Any, Any]:
    """The part to print, as an array whose last axes are y, x and channel."""
    geometry = info._geometry()
    if region is IOFormatInfo.PrintRegion.Full:
        sides = info._reach()[:2]
    elif region is IOFormatInfo.PrintRegion.NoPadding:
        sides = [range(extent) for extent in geometry.shape[:2]]
    else:
        sides = [range(info._valid.start(d), info._valid.end(d)) for d in range(2)]
    box = [*sides, *map(range, geometry.shape[2:])]
    dtype = numpy_dtype(geometry.data_type)
    shape = (*TensorShape(*map(len, box)).to_numpy(), geometry.channels)
    if 0 in shape:
        return np.empty(shape, dtype)
    info._check_reach("the region to print", [(side[0], side[-1]) for side in box])
    first = geometry.offset_of(tuple(side[0] for side in box))
    return np.ndarray(shape, dtype, buffer, first, (*Strides(*geometry.strides).to_numpy(), dtype.itemsize))


def _text(value: float, digits: int) -> str:
    if isinstance(value, int):
        return str(value)
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"{value:.{digits}g}"
