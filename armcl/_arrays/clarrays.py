"""pyopencl's arrays, and the memory of CLTensors. Imported only once the caller has passed one."""

from collections.abc import Callable, Sequence
from operator import index
from typing import Any

import numpy as np
from pyopencl import Buffer, CommandQueue, Event, command_queue_properties, enqueue_barrier, enqueue_marker
from pyopencl.array import Array

from armcl._arrays.devices import DeviceOperand
from armcl._arrays.operand import Operand
from armcl._gpu import opencl
from armcl._gpu.calls import Call, CopyConstants, DeviceSide
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span, reach

_OUT_OF_ORDER = command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class OpenclOperand(DeviceOperand):
    """Elements `offset` bytes into a buffer, which is None if there are none.

    `array` has pyopencl's `events` and `add_event`, through which work on it stays in order.
    """

    device: opencl.OpenclDevice

    def __init__(
        self,
        array: Array,
        buffer: Buffer | None,
        offset: int,
        layout: RawLayout,
        dtype: object,
        queue: CommandQueue,
        name: str,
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

    def part(self, offset: int, layout: RawLayout) -> Operand:
        part: Any = super().part(offset, layout)
        part.where = self.where[0], self.where[1] + offset
        return part  # type: ignore[no-any-return]

    def upload(self, data: bytes) -> Operand:
        buffer, layout = self.device.holding(data), Layout.dense((len(data),), 1)
        array = Array(self.queue, layout.shape, np.uint8, data=buffer)
        return OpenclOperand(array, buffer, 0, layout, array.dtype, self.queue, "a constant")

    def receive(self, launch: Any, src: DeviceSide, bound: CopyConstants | None) -> None:
        sides = self, src, *(bound.sides if bound else ())
        self._in_order(
            sides, lambda after: self.device.launch(launch, src.where, self.where, self.queue, after, bound)
        )

    def start(self, call: Call) -> None:
        self._in_order(call.sides, lambda after: self.device.start(call, self.queue, after))

    def _in_order(self, sides: Sequence[Any], enqueue: Callable[[list[Event]], Event]) -> None:
        """`Array.set` and memory pools ignore `events`, and count on the order of their own queue."""
        after = [event for side in sides for event in side.array.events]
        others = [side.queue for side in sides if side.queue is not self.queue and side.queue != self.queue]
        unordered = self.queue.properties & _OUT_OF_ORDER
        for queue in others:  # One queue may wait only for what another has sent to the device.
            after.append(enqueue_marker(queue))
            queue.flush()
        if unordered:
            after.append(enqueue_marker(self.queue))
        event = enqueue(after)
        if unordered:
            enqueue_barrier(self.queue, [event])
        for queue in others:
            self.queue.flush()
            enqueue_barrier(queue, [event])
        for array in [side.array for side in sides]:  # Whoever overwrites a source must wait, too.
            # pyopencl blocks on a list that grows long, so drop what this event implies. Events of
            # subclasses stay: one that guards host memory would block as it is dropped.
            array.events[:] = [old for old in array.events if type(old) is not Event or old not in after]
            array.add_event(event)

    def place(self) -> str:
        return f"{self.device.name} in context {self.queue.context.int_ptr:#x}"


def source(x: Array) -> OpenclOperand:
    return _operand(x, x.queue, "x").for_reading()


def destination(out: Array, src: Operand) -> OpenclOperand:
    return _operand(out, out.queue or getattr(src, "queue", None), "out").for_writing()


def _operand(array: Array, queue: CommandQueue | None, name: str) -> OpenclOperand:
    if queue is None:
        raise ValueError(f"{name} is a pyopencl array without a queue; pass {name}.with_queue(queue)")
    if array.dtype.hasobject:
        raise TypeError(f"{name} has dtype {array.dtype}, whose elements cannot be moved as bytes")
    layout = Layout.of(array.shape, array.strides, array.dtype.itemsize)
    return OpenclOperand(array, array.base_data, index(array.offset), layout, array.dtype, queue, name)
