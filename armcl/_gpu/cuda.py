"""Launch jobs through CUDA. Imported only once the caller has passed a CUDA array.

cuda.core compiles and loads the kernels. Its `launch` takes no structure by value, so launches go
through the driver bindings that it is built on.
"""

import threading
from array import array
from ctypes import c_char_p, c_void_p, cast
from functools import cache
from typing import Any

from armcl._gpu.job import Job
from armcl._gpu.programs import kernels, source
from armcl._gpu.schedule import LANES, Limits
from armcl._plan.conversion import Rule

try:
    from cuda import core
    from cuda.bindings import driver
    from cuda.core.utils import StridedMemoryView
except ImportError as error:
    raise ImportError(
        f"armcl needs cuda.core for arrays on a CUDA device ({error}); install 'armcl[cuda12]' or "
        "'armcl[cuda13]', whichever matches the CUDA of your array library"
    ) from error

LEGACY_STREAM = 1  # The protocols' number for the default stream, which libraries also call 0.


class _Arguments(threading.local):
    """Pointers to a kernel's three arguments, then the first two of those. A launch copies them."""

    def __init__(self) -> None:
        words = array("Q", [0] * 5)
        address = words.buffer_info()[0]
        words[0], words[1] = address + 24, address + 32
        self.block = words, address


_ARGUMENTS = _Arguments()


class Device:
    """One GPU, in the primary context that PyTorch and CuPy also use."""

    def __init__(self, index: int) -> None:
        try:
            device = core.Device(index)
            self.index, self.name, self._arch = index, f"cuda:{index} ({device.name})", device.arch
            properties = device.properties
            self.limits = Limits(
                LANES, properties.max_shared_memory_per_block, properties.multiprocessor_count
            )
            self._context = _checked(driver.cuDevicePrimaryCtxRetain(index))
        except Exception as error:
            raise RuntimeError(
                f"CUDA device {index} cannot be used ({error}); check the driver with nvidia-smi, and that "
                "armcl's extra (cuda12 or cuda13) is not newer than the CUDA version shown there"
            ) from error
        self._functions: dict[Rule | None, dict[str, Any]] = {}
        self._lock = threading.Lock()

    def prepare(self, job: Job) -> tuple[Any, ...]:
        """What `launch` needs of a job."""
        return self._functions[job.rule][job.kernel], job, cast(c_char_p(job.table), c_void_p).value

    def launch(self, prepared: tuple[Any, ...], src: int, dst: int, stream: int) -> None:
        function, (kernel, groups, lanes, local_bytes, _, _), table = prepared
        words, address = _ARGUMENTS.block
        words[2], words[3], words[4] = table, src, dst
        # The caller's thread may have another context, or none.
        elsewhere = driver.cuCtxGetCurrent()[1] != self._context
        if elsewhere:
            driver.cuCtxPushCurrent(self._context)
        try:
            (status,) = driver.cuLaunchKernel(
                function, groups, 1, 1, lanes, 1, 1, local_bytes, stream, address, 0
            )
        finally:
            if elsewhere:
                driver.cuCtxPopCurrent()
        if status:
            raise RuntimeError(
                f"kernel {kernel} did not start on {self.name}: {status.name}. CUDA may be reporting a fault "
                "of earlier work; run with CUDA_LAUNCH_BLOCKING=1 to find it"
            )

    def order(self, first: int, then: int) -> None:
        """Make the stream `then` wait for what the stream `first` holds now. The host does not wait."""
        if (first or LEGACY_STREAM) == (then or LEGACY_STREAM):
            return
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            event = _checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            try:
                _checked(driver.cuEventRecord(event, first))
                _checked(driver.cuStreamWaitEvent(then, event, 0))
            finally:
                driver.cuEventDestroy(event)
        finally:
            driver.cuCtxPopCurrent()

    def build(self, rule: Rule | None = None) -> None:
        """Load a whole program at once: loading a kernel could wait for the device, or break a capture."""
        with self._lock:
            if rule not in self._functions:
                self._load(rule)

    def _load(self, rule: Rule | None) -> None:
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            module = compiled(self._arch, rule)
            found = {name: module.get_kernel(name) for name in kernels(rule)}
            self._functions[rule] = {
                name: _checked(driver.cuKernelGetFunction(kernel.handle)) for name, kernel in found.items()
            }
        except Exception as error:
            raise RuntimeError(
                f"armcl's kernels could not be built for {self.name} ({error}); install the extra, "
                "'armcl[cuda12]' or 'armcl[cuda13]', that matches your driver and supports this GPU"
            ) from error
        finally:
            driver.cuCtxPopCurrent()


@cache
def compiled(arch: str, rule: Rule | None = None) -> Any:
    """Machine code of a program, which the cache keeps loaded. It needs no GPU."""
    options = core.ProgramOptions(arch=f"sm_{arch}", fma=False)
    return core.Program(source(rule), "c++", options).compile("cubin")


def device_of(address: int) -> int:
    """The number of the device that holds an address."""
    try:
        _checked(driver.cuInit(0))
        ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return int(_checked(driver.cuPointerGetAttribute(ordinal, address)))
    except Exception as error:
        raise RuntimeError(
            f"no CUDA device holds address {address:#x} ({error}); check the driver with nvidia-smi, "
            "and that the array has not been freed"
        ) from error


def view_of(x: Any, stream: int) -> Any:
    """Where a DLPack producer's array lies. It is ready for work on `stream`."""
    return StridedMemoryView.from_dlpack(x, stream)


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(f"the CUDA driver reports {result[0].name}")
    return result[-1]
