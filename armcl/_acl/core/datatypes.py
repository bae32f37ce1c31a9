"""Element types and layout labels, and the NumPy dtypes that store them."""

from enum import IntEnum
from typing import Any

import numpy as np

from armcl._acl.core.arguments import member
from armcl._arrays.memory import bfloat16, type_name


class DataType(IntEnum):
    """The type of one channel of an element."""

    UNKNOWN = 0
    U8 = 1
    S8 = 2
    QSYMM8 = 3
    QASYMM8 = 4
    QASYMM8_SIGNED = 5
    QSYMM8_PER_CHANNEL = 6
    U16 = 7
    S16 = 8
    QSYMM16 = 9
    QASYMM16 = 10
    U32 = 11
    S32 = 12
    U64 = 13
    S64 = 14
    BFLOAT16 = 15
    F16 = 16
    F32 = 17
    F64 = 18
    SIZET = 19

    def _storage_name(self) -> str:
        """What the functions on arrays take it for, as a `dtype`."""
        return storage_name(self)


class DataLayout(IntEnum):
    """A label for a tensor's dimensions, spelled outermost first. It moves no data."""

    UNKNOWN = 0
    NCHW = 1
    NHWC = 2
    NCDHW = 3
    NDHWC = 4


class DataLayoutDimension(IntEnum):
    """A dimension by its role, wherever a `DataLayout` puts it."""

    CHANNEL = 0
    HEIGHT = 1
    WIDTH = 2
    DEPTH = 3
    BATCHES = 4


_STORAGE = {
    DataType[name]: np.dtype(code)
    for code, names in {
        "u1": "U8 QASYMM8",
        "i1": "S8 QSYMM8 QASYMM8_SIGNED QSYMM8_PER_CHANNEL",
        "u2": "U16 QASYMM16",
        "i2": "S16 QSYMM16",
        "u4": "U32",
        "i4": "S32",
        "u8": "U64 SIZET",
        "i8": "S64",
        "V2": "BFLOAT16",
        "f2": "F16",
        "f4": "F32",
        "f8": "F64",
    }.items()
    for name in names.split()
}
_BY_NAME = {
    **{dtype.name: (data_type, 1) for data_type, dtype in reversed(_STORAGE.items()) if dtype.kind != "V"},
    "bfloat16": (DataType.BFLOAT16, 1),
    "bool": (DataType.U8, 1),
    "complex64": (DataType.F32, 2),
    "complex128": (DataType.F64, 2),
}


def data_size_from_type(data_type: DataType) -> int:
    """The bytes in one channel of an element."""
    return _storage(data_type).itemsize


def is_quantized(data_type: DataType) -> bool:
    return data_type.name.startswith("Q")


def has_offset(data_type: DataType) -> bool:
    return data_type.name.startswith("QASYMM")


def numpy_dtype(data_type: DataType) -> np.dtype[Any]:
    """How NumPy sees the stored values. BFLOAT16 is opaque unless ml_dtypes is installed."""
    return bfloat16() if data_type is DataType.BFLOAT16 else _storage(data_type)


def storage_name(data_type: DataType) -> str:
    """The name of the number type that stores it."""
    return "bfloat16" if data_type is DataType.BFLOAT16 else _storage(data_type).name


def from_dtype(dtype: np.dtype[Any]) -> tuple[DataType, int]:
    """The type and number of channels that store a NumPy dtype."""
    if type_name(dtype) not in _BY_NAME:
        raise TypeError(
            f"ACL has no DataType for dtype {dtype}; view the array as unsigned integers, "
            "or use armcl.permute and armcl.copy, which take any fixed-size dtype"
        )
    return _BY_NAME[type_name(dtype)]


def get_data_layout_dimension_index(
    data_layout: DataLayout, data_layout_dimension: DataLayoutDimension
) -> int:
    """Which dimension, counted from the innermost, has this role.

    >>> get_data_layout_dimension_index(DataLayout.NHWC, DataLayoutDimension.CHANNEL)
    0
    """
    layout = member(data_layout, DataLayout, "data_layout")
    role = member(data_layout_dimension, DataLayoutDimension, "data_layout_dimension")
    letter = "CHWDN"[role]
    if layout is DataLayout.UNKNOWN or letter not in layout.name:
        raise ValueError(f"layout {layout.name} has no {role.name} dimension")
    return layout.name[::-1].index(letter)


def _storage(data_type: DataType) -> np.dtype[Any]:
    if member(data_type, DataType, "data_type") is DataType.UNKNOWN:
        raise ValueError("DataType.UNKNOWN has no size; give the tensor info a data type first")
    return _STORAGE[data_type]
