"""ACL's C interface: contexts, tensors and packs behind handles.

No call raises. One that has an out-parameter in C returns `(status, value)`, where the value is None
on failure; the others return the status. None stands for a null pointer.

>>> status, context = AclCreateContext(AclCpu)
>>> status, tensor = AclCreateTensor(context, AclTensorDescriptor(2, [5, 3], AclFloat32), True)
>>> AclGetTensorSize(tensor)
(<AclStatus.AclSuccess: 0>, 60)
>>> AclDestroyTensor(tensor) == AclDestroyContext(context) == AclSuccess
True
"""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from armcl._acl.core.arguments import MAX_DIMS, dim, expect, integer, member
from armcl._acl.core.datatypes import DataType
from armcl._acl.core.dimensions import Strides, TensorShape
from armcl._acl.core.info import TensorInfo
from armcl._acl.runtime.allocator import DEFAULT_ALIGNMENT
from armcl._acl.runtime.cl_runtime import CLScheduler
from armcl._acl.runtime.cl_tensor import CLTensor
from armcl._acl.runtime.pack import ITensorPack
from armcl._acl.runtime.tensor import Tensor
from armcl._arrays.memory import Bytes, borrow, flat


class AclStatus(IntEnum):
    """The outcome of a call. Success is 0, as in C, so it is false."""

    AclSuccess = 0
    AclRuntimeError = 1
    AclOutOfMemory = 2
    AclUnimplemented = 3
    AclUnsupportedTarget = 4
    AclInvalidTarget = 5
    AclInvalidArgument = 6
    AclUnsupportedConfig = 7
    AclInvalidObjectState = 8


class AclDataType(IntEnum):
    AclDataTypeUnknown = 0
    AclUInt8 = 1
    AclInt8 = 2
    AclUInt16 = 3
    AclInt16 = 4
    AclUint32 = 5
    AclInt32 = 6
    AclFloat16 = 7
    AclBFloat16 = 8
    AclFloat32 = 9


class AclTarget(IntEnum):
    AclCpu = 0
    AclGpuOcl = 1


class AclExecutionMode(IntEnum):
    AclPreferFastRerun = 0
    AclPreferFastStart = 1


class AclImportMemoryType(IntEnum):
    AclHostPtr = 0


class AclTensorSlot(IntEnum):
    AclSlotUnknown = -1
    AclSrc = AclSrc0 = 0
    AclSrc1 = 1
    AclDst = 30
    AclSrcVec = 256


# C's enumerators are not scoped.
(
    AclSuccess,
    AclRuntimeError,
    AclOutOfMemory,
    AclUnimplemented,
    AclUnsupportedTarget,
    AclInvalidTarget,
    AclInvalidArgument,
    AclUnsupportedConfig,
    AclInvalidObjectState,
) = AclStatus
AclDataTypeUnknown, AclUInt8, AclInt8, AclUInt16, AclInt16, AclUint32, AclInt32 = list(AclDataType)[:7]
AclFloat16, AclBFloat16, AclFloat32 = list(AclDataType)[7:]
AclCpu, AclGpuOcl = AclTarget
AclPreferFastRerun, AclPreferFastStart = AclExecutionMode
AclHostPtr = AclImportMemoryType.AclHostPtr
AclSlotUnknown, AclSrc, AclSrc1, AclDst, AclSrcVec = AclTensorSlot
AclSrc0 = AclSrc

_NAMES = ("UNKNOWN", "U8", "S8", "U16", "S16", "U32", "S32", "F16", "BFLOAT16", "F32")
_DATA_TYPES = {code: DataType[name] for code, name in zip(AclDataType, _NAMES, strict=True)}


@dataclass
class AclTensorDescriptor:
    """`shape` and `strides` list the innermost dimension first. Strides and `boffset` are in bytes.

    Without strides the elements are dense. The first one lies `boffset` bytes into the memory.
    """

    ndims: int = 0
    shape: Sequence[int] | None = None
    data_type: int = AclDataTypeUnknown
    strides: Sequence[int] | None = None
    boffset: int = 0


@dataclass
class AclAllocator:
    """Where a context's tensors get memory: `aligned_alloc(user_data, size, alignment)` if that is given,
    else `alloc(user_data, size)`. Each returns a buffer, or None on failure. The matching
    `aligned_free` or `free` gets `(user_data, buffer)` once no tensor or view uses the buffer.
    """

    alloc: Callable[[Any, int], Any] | None = None
    free: Callable[[Any, Any], object] | None = None
    aligned_alloc: Callable[[Any, int, int], Any] | None = None
    aligned_free: Callable[[Any, Any], object] | None = None
    user_data: Any = None


@dataclass
class AclContextOptions:
    """Only `allocator` counts, and only on the CPU; the rest concern operators that armcl does not have."""

    mode: int = AclPreferFastRerun
    capabilities: int = 0
    enable_fast_math: bool = False
    kernel_config_file: str | None = None
    max_compute_units: int = -1
    allocator: AclAllocator | None = None


class _Handle:
    _alive = True


class AclContext(_Handle):
    """A handle from `AclCreateContext`."""

    def __init__(self, target: int, allocator: AclAllocator | None) -> None:
        self._on_gpu, self._allocator = target == AclGpuOcl, allocator
        self._children: weakref.WeakSet[_Handle] = weakref.WeakSet()


class _Child(_Handle):
    def __init__(self, context: AclContext) -> None:
        self._context = context
        context._children.add(self)

    def _destroy(self) -> None:
        self._alive = False
        self._context._children.discard(self)


class AclTensor(_Child):
    """A handle from `AclCreateTensor`."""

    def __init__(
        self, context: AclContext, tensor: Tensor | CLTensor, descriptor: AclTensorDescriptor
    ) -> None:
        super().__init__(context)
        self._tensor, self._descriptor = tensor, descriptor

    def tensor(self) -> Tensor | CLTensor:
        """The tensor behind the handle, for armcl's kernels and for NumPy. Destroying the handle frees it."""
        return self._tensor


class AclTensorPack(_Child):
    """A handle from `AclCreateTensorPack`."""

    def __init__(self, context: AclContext) -> None:
        super().__init__(context)
        self._pack = ITensorPack()

    def get_tensor_pack(self) -> ITensorPack:
        """The pack behind the handle, for a kernel's `run_op`."""
        return self._pack


class _Failure(Exception):
    """Carries a status out of a call."""


_P = ParamSpec("_P")
_T = TypeVar("_T")
_H = TypeVar("_H", bound=_Handle)


def _with_value(call: Callable[_P, _T]) -> Callable[_P, tuple[AclStatus, _T | None]]:
    @wraps(call)
    def guarded(*arguments: _P.args, **keywords: _P.kwargs) -> tuple[AclStatus, _T | None]:
        try:
            return AclSuccess, call(*arguments, **keywords)
        except _Failure as failure:
            return failure.args[0], None
        except (MemoryError, OverflowError, ImportError):
            return AclOutOfMemory, None
        except (TypeError, ValueError, IndexError):
            return AclInvalidArgument, None
        except Exception:  # A user's allocator may raise anything.
            return AclRuntimeError, None

    return guarded


def _status_only(call: Callable[_P, None]) -> Callable[_P, AclStatus]:
    guarded = _with_value(call)
    return wraps(call)(lambda *arguments, **keywords: guarded(*arguments, **keywords)[0])


def _live(handle: Any, kind: type[_H]) -> _H:
    if not isinstance(handle, kind) or not handle._alive:
        raise _Failure(AclInvalidArgument)
    return handle


@_with_value
def AclCreateContext(target: int, options: AclContextOptions | None = None) -> AclContext:
    """A context for a target. `AclGpuOcl` uses the device of `CLScheduler`.

    That gives `AclRuntimeError` without a device and, as in ACL, `AclOutOfMemory` without the back end.
    `CLScheduler.get().default_init()` raises the same failure with what to do about it.
    """
    if not isinstance(target, AclTarget) and integer(target, "target") not in list(AclTarget):
        raise _Failure(AclUnsupportedTarget)
    options = AclContextOptions() if options is None else expect(options, AclContextOptions, "options")
    member(options.mode, AclExecutionMode, "mode")
    allocator = (
        None if options.allocator is None else replace(expect(options.allocator, AclAllocator, "allocator"))
    )
    if allocator and not callable(allocator.aligned_alloc or allocator.alloc):
        raise _Failure(AclInvalidArgument)
    if target == AclGpuOcl:
        CLScheduler.get().default_init()
    return AclContext(target, allocator)


@_status_only
def AclDestroyContext(ctx: AclContext) -> None:
    """Gives `AclInvalidObjectState`, and destroys nothing, while the context has tensors or packs."""
    if _live(ctx, AclContext)._children:
        raise _Failure(AclInvalidObjectState)
    ctx._alive = False


@_with_value
def AclCreateTensor(ctx: AclContext, desc: AclTensorDescriptor, allocate: bool = True) -> AclTensor:
    """A tensor as described, with memory of its own if `allocate` is true."""
    allocator, desc = _live(ctx, AclContext)._allocator, _cleaned(desc)
    tensor = CLTensor() if ctx._on_gpu else Tensor()
    tensor.allocator().init(_info(desc))
    if allocate and allocator and isinstance(tensor, Tensor) and tensor.info().total_size():
        _allocate_with(allocator, tensor)
    elif allocate:
        tensor.allocator().allocate()
    return AclTensor(ctx, tensor, desc)


@_with_value
def AclMapTensor(tensor: AclTensor) -> Bytes | None:
    """The tensor's memory as a uint8 array, from before `boffset`; None if it has none."""
    held = _live(tensor, AclTensor)._tensor
    if isinstance(held, CLTensor) and held.cl_buffer() is not None:
        held.map()
    return held.buffer()


@_status_only
def AclUnmapTensor(tensor: AclTensor, handle: Bytes | None = None) -> None:
    """End a mapping. On the CPU this does nothing."""
    held = _live(tensor, AclTensor)._tensor
    if isinstance(held, CLTensor):
        held.unmap()


@_status_only
def AclTensorImport(tensor: AclTensor, handle: Any, type: int = AclHostPtr) -> None:
    """Use a buffer as the tensor's memory: on `AclGpuOcl`, a `pyopencl.Buffer`.

    One that `import_memory` refuses gives `AclRuntimeError`.
    """
    if not _live(tensor, AclTensor)._tensor.allocator().import_memory(handle):
        raise _Failure(AclRuntimeError)


@_with_value
def AclGetTensorSize(tensor: AclTensor) -> int:
    """In bytes, from the start of the memory to the end of the last element."""
    return _live(tensor, AclTensor)._tensor.info().total_size()


@_with_value
def AclGetTensorDescriptor(tensor: AclTensor) -> AclTensorDescriptor:
    """A copy of the descriptor that the tensor was created with."""
    return _cleaned(_live(tensor, AclTensor)._descriptor)


@_status_only
def AclDestroyTensor(tensor: AclTensor) -> None:
    """Free the tensor. Arrays that `AclMapTensor` returned stay valid."""
    _live(tensor, AclTensor)._destroy()
    tensor._tensor.allocator().free()


@_with_value
def AclCreateTensorPack(ctx: AclContext) -> AclTensorPack:
    """An empty pack."""
    return AclTensorPack(_live(ctx, AclContext))


@_status_only
def AclPackTensor(pack: AclTensorPack, tensor: AclTensor, slot_id: int) -> None:
    """Put a tensor in a slot, in place of any that is there."""
    _live(pack, AclTensorPack)._pack.add_tensor(slot_id, _live(tensor, AclTensor)._tensor)


@_status_only
def AclPackTensors(
    pack: AclTensorPack, tensors: Sequence[AclTensor], slot_ids: Sequence[int], num_tensors: int | None = None
) -> None:
    """`AclPackTensor` for each in turn, or for the first `num_tensors`. A failure undoes none of them."""
    _live(pack, AclTensorPack)
    count = (
        max(len(tensors), len(slot_ids)) if num_tensors is None else integer(num_tensors, "num_tensors", 0)
    )
    if count > min(len(tensors), len(slot_ids)):
        raise _Failure(AclInvalidArgument)
    for i in range(count):
        pack._pack.add_tensor(slot_ids[i], _live(tensors[i], AclTensor)._tensor)


@_status_only
def AclDestroyTensorPack(pack: AclTensorPack) -> None:
    """Destroy the pack, but not its tensors."""
    _live(pack, AclTensorPack)._destroy()
    pack._pack = ITensorPack()


def _cleaned(desc: AclTensorDescriptor) -> AclTensorDescriptor:
    """A checked copy, with lists of exactly `ndims` integers."""
    ndims = dim(expect(desc, AclTensorDescriptor, "desc").ndims, "ndims", MAX_DIMS + 1)

    def listed(values: Any) -> list[int]:
        return [integer(values[d], "an entry of a descriptor") for d in range(ndims)]

    data_type = member(desc.data_type, AclDataType, "data_type")
    strides = None if desc.strides is None else listed(desc.strides)
    return AclTensorDescriptor(
        ndims, listed(desc.shape), data_type, strides, integer(desc.boffset, "boffset", 0)
    )


def _info(desc: AclTensorDescriptor) -> TensorInfo:
    shape, data_type = TensorShape(*desc.shape or ()), _DATA_TYPES[AclDataType(desc.data_type)]
    info = TensorInfo(shape, 1, data_type)
    if shape.total_size() and (desc.strides or desc.boffset):
        strides = Strides(*desc.strides) if desc.strides else info.strides_in_bytes()
        end = info._geometry()._replace(strides=strides._slots, offset=desc.boffset).span().stop
        info.init(shape, 1, data_type, strides, desc.boffset, end)
    return info


def _allocate_with(allocator: AclAllocator, tensor: Tensor) -> None:
    size, data, buffer, release = tensor.info().total_size(), allocator.user_data, None, allocator.free
    if allocator.aligned_alloc:
        buffer, release = allocator.aligned_alloc(data, size, DEFAULT_ALIGNMENT), allocator.aligned_free
    elif allocator.alloc:
        buffer = allocator.alloc(data, size)
    if buffer is None:
        raise _Failure(AclOutOfMemory)
    with suppress(TypeError, ValueError, BufferError):  # Fresh memory holds no values, so any dtype will do.
        tensor.allocator()._hold(flat(borrow(buffer, "buffer"), "buffer", size))
    memory = tensor._memory()
    if memory is None:
        if release:
            release(data, buffer)
        raise _Failure(AclOutOfMemory)
    if release:
        weakref.finalize(memory.array, release, data, buffer)  # Every view refers to that array.


__all__ = sorted(name for name in dir() if name.startswith("Acl"))
