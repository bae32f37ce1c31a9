"""CuPy arrays. Imported only once the caller has passed one."""

from typing import Any

import cupy

from armcl._arrays.devices import CudaOperand, cuda_device
from armcl._arrays.operand import Operand
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, Span, reach

# Memory that CuPy did not allocate. Its `ptr` and `size` describe the first array over it, if anything.
_BORROWED = ("UnownedMemory", "DLPackMemory")
_IN_GRAPHS: list[Operand] = []  # A graph writes to its scratch at every replay, and CuPy does not know that.


class CupyOperand(CudaOperand):
    __slots__ = ("device",)

    def __init__(self, array: Any, name: str) -> None:
        if type(array) is not cupy.ndarray:  # A subclass may answer with anything.
            array = cupy.ndarray.view(array, type=cupy.ndarray)
        pointer = array.data
        self.array, self.dtype, self.address = array, array.dtype, pointer.ptr
        self.layout = array.shape, array.strides, array.itemsize
        self.device = cuda_device(pointer.device_id)
        memory, (start, stop) = pointer.mem, reach(self.layout)
        first = self.address - memory.ptr
        if first + start < 0 or first + stop > memory.size:
            if type(memory).__name__ not in _BORROWED:
                check_bounds(name, Span(first + start, first + stop), Span(0, memory.size))
            elif start < stop:
                self.check_allocation(name)

    def allocate(self, shape: tuple[int, ...], order: str, dtype: Any) -> tuple[Any, int]:
        if dtype.itemsize == 1 and dtype.type.__module__ == "ml_dtypes":  # CuPy holds these, but makes none.
            raw, address = self.allocate(shape, order, cupy.dtype("uint8"))
            return cupy.ndarray(shape, dtype, raw.data, raw.strides), address
        if cupy.cuda.runtime.getDevice() == self.device.index:
            array = cupy.ndarray(shape, dtype, order=order)
        else:
            with cupy.cuda.Device(self.device.index):
                array = cupy.ndarray(shape, dtype, order=order)
        return array, array.data.ptr

    def scratch(self, layout: Layout) -> Operand:
        new = super().scratch(layout)
        if cupy.cuda.get_current_stream(self.device.index).is_capturing():
            _IN_GRAPHS.append(new)
        return new

    def stream(self) -> int:
        return int(cupy.cuda.get_current_stream(self.device.index).ptr)


def source(x: Any) -> CupyOperand:
    return CupyOperand(x, "x")


def destination(out: Any, src: Operand) -> CupyOperand:
    return CupyOperand(out, "out")
