"""The OpenCL context, queue and programs that CL tensors and kernels use. The objects are pyopencl's."""

from typing import Any

from armcl._acl.runtime.pack import ITensorPack
from armcl._process import forks
from armcl._process.loading import importing


def launcher() -> Any:
    """The OpenCL back end. Without pyopencl, this raises an ImportError that names the extra."""
    with importing:
        from armcl._gpu import opencl

    return opencl


def as_cl(value: Any, kind: str, name: str) -> Any:
    """`value`, which must be of pyopencl's class `kind`."""
    if not isinstance(value, getattr(launcher().cl, kind)):
        raise TypeError(f"{name} must be a pyopencl.{kind}, not {type(value).__name__}")
    return value


def _device_in(context: Any, device: Any) -> Any:
    devices = as_cl(context, "Context", "context").devices
    if device is not None and as_cl(device, "Device", "device") not in devices:
        raise ValueError(
            f"device {device.name!r} is not in the context, which has {[d.name for d in devices]}"
        )
    return devices[0] if device is None else device


class CLScheduler:
    """The context and the queue of every CL tensor and function. `CLScheduler.get()` is the only one.

    If nothing has initialised it by the time it is needed, it calls `default_init` itself.
    """

    _queue: Any = None
    _lock = forks.Lock()

    def __new__(cls) -> "CLScheduler":
        return _SCHEDULER

    @staticmethod
    def get() -> "CLScheduler":
        return _SCHEDULER

    def default_init(self) -> None:
        """Unless initialised, use the device that PYOPENCL_CTX names, or the first GPU, or any device."""
        with self._lock:
            if self._queue is None:
                self.init(launcher().default_context())

    def default_init_with_context(self, device: Any, ctx: Any) -> None:
        """Unless initialised, use a new queue on this device and context."""
        with self._lock:
            if self._queue is None:
                self.init(ctx, None, device)

    def init(self, context: Any, queue: Any = None, device: Any = None) -> None:
        """Use this context and queue from now on. Without a queue, one is made on `device`."""
        chosen = _device_in(context, device)
        if queue is None:
            with launcher().reporting(f"making a queue on {chosen.name}"):
                queue = launcher().cl.CommandQueue(context, chosen)
        elif as_cl(queue, "CommandQueue", "queue").context != context or device not in (None, queue.device):
            raise ValueError("the queue belongs to another context or device; make it from those given")
        self._queue = queue

    def is_initialised(self) -> bool:
        return self._queue is not None

    def context(self) -> Any:
        return self.queue().context

    def queue(self) -> Any:
        if self._queue is None:
            self.default_init()
        return self._queue

    def set_queue(self, queue: Any) -> None:
        """Use this queue, and its context, from now on."""
        self._queue = as_cl(queue, "CommandQueue", "queue")

    def enqueue_op(self, kernel: Any, tensors: ITensorPack, flush: bool = True) -> None:
        """Queue a configured CL kernel over its whole window."""
        kernel.run_op(tensors, kernel.window(), self.queue())
        if flush:
            self.queue().flush()

    def sync(self) -> None:
        """Wait until all that is in the queue has run."""
        with launcher().reporting("waiting for the queue"):
            self.queue().finish()


_SCHEDULER = object.__new__(CLScheduler)


class CLCompileContext:
    """The programs built for one device in one context; by default, the scheduler's.

    All compile contexts of a device and context share their programs with each other and with
    `armcl.permute`, so nothing is built twice.
    """

    def __init__(self, context: Any = None, device: Any = None) -> None:
        if context is None:
            queue = CLScheduler.get().queue()
            context, device = queue.context, queue.device if device is None else device
        self._device = launcher().device(context, _device_in(context, device))

    def context(self) -> Any:
        return self._device.context

    def get_device(self) -> Any:
        return self._device.device

    def get_built_programs(self) -> dict[str, Any]:
        """The cache: each `pyopencl.Program`, under its name and build options."""
        programs, options = dict(self._device.programs), self._device.options
        return {"_".join([str(rule or "permute"), *options]): program for rule, program in programs.items()}
