"""What padding and filling are told: a value, the widths and a mode."""

from collections.abc import Iterable
from enum import IntEnum
from math import copysign, inf, isfinite
from typing import Any

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS, expect, integer, is_many, member, refuse_enum
from armcl._acl.core.datatypes import DataType, has_offset, is_quantized, storage_name
from armcl._acl.core.info import ITensorInfo
from armcl._acl.core.quantization import QuantizationInfo, RoundingPolicy, _quantize, _uniform
from armcl._plan.op import Scalar


class PaddingMode(IntEnum):
    """What lies beyond an edge: a value, or a mirror image without the edge itself, or one with it."""

    CONSTANT = 0
    REFLECT = 1
    SYMMETRIC = 2


class PaddingList(list[tuple[int, int]]):
    """A list of `(before, after)`, in elements, x first. Dimensions that it leaves out get none.

    >>> PaddingList.from_numpy([(0, 0), (1, 2)])
    PaddingList([(1, 2), (0, 0)])
    """

    def __init__(self, pairs: Iterable[Iterable[int]] = ()) -> None:
        for d, pair in enumerate(pairs if is_many(pairs) else [pairs]):
            widths = tuple(pair) if is_many(pair) else ()
            if len(widths) != 2 or d >= MAX_DIMS:
                raise ValueError(f"padding is {pairs!r}, but must be up to {MAX_DIMS} pairs (before, after)")
            before, after = (integer(width, f"a width of padding[{d}]", 0) for width in widths)
            self.append((before, after))

    @classmethod
    def from_numpy(cls, pad_width: Iterable[Iterable[int]]) -> "PaddingList":
        """From a pair for each axis, outermost first."""
        return cls(cls(pad_width)[::-1])

    def __repr__(self) -> str:
        return f"PaddingList({list(self)})"


class PixelValue:
    """One value with which to pad or fill.

    `PixelValue(v)` is stored as it is. With a quantized `datatype`, `v` is a real number, which `qinfo`
    quantizes. `PixelValue()` means zero, so in a quantized tensor it is stored as the offset.

    >>> PixelValue(1.5, DataType.QASYMM8, QuantizationInfo(0.5, 128)).get()
    131
    """

    def __init__(
        self, v: Any = None, datatype: DataType | None = None, qinfo: QuantizationInfo | None = None
    ) -> None:
        refuse_enum(v, "a PixelValue")
        number = v.item() if getattr(v, "ndim", None) == 0 else v
        if not isinstance(number, int | float | None):
            raise TypeError(f"a PixelValue must be one real number, not {v!r}")
        if datatype is not None and number is not None:
            datatype = member(datatype, DataType, "datatype")
            if is_quantized(datatype):
                scale, offset = _uniform(expect(qinfo, QuantizationInfo, "qinfo"))
                offset, limits = offset * has_offset(datatype), Scalar(storage_name(datatype)).limits
                number = _quantize(number, scale, offset, RoundingPolicy.TO_NEAREST_UP, *limits)
            _stored(number, datatype)
        self._number = number

    def get(self) -> int | float:
        """The number that is stored."""
        return 0 if self._number is None else self._number

    def __repr__(self) -> str:
        return f"PixelValue({'' if self._number is None else self._number})"


def element_of(value: Any, info: ITensorInfo) -> bytes:
    """An element of the tensor that has a `PixelValue`, or a plain number, in each channel."""
    number = (value if isinstance(value, PixelValue) else PixelValue(value))._number
    if number is None:
        offsets = set(info.quantization_info().offset() * has_offset(info.data_type())) or {0}
        if len(offsets) > 1:
            raise ValueError(f"no one value means zero with {info.quantization_info()!r}; pass a PixelValue")
        number = offsets.pop()
    return _stored(number, info.data_type()) * info.num_channels()


def _stored(number: int | float, data_type: DataType) -> bytes:
    scalar = Scalar(storage_name(data_type))
    if not scalar.floating:
        low, high = scalar.limits
        if not low <= number <= high or number % 1:
            raise ValueError(
                f"{data_type.name} cannot hold the value {number}; it takes whole numbers from {low} to "
                f"{high}"
            )
        return np.array(int(number), scalar.name).tobytes()
    found = _rounded(float(number), scalar.name)
    if isfinite(number) and found == _rounded(copysign(inf, number), scalar.name):
        raise ValueError(f"{data_type.name} cannot hold the value {number}; if infinity is meant, pass that")
    return found


def _rounded(number: float, name: str) -> bytes:
    with np.errstate(over="ignore"):
        if name != "bfloat16":
            return np.array(number, name).tobytes()
        exponent = max(np.frexp(number)[1], -125) - 8  # That of its last bit.
        single = np.float32(np.ldexp(np.rint(np.ldexp(number, -exponent)), exponent))
    return np.uint16(single.view(np.uint32) >> 16).tobytes()
