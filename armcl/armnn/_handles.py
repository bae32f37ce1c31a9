"""Tensor handles: an info, with memory that is owned or borrowed."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from armcl._acl.core.arguments import expect
from armcl._acl.core.datatypes import numpy_dtype
from armcl._arrays.memory import Bytes, zeroed
from armcl._functions.copies import copy
from armcl.armnn._tensors import (
    BaseTensor,
    DataType,
    GetUnpaddedTensorStrides,
    InvalidArgumentException,
    TensorInfo,
    TensorShape,
    memory_for,
    storage,
)


class ConstTensorHandle(ABC):
    """A copy of an info, and memory to read, if there is any yet."""

    def __init__(self, tensorInfo: TensorInfo) -> None:
        self._info = TensorInfo(expect(tensorInfo, TensorInfo, "tensorInfo"))
        self._memory: Bytes | None = None

    @abstractmethod
    def Allocate(self) -> None: ...

    def GetTensorInfo(self) -> TensorInfo:
        """A copy of the info."""
        return TensorInfo(self._info)

    def GetShape(self) -> TensorShape:
        return self._info.GetShape()

    def GetStrides(self) -> TensorShape:
        return GetUnpaddedTensorStrides(self._info)

    def GetConstTensor(self, dtype: Any = None) -> np.ndarray[Any, Any] | None:
        """A flat, read-only view of the memory as `dtype`, C++'s `T`, or as bytes; None if there is none."""
        view = self._typed(dtype)
        if view is not None:
            view.flags.writeable = False
        return view

    def Map(self, blocking: bool = True) -> Bytes | None:
        """The memory as a 1-D uint8 array, or None."""
        return self._typed(None)

    def Unmap(self) -> None:  # noqa: B027
        """Host memory needs no unmapping."""

    def Manage(self) -> None:  # noqa: B027
        """These handles belong to no memory manager."""

    def GetParent(self) -> None:  # noqa: B027
        """These handles are never part of another."""

    def Import(self, memory: Any, source: Any = None) -> bool:
        """These handles cannot import; a passthrough handle borrows memory instead."""
        return False

    def _typed(self, dtype: Any) -> np.ndarray[Any, Any] | None:
        data_type = self._info.GetDataType()
        suitable = [numpy_dtype(storage(data_type)), *[np.dtype(bool)] * (data_type is DataType.Boolean)]
        if dtype is not None and np.dtype(dtype) not in suitable:
            raise InvalidArgumentException(
                f"{np.dtype(dtype)} does not suit a tensor of {data_type.name}; ask for {suitable[0]}"
            )
        return None if self._memory is None else self._memory.view(np.uint8 if dtype is None else dtype)


class TensorHandle(ConstTensorHandle):
    """A handle whose memory may be written."""

    def GetTensor(self, dtype: Any = None) -> np.ndarray[Any, Any] | None:
        """As `GetConstTensor`, but writable."""
        return self._typed(dtype)


class ScopedTensorHandle(TensorHandle):
    """Owns its memory. From an info it has none until `Allocate`; from a tensor or a handle, it is a copy.

    >>> handle = ScopedTensorHandle(TensorInfo([2, 3], DataType.Signed32))
    >>> handle.Allocate()
    >>> handle.CopyInFrom(np.arange(6, dtype=np.int32))
    >>> ScopedTensorHandle(handle).GetConstTensor(np.int32).tolist()
    [0, 1, 2, 3, 4, 5]
    """

    def __init__(self, source: TensorInfo | BaseTensor | ConstTensorHandle) -> None:
        if isinstance(source, (BaseTensor, ConstTensorHandle)):
            super().__init__(source._info)
            self.assign(source)
        else:
            super().__init__(source)

    def Allocate(self) -> None:
        if self._memory is not None:
            raise InvalidArgumentException("the handle already has memory; Allocate may be called only once")
        self._memory = zeroed(self._info.GetNumBytes()).array

    def CopyInFrom(self, memory: Any) -> None:
        """Fill the tensor from the first `GetNumBytes()` bytes of an array or buffer."""
        copy(memory_for(self._info, memory, False), out=self._allocated())

    def CopyOutTo(self, memory: Any) -> None:
        """Write the tensor to the first `GetNumBytes()` bytes of an array or buffer."""
        copy(self._allocated(), out=memory_for(self._info, memory, True))

    def assign(self, other: BaseTensor | ConstTensorHandle) -> "ScopedTensorHandle":
        """C++'s `=`: take a copy of another's data, which must be of the same size, and keep this info."""
        if not isinstance(other, (BaseTensor, ConstTensorHandle)):
            raise TypeError(f"a handle is assigned from a handle or a tensor, not {type(other).__name__}")
        if other._memory is None:
            self._memory = None
        elif other is not self:
            have, room = other._info.GetNumBytes(), self._info.GetNumBytes()
            if have != room:
                raise InvalidArgumentException(f"cannot assign {have} bytes to a handle of {room}")
            self._memory = copy(other._memory, out=zeroed(room).array)
        return self

    def __copy__(self) -> "ScopedTensorHandle":
        return ScopedTensorHandle(self)

    def _allocated(self) -> Bytes:
        if self._memory is None:
            raise RuntimeError("the handle has no memory; call Allocate() first")
        return self._memory


class ConstPassthroughTensorHandle(ConstTensorHandle):
    """Borrows the caller's memory to read, and keeps it alive."""

    def __init__(self, tensorInfo: TensorInfo, mem: Any = None) -> None:
        super().__init__(tensorInfo)
        self._memory = None if mem is None else memory_for(self._info, mem, isinstance(self, TensorHandle))

    def Allocate(self) -> None:
        raise InvalidArgumentException(f"a {type(self).__name__} borrows its memory and cannot allocate any")


class PassthroughTensorHandle(ConstPassthroughTensorHandle, TensorHandle):
    """Borrows the caller's memory to read and write, and keeps it alive."""


class ManagedConstTensorHandle:
    """Maps a handle on request, and unmaps it at the end of a `with` block. The handle may be None."""

    def __init__(self, ptr: ConstTensorHandle | None) -> None:
        self._handle = None if ptr is None else expect(ptr, ConstTensorHandle, "ptr")  # type: ignore[type-abstract]
        self._mapped = False

    def Map(self, blocking: bool = True) -> Bytes | None:
        memory = self._present().Map(blocking)
        self._mapped = True
        return memory

    def Unmap(self) -> None:
        if self._mapped:
            self._present().Unmap()
            self._mapped = False

    def IsMapped(self) -> bool:
        return self._mapped

    def GetTensorInfo(self) -> TensorInfo:
        return self._present().GetTensorInfo()

    def __enter__(self) -> "ManagedConstTensorHandle":
        return self

    def __exit__(self, *exception: object) -> None:
        self.Unmap()

    def _present(self) -> ConstTensorHandle:
        if self._handle is None:
            raise RuntimeError("this ManagedConstTensorHandle was given None, so it has no tensor")
        return self._handle
