"""Tensors in the memory of an OpenCL device."""

from typing import Any

import numpy as np

from armcl._acl.core.geometry import Geometry
from armcl._acl.core.info import TensorInfo
from armcl._acl.core.status import Status, status_of
from armcl._acl.runtime.allocator import DEFAULT_ALIGNMENT, ITensorAllocator
from armcl._acl.runtime.cl_runtime import CLScheduler, as_cl, launcher
from armcl._acl.runtime.tensor import ITensor
from armcl._arrays.memory import Bytes, Memory, zeroed
from armcl._plan.layout import RawLayout
from armcl._process.loading import importing


class DeviceMemory:
    """A buffer, the last work queued on it, and its bytes on the host while it is mapped."""

    def __init__(self, buffer: Any, nbytes: int, queue: Any) -> None:
        self.buffer, self.nbytes, self._queue = buffer, nbytes, queue
        self.events: list[Any] = []
        self.mapping: Memory | None = None

    def add_event(self, event: Any) -> None:
        self.events = [event]  # It has waited for those before it.

    def queue(self, given: Any = None) -> Any:
        """`given`, or the scheduler's queue, or if that has moved to another context, the one it had."""
        if given is None:
            current = CLScheduler.get().queue()
            return current if current.context == self._queue.context else self._queue
        if as_cl(given, "CommandQueue", "the queue").context != self._queue.context:
            raise ValueError(
                "the queue is in another OpenCL context than the tensor's memory; "
                "use CLScheduler.get().queue(), or initialise the scheduler before you allocate"
            )
        return given

    def operand(self, name: str, offset: int, layout: RawLayout, dtype: Any, queue: Any = None) -> Any:
        with importing:
            from armcl._arrays.clarrays import OpenclOperand  # Imports pyopencl.

        if self.mapping is not None:
            raise RuntimeError(f"{name} is mapped, so the device may not use it; call unmap() first")
        queue = self.queue(queue)
        for event in self.events:
            if event.command_queue != queue:  # One queue may wait only for what another has sent.
                event.command_queue.flush()
        return OpenclOperand(self, self.buffer, offset, layout, dtype, queue, name)

    def copy(self, queue: Any, to: Any, source: Any, blocking: bool) -> None:
        opencl = launcher()
        with opencl.reporting(f"copying {self.nbytes:,} bytes between host and device"):
            self.add_event(
                opencl.cl.enqueue_copy(queue, to, source, wait_for=self.events, is_blocking=blocking)
            )


class CLTensorAllocator(ITensorAllocator):
    """A buffer in the scheduler's context.

    A mapping is a copy on the host, which `unmap` writes back. A view of it therefore never dangles.
    """

    def __init__(self) -> None:
        super().__init__()
        self._device: DeviceMemory | None = None

    def data(self) -> Bytes | None:
        """All the bytes while they are mapped; otherwise None."""
        mapping = self._device and self._device.mapping
        return mapping.array[:] if mapping else None

    def cl_data(self) -> Any:
        """The `pyopencl.Buffer`, or None if there is no memory."""
        return self._device and self._device.buffer

    def allocate(self) -> None:
        opencl, queue, nbytes, memory = launcher(), CLScheduler.get().queue(), self._info.total_size(), None
        if nbytes:
            device = opencl.device(queue.context, queue.device)
            memory = DeviceMemory(device.allocate(nbytes), nbytes, queue)
            # Drivers put off an allocation until its first use, so this also finds out whether it fits.
            with opencl.reporting(f"allocating {nbytes:,} bytes on {device.name}"):
                opencl.cl.enqueue_fill_buffer(queue, memory.buffer, zeroed(1).array, 0, nbytes).wait()
        self._device = memory
        self._bind(nbytes)

    def free(self) -> None:
        self._device = None
        self._bind(None)

    def import_memory(self, buffer: Any) -> Status:
        """Use a `pyopencl.Buffer` of the scheduler's context as the tensor's bytes, padding included.

        Nothing is copied. If the buffer will not do, the status says why and the tensor stays as it was.
        """
        return status_of("import_memory", self._import, buffer)

    def map(self, q: Any = None, blocking: bool = True) -> Bytes | None:
        """Bring the bytes to the host, after all work on them. If not `blocking`, wait for the queue next."""
        memory = self._device
        if memory is None:
            if self._info.total_size():
                raise RuntimeError(
                    "the tensor has no memory to map; call allocate() or import_memory() first"
                )
        elif memory.mapping is None:
            flags = launcher().cl.mem_flags
            if memory.buffer.flags & (flags.HOST_NO_ACCESS | flags.HOST_READ_ONLY | flags.HOST_WRITE_ONLY):
                raise ValueError(
                    "the buffer's flags limit the host's access; import one without HOST_* flags"
                )
            mapping = zeroed(memory.nbytes, self._alignment or DEFAULT_ALIGNMENT)
            memory.copy(memory.queue(q), mapping.array, memory.buffer, bool(blocking))
            memory.mapping = mapping
        return self.data()

    def unmap(self, q: Any = None, mapping: Bytes | None = None) -> None:
        """Hand the bytes back to the device. Later writes to views of them no longer reach it."""
        memory = self._device
        if memory and memory.mapping:
            memory.copy(memory.queue(q), memory.buffer, memory.mapping.array, True)
            memory.mapping = None

    def _import(self, buffer: Any) -> None:
        cl, queue, nbytes = launcher().cl, CLScheduler.get().queue(), self._info.total_size()
        if not isinstance(buffer, cl.MemoryObjectHolder) or buffer.type != cl.mem_object_type.BUFFER:
            hint = "; pass its data" if hasattr(buffer, "base_data") else ""
            raise TypeError(f"the memory must be a pyopencl.Buffer, not {type(buffer).__name__}{hint}")
        if buffer.context != queue.context:
            raise ValueError("the buffer is in another context than the scheduler; make it in its context()")
        if buffer.size < nbytes:
            raise ValueError(f"the buffer holds {buffer.size} bytes, but the tensor needs {nbytes}")
        self._device = DeviceMemory(buffer, nbytes, queue) if nbytes else None
        self._bind(nbytes)

    def _holds(self) -> bool:
        return self._device is not None or super()._holds()


class CLTensor(ITensor):
    """A tensor on an OpenCL device. Between `map` and `unmap`, it works as a `Tensor` does."""

    def __init__(self) -> None:
        self._allocator = CLTensorAllocator()

    def allocator(self) -> CLTensorAllocator:
        return self._allocator

    def info(self) -> TensorInfo:
        return self._allocator._info

    def buffer(self) -> Bytes | None:
        return self._allocator.data()

    def cl_buffer(self) -> Any:
        """The `pyopencl.Buffer`, or None if there is no memory."""
        return self._allocator.cl_data()

    def map(self, q: Any = None, blocking: bool = True) -> None:
        """Open `buffer()` and NumPy's view. Call it as `map(blocking)` or `map(queue, blocking)`."""
        self._allocator.map(*((None, bool(q)) if isinstance(q, int) else (q, blocking)))

    def unmap(self, q: Any = None) -> None:
        """Give the tensor back to the device, with what the host wrote."""
        self._allocator.unmap(q)

    def _device_memory(self) -> DeviceMemory | None:
        return self._allocator._device

    def _memory(self) -> Memory | None:
        memory = self._allocator._device
        return memory.mapping if memory else None


def on_device(tensor: ITensor, name: str) -> tuple[Geometry, Any]:
    """The layout and the device memory of a CLTensor, or of a sub-tensor of one. An empty one has none."""
    root, geometry, memory = tensor, tensor.info()._geometry(), tensor._device_memory()
    while hasattr(root, "parent"):
        root = root.parent()
    if not isinstance(root, CLTensor):
        raise TypeError(
            f"{name} is a {type(root).__name__} in host memory, but a CL kernel needs a CLTensor; "
            "map() one and use copy_from, or use CpuPermuteKernel or an NE function"
        )
    if memory is None and 0 not in geometry.shape:
        raise RuntimeError(f"{name} has no memory; call allocate() or import_memory() on its allocator")
    return geometry, memory


def values_of(tensor: ITensor, name: str) -> list[Any]:
    """The elements of a small tensor on any device, x fastest. This waits for the work on it."""
    memory = tensor._device_memory()
    if memory is None or memory.mapping:
        return tensor._view(name).ravel().tolist()  # type: ignore[no-any-return]
    shape, strides, dtype, offset = tensor._described(name, memory.nbytes, None)
    host = zeroed(memory.nbytes).array
    memory.copy(memory.queue(), host, memory.buffer, True)
    return np.ndarray(shape, dtype, host, offset, strides).ravel().tolist()  # type: ignore[no-any-return]
