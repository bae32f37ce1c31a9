"""Shapes, infos, and tensors over borrowed memory."""

import math
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from armcl._acl.core import datatypes
from armcl._acl.core.arguments import expect, integer, integers, member
from armcl._acl.core.quantization import float32
from armcl._arrays.memory import Bytes, borrow, check_axes, check_values, flat, is_raw
from armcl._plan.layout import Layout

MAX_DIMS = 5


class InvalidArgumentException(ValueError):
    """What Arm NN throws for an argument that it refuses."""


class DataType(IntEnum):
    """The type of an element."""

    Float16 = 0
    Float32 = 1
    QAsymmU8 = 2
    Signed32 = 3
    Boolean = 4
    QSymmS16 = 5
    QSymmS8 = 6
    QAsymmS8 = 7
    BFloat16 = 8
    Signed64 = 9


class Dimensionality(IntEnum):
    """Whether a shape's rank is known. A scalar has one dimension of 1."""

    NotSpecified = 0
    Specified = 1
    Scalar = 2


_STORED_AS = ("F16", "F32", "U8", "S32", "U8", "S16", "S8", "S8", "BFLOAT16", "S64")


def storage(data_type: DataType) -> datatypes.DataType:
    return datatypes.DataType[_STORED_AS[member(data_type, DataType, "dataType")]]


def GetDataTypeSize(dataType: DataType) -> int:
    """The bytes in one element."""
    return datatypes.data_size_from_type(storage(dataType))


def sized_list(first: Any, second: Any, name: str) -> tuple[int, ...]:
    """Integers given as a sequence, or as a sequence and its length in either order."""
    if second is None:
        return integers(first, name)
    count, values = (second, first) if isinstance(first, Iterable) else (first, second)
    entries = integers(values, name)
    if not 0 <= integer(count, "the length") <= len(entries):
        raise InvalidArgumentException(f"{name} {entries} does not have {count} entries")
    return entries[:count]


class TensorShape:
    """One to five extents, outermost first; none is ever dropped.

    Call it with a sequence of extents, with their number and the sequence, or with a `Dimensionality`.
    Any function here that takes a shape also takes a plain sequence.
    """

    __slots__ = ("_dimensionality", "_extents")

    def __init__(self, dimensions: Any = None, dimensionSizes: Any = None) -> None:
        self._dimensionality, self._extents = Dimensionality.Specified, list[int]()
        if isinstance(dimensions, TensorShape):
            self._dimensionality, self._extents = dimensions._dimensionality, list(dimensions._extents)
        elif isinstance(dimensions, Dimensionality):
            if dimensions is Dimensionality.Specified:
                raise InvalidArgumentException("for a specified TensorShape, pass its extents")
            self._dimensionality, self._extents = dimensions, [1] * (dimensions is Dimensionality.Scalar)
        elif dimensions is not None:
            if dimensionSizes is None and not isinstance(dimensions, Iterable):
                raise TypeError(f"TensorShape takes a sequence of extents, such as [{dimensions!r}]")
            self._extents = list(sized_list(dimensions, dimensionSizes, "the shape"))
            if not 1 <= len(self._extents) <= MAX_DIMS or min(self._extents) < 0:
                raise InvalidArgumentException(
                    f"a TensorShape has 1 to {MAX_DIMS} extents, none negative, not {self._extents}"
                )

    def GetDimensionality(self) -> Dimensionality:
        return self._dimensionality

    def GetNumDimensions(self) -> int:
        return len(self._known())

    def GetNumElements(self) -> int:
        return math.prod(self._extents) if self._known() else 0

    def __getitem__(self, i: int) -> int:
        return self._extents[self._index(i)]

    def __setitem__(self, i: int, extent: int) -> None:
        if self._dimensionality is Dimensionality.Scalar:
            raise InvalidArgumentException("the shape of a scalar cannot be changed")
        self._extents[self._index(i)] = integer(extent, "an extent", 0)

    def __len__(self) -> int:
        return len(self._known())

    def __iter__(self) -> Iterator[int]:
        return iter(self._known())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorShape):
            return NotImplemented
        return self._dimensionality is other._dimensionality and self._extents == other._extents

    def __copy__(self) -> "TensorShape":
        return TensorShape(self)

    def __repr__(self) -> str:
        specified = self._dimensionality is Dimensionality.Specified
        return f"TensorShape({self._extents if specified else f'Dimensionality.{self._dimensionality.name}'})"

    def _known(self) -> list[int]:
        if self._dimensionality is Dimensionality.NotSpecified:
            raise InvalidArgumentException("the shape is not specified; set one first")
        return self._extents

    def _index(self, i: int) -> int:
        if not 0 <= integer(i, "the index") < len(self):
            raise InvalidArgumentException(f"index {i} is out of range for {self!r}")
        return i


class TensorInfo:
    """A shape, a type and quantization parameters. There is no padding.

    For one scale, the arguments after the type are `(scale, offset, isConstant)`; for a list of
    scales, `(scales, quantizationDim, isConstant)`. `TensorInfo(other)` makes a copy.

    >>> TensorInfo([2, 3, 4], DataType.Float32).GetNumBytes()
    96
    """

    def __init__(
        self,
        shape: Any = None,
        dataType: DataType = DataType.Float32,
        quantizationScale: float | Iterable[float] = 1.0,
        quantizationOffset: int = 0,
        isConstant: bool = False,
    ) -> None:
        self._offset = 0
        self._dim: int | None = None
        if isinstance(shape, TensorInfo):
            vars(self).update(vars(shape))
            return
        self.SetShape(shape)
        self.SetDataType(dataType)
        self.SetConstant(isConstant)
        if isinstance(quantizationScale, Iterable):
            self.SetQuantizationScales(quantizationScale)
            self.SetQuantizationDim(quantizationOffset)
        else:
            self.SetQuantizationScale(quantizationScale)
            self.SetQuantizationOffset(quantizationOffset)

    def GetShape(self) -> TensorShape:
        return TensorShape(self._shape)

    def SetShape(self, newShape: Any) -> None:
        self._shape = TensorShape(newShape)

    def GetNumDimensions(self) -> int:
        return self._shape.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._shape.GetNumElements()

    def GetNumBytes(self) -> int:
        return self.GetNumElements() * GetDataTypeSize(self._type)

    def GetDataType(self) -> DataType:
        return self._type

    def SetDataType(self, type: DataType) -> None:
        self._type = member(type, DataType, "dataType")

    def GetQuantizationScales(self) -> list[float]:
        return list(self._scales)

    def SetQuantizationScales(self, scales: Iterable[float]) -> None:
        self._scales = tuple(float(float32(scale, "a scale")) for scale in scales)

    def GetQuantizationScale(self) -> float:
        if self.HasMultipleQuantizationScales():
            raise InvalidArgumentException(f"there are {len(self._scales)} scales; use GetQuantizationScales")
        return self._scales[0] if self._scales else 1.0

    def SetQuantizationScale(self, scale: float) -> None:
        self.SetQuantizationScales([scale])

    def GetQuantizationOffset(self) -> int:
        return self._offset

    def SetQuantizationOffset(self, offset: int) -> None:
        self._offset = integer(offset, "the offset")

    def GetQuantizationDim(self) -> int | None:
        return self._dim

    def SetQuantizationDim(self, quantizationDim: int | None) -> None:
        self._dim = None if quantizationDim is None else integer(quantizationDim, "quantizationDim", 0)

    def HasMultipleQuantizationScales(self) -> bool:
        return len(self._scales) > 1

    def HasPerAxisQuantization(self) -> bool:
        return self.HasMultipleQuantizationScales() or self._dim is not None

    def IsQuantized(self) -> bool:
        return self._type.name.startswith("Q")

    def IsConstant(self) -> bool:
        return self._constant

    def SetConstant(self, IsConstant: bool = True) -> None:
        self._constant = bool(IsConstant)

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if isinstance(other, TensorInfo) else NotImplemented

    def __repr__(self) -> str:
        return f"<TensorInfo {self._shape!r} of {self._type.name}>"


def GetUnpaddedTensorStrides(tensorInfo: TensorInfo) -> TensorShape:
    """The byte strides of a dense tensor, outermost first.

    >>> GetUnpaddedTensorStrides(TensorInfo([2, 3, 4], DataType.Float32))
    TensorShape([48, 16, 4])
    """
    info = expect(tensorInfo, TensorInfo, "tensorInfo")
    return TensorShape(Layout.dense(tuple(info._shape), GetDataTypeSize(info._type)).strides)


def borrowed(memory: Any, name: str, shape: TensorShape, element: DataType | int, writable: bool) -> Bytes:
    """The bytes of `shape` elements at the start of `memory`, read-only unless `writable`.

    `element` is their type or, if that is not known, their size.
    """
    size = GetDataTypeSize(element) if isinstance(element, DataType) else element
    try:
        array = borrow(memory, name)
        found = flat(array, name, shape.GetNumElements() * size).array
        if isinstance(element, DataType):
            check_values(array, name, datatypes.numpy_dtype(storage(element)))
        else:
            _check_size(array, name, size, found.nbytes)
        check_axes(array, name, Layout.dense(tuple(shape), size))
    except ValueError as error:
        raise InvalidArgumentException(str(error)) from None
    if not writable:
        found.flags.writeable = False
    elif not found.flags.writeable:
        raise InvalidArgumentException(f"{name} is read-only; pass a writable array or buffer")
    return found


def memory_for(info: TensorInfo, memory: Any, writable: bool) -> Bytes:
    return borrowed(memory, "memory", info._shape, info._type, writable)


def _check_size(array: np.ndarray[Any, Any], name: str, size: int, nbytes: int) -> None:
    """An element may be several of the array's values, such as a pixel, if the totals agree."""
    grouped = size % array.itemsize == 0 and array.nbytes == nbytes
    if array.itemsize != size and not grouped and not is_raw(array.dtype):
        raise ValueError(
            f"{name} has dtype {array.dtype}, of {array.itemsize} bytes, but dataTypeSize is {size}; "
            "convert it, or if its bits are meant, view it as uint8"
        )


class BaseTensor:
    def __init__(self, info: TensorInfo | None, memory: Any, writable: bool) -> None:
        self._info = TensorInfo(None if info is None else expect(info, TensorInfo, "info"))
        self._memory = None if memory is None else memory_for(self._info, memory, writable)

    def GetInfo(self) -> TensorInfo:
        """A copy of the info."""
        return TensorInfo(self._info)

    def GetShape(self) -> TensorShape:
        return self._info.GetShape()

    def GetDataType(self) -> DataType:
        return self._info.GetDataType()

    def GetNumDimensions(self) -> int:
        return self._info.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._info.GetNumElements()

    def GetNumBytes(self) -> int:
        return self._info.GetNumBytes()

    def GetMemoryArea(self) -> Bytes | None:
        """The memory as a 1-D uint8 array, or None."""
        return None if self._memory is None else self._memory[:]


class Tensor(BaseTensor):
    """An info and writable memory, which it borrows and keeps alive."""

    def __init__(self, info: TensorInfo | None = None, memoryArea: Any = None) -> None:
        super().__init__(info, memoryArea, True)


class ConstTensor(BaseTensor):
    """An info and memory to read, which it borrows and keeps alive.

    It can also be made from another tensor, whose info must then be constant.
    """

    def __init__(self, info: TensorInfo | BaseTensor | None = None, memoryArea: Any = None) -> None:
        if isinstance(info, BaseTensor):
            if not info._info.IsConstant():
                raise InvalidArgumentException(
                    "a ConstTensor needs a constant info; call SetConstant() on it"
                )
            memoryArea, info = info._memory, info._info
        super().__init__(info, memoryArea, False)
