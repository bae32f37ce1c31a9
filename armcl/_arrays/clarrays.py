"""pyopencl's arrays, and the memory of CLTensors. Imported only once the caller has passed one."""

from operator import index
from typing import Any

import numpy as np
from pyopencl import Event, enqueue_marker
from pyopencl.array import Array

from armcl._arrays.devices import DeviceOperand
from armcl._arrays.operand import Operand, reach
from armcl._gpu import opencl
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span


class OpenclOperand(DeviceOperand):
    """Elements `offset` bytes into a buffer, which is None if there are none.

    `array` has pyopencl's `events` and `add_event`, through which work on it stays in order.
    """

    def __init__(
        self, array: Any, buffer: Any, offset: int, layout: RawLayout, dtype: Any, queue: Any, name: str
    ) -> None:
        self.array, self.layout, self.dtype, self.queue = array, layout, dtype, queue
        context, memory = queue.context, opencl.Memory.of(buffer)
        self.device, self.where = opencl.device(context, queue.device), (buffer, offset)
        self.address, self.space, self.grain = memory.start + offset, memory.space, memory.grain
        self._readable, self._writable, self._name = memory.readable, memory.writable, name
        start, stop = reach(layout)
        if offset + start < 0 or offset + stop > memory.nbytes:
            check_bounds(name, Span(offset + start, offset + stop), Span(0, memory.nbytes))
        if memory.context is not None and memory.context != context:
            raise ValueError(
                f"{name} is in another OpenCL context than the queue on {self.device.name}; "
                "make all buffers and queues in one context"
            )

    def for_reading(self) -> "OpenclOperand":
        if not self._readable:
            raise ValueError(f"{self._name} is in a WRITE_ONLY buffer; make it with mem_flags.READ_WRITE")
        return self

    def for_writing(self) -> "OpenclOperand":
        if not self._writable:
            raise ValueError(f"{self._name} is in a READ_ONLY buffer; make it with mem_flags.READ_WRITE")
        return self

    def like(self, layout: Layout, order: str, dtype: Any) -> "OpenclOperand":
        allocator = getattr(self.array, "allocator", None) if isinstance(self.array, Array) else None
        nbytes = layout.span().stop
        buffer = self.device.allocate(nbytes, allocator) if nbytes else None
        dtype = np.dtype(f"V{layout.itemsize}") if dtype is None else dtype
        array = Array(self.queue, layout.shape, dtype, order, allocator, buffer)
        return OpenclOperand(array, buffer, 0, layout, dtype, self.queue, "the result")

    def receive(self, prepared: Any, src: "OpenclOperand") -> None:
        after, apart = [*src.array.events, *self.array.events], src.queue != self.queue
        if apart:  # One queue may wait only for what another has sent to the device.
            after.append(enqueue_marker(src.queue))
            src.queue.flush()
        event = self.device.launch(prepared, src.where, self.where, self.queue, after)
        if apart:
            self.queue.flush()
        for array in (self.array, src.array):  # Whoever overwrites the source must wait, too.
            # pyopencl blocks on a list that grows long, so drop what this event implies. Events of
            # subclasses stay: one that guards host memory would block as it is dropped.
            array.events[:] = [old for old in array.events if type(old) is not Event or old not in after]
            array.add_event(event)

    def place(self) -> str:
        return f"{self.device.name} in context {self.queue.context.int_ptr:#x}"


def source(x: Any) -> OpenclOperand:
    return _operand(x, x.queue, "x").for_reading()


def destination(out: Any, src: Operand) -> OpenclOperand:
    return _operand(out, out.queue or getattr(src, "queue", None), "out").for_writing()


def _operand(array: Any, queue: Any, name: str) -> OpenclOperand:
    if queue is None:
        raise ValueError(f"{name} is a pyopencl array without a queue; pass {name}.with_queue(queue)")
    if array.dtype.hasobject:
        raise TypeError(f"{name} has dtype {array.dtype}, whose elements cannot be moved as bytes")
    if len(array.shape) != len(array.strides):
        raise ValueError(
            f"{name} has shape {array.shape} but strides {array.strides}; give one for each axis"
        )
    layout = tuple(map(index, array.shape)), tuple(map(index, array.strides)), array.dtype.itemsize
    return OpenclOperand(array, array.base_data, index(array.offset), layout, array.dtype, queue, name)
