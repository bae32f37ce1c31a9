"""Allocators: a tensor's info, and the memory behind it."""

from abc import ABC, abstractmethod
from typing import Any

from armcl._acl.core.arguments import expect, integer
from armcl._acl.core.datatypes import DataType, numpy_dtype
from armcl._acl.core.dimensions import Strides, TensorShape
from armcl._acl.core.info import ITensorInfo, TensorInfo
from armcl._acl.core.info_helpers import as_info
from armcl._acl.core.status import Status, status_of
from armcl._arrays.memory import Bytes, Memory, borrow, check_axes, check_values, flat, zeroed
from armcl._plan.layout import Layout

DEFAULT_ALIGNMENT = 64  # ACL's.


class ITensorAllocator(ABC):
    """What the allocators of every device share."""

    def __init__(self) -> None:
        self._info = self._own_info = TensorInfo()
        self._alignment = 0

    def init(self, input: ITensorInfo, alignment: int = 0) -> None:
        """Keep a copy of an info, and drop any memory. An alignment of 0 asks for the default."""
        copy = TensorInfo(as_info(input, "input")).set_lock_paddings(input.lock_paddings())
        self.soft_init(self._own_info, alignment)
        self._own_info._assign(copy)  # In place, for the sub-tensors that already refer to it.

    def soft_init(self, input: TensorInfo, alignment: int = 0) -> None:
        """As `init`, but share the info itself."""
        info, alignment = expect(input, TensorInfo, "input"), integer(alignment, "alignment", 0)
        if self._holds():
            self.free()
        self._info, self._alignment = info, alignment

    def info(self) -> TensorInfo:
        return self._info

    def alignment(self) -> int:
        return self._alignment

    @abstractmethod
    def allocate(self) -> None:
        """Give the tensor `total_size()` bytes, in place of any that it had."""

    @abstractmethod
    def free(self) -> None:
        """Drop the memory, and make the info resizable again."""

    def _holds(self) -> bool:
        return self._info._capacity is not None

    def _bind(self, nbytes: int | None) -> None:
        """Tell the info how much memory it now has, so that it can refuse to outgrow it."""
        self._info._capacity = nbytes
        self._info.set_is_resizable(nbytes is None)


class TensorAllocator(ITensorAllocator):
    """Host memory. It is released when the tensor and every view of it have let go."""

    def __init__(self) -> None:
        super().__init__()
        self._memory: Memory | None = None

    def data(self) -> Bytes | None:
        """All the bytes, padding included; None if there are none."""
        return None if self._memory is None else self._memory.array[:]

    def allocate(self) -> None:
        self._hold(zeroed(self._info.total_size(), self._alignment or DEFAULT_ALIGNMENT))

    def free(self) -> None:
        self._memory = None
        self._bind(None)

    def import_memory(self, memory: Any) -> Status:
        """Use a dense array or buffer as the tensor's bytes, padding included, and keep it alive.

        Nothing is copied. If the memory is too short or misaligned, or its shape or dtype shows
        that it would be misread, the status says so and the tensor stays as it was.
        """
        return status_of("import_memory", self._import, memory)

    def _import(self, given: Any) -> None:
        info, array = self._info, borrow(given, "memory")
        try:
            memory = flat(array, "memory", info.total_size())
            if memory.nbytes and info.data_type() is not DataType.UNKNOWN:
                check_values(array, "memory", numpy_dtype(info.data_type()), info.num_channels())
                check_axes(array, "memory", _buffer_layout(info))
        except ValueError as error:
            raise ValueError(
                f"{error}. The tensor is {info._shape!r}, innermost dimension first; "
                "Tensor.from_numpy takes shape and strides from the array itself"
            ) from None
        if self._alignment and memory.address % self._alignment:
            raise ValueError(
                f"the memory is {memory.address % self._alignment} bytes past a multiple of "
                f"{self._alignment}, the alignment that init asked for"
            )
        self._hold(memory)

    def _holds(self) -> bool:
        return self._memory is not None or super()._holds()

    def _hold(self, memory: Memory) -> None:
        self._memory = memory if memory.nbytes else None
        self._bind(memory.nbytes)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle gets bytes of its own: an address means nothing there."""
        return {**vars(self), "_memory": self.data()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _memory=None)
        if state["_memory"] is not None:
            self._memory = zeroed(len(state["_memory"]), self._alignment or DEFAULT_ALIGNMENT)
            self._memory.array[:] = state["_memory"]


def _buffer_layout(info: TensorInfo) -> Layout:
    """The elements and their padding in NumPy order, with several channels as a last axis."""
    padded = TensorShape(*map(len, info._reach()))
    rank = max(len(padded), len(info._shape.to_numpy()))
    shape, strides = padded.to_numpy(rank), Strides(*info._geometry().strides[:rank]).to_numpy()
    channels, size = info.num_channels(), numpy_dtype(info.data_type()).itemsize
    return (
        Layout((*shape, channels), (*strides, size), size) if channels > 1 else Layout(shape, strides, size)
    )
