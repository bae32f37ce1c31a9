"""What every tensor offers, tensors in host memory, and their views as NumPy arrays."""

import sys
from abc import abstractmethod
from typing import Any, TextIO

import numpy as np

from armcl._acl.core.arguments import MAX_DIMS, expect
from armcl._acl.core.datatypes import DataType, from_dtype, is_quantized, numpy_dtype
from armcl._acl.core.dimensions import Coordinates, Slots, Strides, TensorShape
from armcl._acl.core.drawn import draw
from armcl._acl.core.geometry import IDENTITY, Geometry
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.sub_info import SubTensorInfo
from armcl._acl.runtime.allocator import TensorAllocator
from armcl._acl.runtime.host import move_on_host
from armcl._acl.runtime.movement import resolve_corner
from armcl._acl.runtime.printing import IOFormatInfo, write_planes
from armcl._arrays import dlpack
from armcl._arrays.memory import Bytes, Memory, borrow, flat, spanned, zeroed
from armcl._arrays.viewables import Viewable

NO_MEMORY = zeroed(0)


class ITensor(Viewable):
    """An info and a buffer. A subclass supplies `info` and `buffer`, and gets the rest.

    `numpy.asarray(tensor)` and DLPack view the elements where they lie, in NumPy order. Several
    channels appear as one more axis, the last. A view keeps its memory alive.
    """

    _used = True

    @abstractmethod
    def info(self) -> ITensorInfo: ...

    @abstractmethod
    def buffer(self) -> Bytes | None:
        """A 1-D uint8 view of the whole allocation, padding included; None if there is no memory."""

    def ptr_to_element(self, id: Coordinates) -> Bytes:
        """The bytes of `buffer()` from an element onwards."""
        offset = self.info().offset_element_in_bytes(id)
        return self._padded("the tensor")[1].array[offset:]

    def copy_from(self, src: "ITensor") -> None:
        """Copy the elements of `src` into the corner of this tensor at the origin, as raw bytes.

        Channels and element size must be equal; types need not be. Padding and all other elements
        are left alone, and the valid region becomes that of `src`. The two may overlap.
        """
        if as_tensor(src, "copy_from: src") is self:
            return
        (have, src_memory), (want, dst_memory) = src._located("src"), self._located("dst")
        move_on_host(resolve_corner(have, src_memory.nbytes, want, dst_memory.nbytes), src_memory, dst_memory)
        self.info().set_valid_region(src.info()._valid)

    def print(self, s: TextIO | None = None, io_fmt: IOFormatInfo | None = None) -> None:
        """Write the values, plane by plane, to a text stream or to standard output."""
        io_fmt = IOFormatInfo() if io_fmt is None else expect(io_fmt, IOFormatInfo, "io_fmt")
        write_planes(sys.stdout if s is None else s, self.info(), self._padded("the tensor")[1].array, io_fmt)

    def is_used(self) -> bool:
        return self._used

    def mark_as_unused(self) -> None:
        self._used = False

    def mark_as_used(self) -> None:
        self._used = True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        view = self._view("the tensor")
        if copy is False and dtype is not None and dtype != view.dtype:
            raise ValueError(f"the tensor holds {view.dtype}, and cannot be seen as {dtype} without a copy")
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return dlpack.export(self._view("the tensor"), self.info().data_type() is DataType.BFLOAT16, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU

    def __repr__(self) -> str:
        state = "without" if self.buffer() is None and self._device_memory() is None else "with"
        return f"<{type(self).__name__} {state} memory: {self.info()!r}>"

    def _repr_html_(self) -> str | None:
        return draw(self)

    def _memory(self) -> Memory | None:
        buffer = self.buffer()
        if buffer is None:
            return None
        array = borrow(buffer, "buffer()")
        return flat(array, "buffer()", array.nbytes)

    def _device_memory(self) -> Any:
        """The memory on an OpenCL device, mapped or not; None if there is none."""
        return None

    def _located(self, name: str) -> tuple[Geometry, Memory]:
        """The layout and the memory. Whoever uses both must check that the one fits the other."""
        geometry, memory = self.info()._geometry(), self._memory()
        if memory is None and 0 not in geometry.shape:
            geometry.check_channels(name)
            if self._device_memory():
                raise RuntimeError(
                    f"{name} is on an OpenCL device, out of the host's reach; call map() first"
                )
            raise RuntimeError(f"{name} has no memory; call allocate() or import_memory() on its allocator")
        return geometry, memory or NO_MEMORY

    def _padded(self, name: str) -> tuple[Geometry, Memory]:
        """As `_located`, once the memory is known to hold the elements and the padding."""
        geometry, memory = self._located(name)
        if memory.nbytes < self.info().total_size() and 0 not in geometry.shape:
            raise ValueError(
                f"{name} needs {self.info().total_size()} bytes, but its buffer has {memory.nbytes}"
            )
        return geometry, memory

    def _view(self, name: str, rank: int | None = None) -> np.ndarray[Any, Any]:
        _, memory = self._padded(name)
        shape, strides, dtype, offset = self._described(name, memory.nbytes, rank)
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, memory.array, offset, strides)

    def _on_device(self, name: str, rank: int | None = None) -> Any:
        memory = self._device_memory()
        if memory is None or memory.mapping:
            return None
        shape, strides, dtype, offset = self._described(name, memory.nbytes, rank)
        return memory.operand(name, offset, (shape, strides, dtype.itemsize), dtype)

    def _meaning_of_codes(self) -> object:
        info = self.info()
        return info.quantization_info() if is_quantized(info.data_type()) else None

    def _described(self, name: str, nbytes: int, rank: int | None) -> tuple[Slots, Slots, np.dtype[Any], int]:
        """The shape, strides, dtype and offset of the elements as an array, in a buffer of `nbytes`."""
        info = self.info()
        geometry = info._geometry()
        if geometry.data_type is DataType.UNKNOWN:
            raise RuntimeError(f"{name} has no shape or type yet; call init() on its allocator")
        dtype = numpy_dtype(geometry.data_type) if info._root._dtype is None else info._root._dtype
        inner = (geometry.channels,) if dtype.itemsize < geometry.itemsize else ()
        fits = rank is not None and info._shape._needed() <= rank - len(inner) <= MAX_DIMS
        shape = info._shape.to_numpy(rank - len(inner) if rank is not None and fits else None)
        known = len(info._root._strides)  # Outer extents of 1 have no stride in ACL.
        strides = Strides(*[geometry.strides[d] if d < known else nbytes for d in IDENTITY[: len(shape)]])
        steps = strides.to_numpy() + (dtype.itemsize,) * len(inner)
        return shape + inner, steps, dtype, geometry.offset


IImage = ITensor


class Tensor(ITensor):
    """A tensor whose allocator owns or borrows host memory.

    >>> frame = np.zeros((48, 80), np.uint8)[:, :64]  # Rows are 80 bytes apart.
    >>> tensor = Tensor.from_numpy(frame)
    >>> tensor.info().tensor_shape(), tensor.info().strides_in_bytes()
    (TensorShape(64, 48), Strides(1, 80))
    >>> np.shares_memory(np.asarray(tensor), frame)
    True
    """

    def __init__(self) -> None:
        self._allocator = TensorAllocator()

    @classmethod
    def from_numpy(cls, array: Any) -> "Tensor":
        """A tensor over the memory of an array or a PyTorch tensor, with any strides. It keeps that alive.

        Booleans count as U8, and complex numbers as two channels. `numpy.asarray` gives back the
        array's own dtype and rank.
        """
        view = borrow(array, "array")
        (data_type, channels), shape = from_dtype(view.dtype), TensorShape.from_numpy(view.shape)
        memory, first = spanned(view)
        tensor = cls()
        info = tensor._allocator.info()
        if view.flags.c_contiguous:
            info.init(shape, channels, data_type)
        else:
            info.init(shape, channels, data_type, Strides.from_numpy(view.strides), first, memory.nbytes)
        info._dtype = view.dtype
        tensor._allocator._hold(memory)
        return tensor

    def allocator(self) -> TensorAllocator:
        return self._allocator

    def info(self) -> TensorInfo:
        return self._allocator._info

    def buffer(self) -> Bytes | None:
        return self._allocator.data()

    def _memory(self) -> Memory | None:
        return self._allocator._memory

    def _located(self, name: str) -> tuple[Geometry, Memory]:
        allocator = self._allocator  # Three calls fewer, which tiny runs notice.
        memory = allocator._memory
        return super()._located(name) if memory is None else (allocator._info._frozen, memory)


class SubTensor(ITensor):
    """`tensor_shape` elements of `parent`, from `coords`, in the parent's memory. See `SubTensorInfo`."""

    def __init__(
        self, parent: ITensor, tensor_shape: TensorShape, coords: Coordinates, extend_parent: bool = False
    ) -> None:
        self._parent = as_tensor(parent, "parent")
        self._info = SubTensorInfo(parent.info(), tensor_shape, coords, extend_parent)

    def parent(self) -> ITensor:
        return self._parent

    def info(self) -> SubTensorInfo:
        self._info._parent = self._parent.info()  # `soft_init` may have replaced it.
        return self._info

    def buffer(self) -> Bytes | None:
        return self._parent.buffer()

    def _memory(self) -> Memory | None:
        return self._parent._memory()

    def _device_memory(self) -> Any:
        return self._parent._device_memory()


def as_tensor(value: Any, name: str) -> ITensor:
    return expect(value, ITensor, name)  # type: ignore[type-abstract]
