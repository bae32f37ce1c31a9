"""Launch kernels through CUDA. Imported only once the caller has passed a CUDA array.

cuda.core compiles and loads the kernels. Its `launch` takes no structure by value, and the bindings that
it is built on take microseconds to convert their arguments, so launches call the driver through ctypes.
"""

import threading
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_void_p, cast
from functools import cache
from typing import Any

from armcl._gpu.calls import Call, CopyConstants
from armcl._gpu.device import Device
from armcl._gpu.launch import Launch
from armcl._gpu.schedule import LANES, Limits
from armcl._gpu.sources import CUDA_TABLE_BYTES, SLOTS, Key, kernels, source
from armcl._plan.extents import round_up
from armcl._plan.layout import Span
from armcl._process import forks

try:
    from cuda import core
    from cuda.bindings import driver
except ImportError as error:
    raise ImportError(
        f"armcl needs cuda.core for arrays on a CUDA device ({error}); install 'armcl[cuda12]' or "
        "'armcl[cuda13]', whichever matches the CUDA of your array library"
    ) from error

LEGACY_STREAM = 1  # The protocols' number for the default stream, which libraries also call 0.
_POINTER_ATTRIBUTES = [
    f"CU_POINTER_ATTRIBUTE_{name}" for name in ("DEVICE_ORDINAL", "RANGE_START_ADDR", "RANGE_SIZE")
]


# Bytes from the host travel as arguments, which a captured graph keeps and a copy's source would not be.
_DEPOSIT_BYTES, _DEPOSIT_LANES = 4000, 256
_DEPOSIT = f"""
struct Words {{ unsigned word[{_DEPOSIT_BYTES // 4}]; }};
extern "C" __global__ void deposit(size_t count, unsigned *to, const Words words) {{
    for (size_t i = threadIdx.x; i < count; i += blockDim.x) to[i] = words.word[i];
}}
"""
_RESIDENT_BYTES, _RESIDENT_GRAIN = 2 << 20, 256  # For the tables of about 200 sizes of frame.


class _Arguments(threading.local):
    """Pointers to a kernel's arguments, as dialects.cl lists them, and then the four that are addresses.

    A launch copies as many as its kernel has.
    """

    def __init__(self) -> None:
        words = array("Q", [0] * 10)
        address = words.buffer_info()[0]
        words[0], words[1], words[3], words[4] = range(address + 48, address + 80, 8)
        context, stream = c_void_p(), c_void_p()
        self.block = words, c_void_p(address), context, byref(context), stream


_ARGUMENTS = _Arguments()


class CudaDevice(Device):
    """One GPU, in the primary context that PyTorch and CuPy also use."""

    slots = SLOTS["cuda"]
    table_bytes = CUDA_TABLE_BYTES

    def __init__(self, index: int) -> None:
        try:
            device = core.Device(index)
            self.index, self.name, self._arch = index, f"cuda:{index} ({device.name})", device.arch
            properties = device.properties
            self.limits = Limits(
                LANES, properties.max_shared_memory_per_block, properties.multiprocessor_count
            )
            self._context = _checked(driver.cuDevicePrimaryCtxRetain(index))
            self._handle, self._get_context = int(self._context), _bare("cuCtxGetCurrent")
            self._launch = _bare("cuLaunchKernel")
        except Exception as error:
            raise RuntimeError(
                f"CUDA device {index} cannot be used ({error}); check the driver with nvidia-smi, and that "
                "armcl's extra (cuda12 or cuda13) is not newer than the CUDA version shown there"
            ) from error
        self._functions: dict[Key, dict[str, Any]] = {}
        self._deposit: Any = None
        self._resident: dict[bytes, int] = {}
        self._arena = self._resident_bytes = 0
        self._lock, self._resident_lock = forks.Lock(), forks.Lock()  # The first is held while compiling.

    def prepare(self, launch: Launch) -> tuple[Any, ...]:
        """What `launch` needs."""
        kernel, groups, lanes, local_bytes, table, rule = launch
        return self._functions[rule][kernel], groups, lanes, local_bytes, _address(table), table

    def launch(
        self, prepared: tuple[Any, ...], src: int, dst: int, stream: int, bound: CopyConstants | None
    ) -> None:
        function, groups, lanes, local_bytes, table, _ = prepared
        block = _ARGUMENTS.block
        words = block[0]
        words[2], words[6], words[7] = table, src, dst
        if bound:
            words[5] = bound.address
            words[8], words[9] = (memory or 0 for memory in bound.memories)  # type: ignore[call-overload]
        self._queue(function, groups, lanes, local_bytes, stream, block[1], block)

    def start(self, call: Call, stream: int) -> None:
        packed = call.packed(self.slots, [side.address for side in call.sides])
        function, arguments = self._functions[call.source][call.kernel], c_void_p(packed.buffer_info()[0])
        self._queue(function, call.groups, call.lanes, 0, stream, byref(arguments), _ARGUMENTS.block)

    def _queue(
        self,
        function: Any,
        groups: int,
        lanes: int,
        local_bytes: int,
        stream: int,
        arguments: Any,
        block: Any,
    ) -> None:
        _, _, context, found, handle = block
        handle.value = stream
        self._get_context(found)
        if context.value == self._handle:
            status = self._launch(function, groups, 1, 1, lanes, 1, 1, local_bytes, handle, arguments, None)
        else:  # The caller's thread has another context, or none.
            with self._current():
                status = self._launch(
                    function, groups, 1, 1, lanes, 1, 1, local_bytes, handle, arguments, None
                )
        if status:
            raise RuntimeError(
                f"a kernel did not start on {self.name}: {driver.CUresult(status).name}. CUDA may be "
                "reporting a fault of earlier work; run with CUDA_LAUNCH_BLOCKING=1 to find it"
            )

    def deposit(self, data: bytes, address: int, stream: int) -> None:
        """Queue the writing of whole words."""
        if not self._deposit:
            with self._lock:
                self._deposit = self._deposit or self._load(_DEPOSIT, ["deposit"])["deposit"]
        for at in range(0, len(data), _DEPOSIT_BYTES):
            part = data[at : at + _DEPOSIT_BYTES]
            padded = part.ljust(_DEPOSIT_BYTES)
            prepared = self._deposit, 1, _DEPOSIT_LANES, 0, _address(padded), padded
            self.launch(prepared, len(part) // 4, address + at, stream, None)

    def resident(self, data: bytes) -> int:
        """The address of memory that holds `data` for good, or 0 if there is no more room.

        Nothing there is freed or written again, so any stream and any graph may read it. Filling it waits
        for no other work, and does not disturb a capture.
        """
        with self._resident_lock:
            if data in self._resident or self._resident_bytes + len(data) > _RESIDENT_BYTES:
                return self._resident.get(data, 0)
            relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            mode = _checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
            try:
                with self._current():
                    address = self._add_resident(data)
            finally:
                driver.cuThreadExchangeStreamCaptureMode(mode)
            if address:
                self._resident[data] = address
            return address

    def _add_resident(self, data: bytes) -> int:
        if not self._arena:
            status, memory = driver.cuMemAlloc(_RESIDENT_BYTES)
            if status:  # The user's arrays have filled the device.
                return 0
            self._arena = int(memory)
        address = self._arena + self._resident_bytes
        self._resident_bytes += round_up(len(data), _RESIDENT_GRAIN)
        stream = _checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        try:
            _checked(driver.cuMemcpyHtoDAsync(address, _address(data), len(data), stream))
            _checked(driver.cuStreamSynchronize(stream))
        finally:
            driver.cuStreamDestroy(stream)
        return address

    def finish(self, stream: int) -> None:
        with self._current():
            _checked(driver.cuStreamSynchronize(stream))

    def order(self, first: int, then: int) -> None:
        """Make the stream `then` wait for what the stream `first` holds now. The host does not wait."""
        if (first or LEGACY_STREAM) == (then or LEGACY_STREAM):
            return
        with self._current():
            event = _checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            try:
                _checked(driver.cuEventRecord(event, first))
                _checked(driver.cuStreamWaitEvent(then, event, 0))
            finally:
                driver.cuEventDestroy(event)

    def build(self, key: Key = None) -> None:
        """Load a whole program at once: loading a kernel could wait for the device, or break a capture."""
        if key not in self._functions:
            with self._lock:
                if key not in self._functions:
                    self._functions[key] = self._load(source(key), kernels(key))

    def _load(self, text: str, names: Iterable[str]) -> dict[str, Any]:
        try:
            with self._current():
                module = compiled(self._arch, text)
                found = {name: module.get_kernel(name) for name in names}
                handles = [_checked(driver.cuKernelGetFunction(kernel.handle)) for kernel in found.values()]
                return {name: c_void_p(int(handle)) for name, handle in zip(found, handles, strict=True)}
        except Exception as error:
            raise RuntimeError(
                f"armcl's kernels could not be built for {self.name} ({error}); install the extra, "
                "'armcl[cuda12]' or 'armcl[cuda13]', that matches your driver and supports this GPU"
            ) from error

    @contextmanager
    def _current(self) -> Iterator[None]:
        _checked(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()


@cache
def compiled(arch: str, text: str) -> Any:
    """Machine code of a program, which the cache keeps loaded. It needs no GPU."""
    options = core.ProgramOptions(arch=f"sm_{arch}", fma=False)
    return core.Program(text, "c++", options).compile("cubin")


def allocation_at(address: int) -> tuple[int, Span]:
    """The number of the device that holds an address, and the range that was reserved with it."""
    try:
        _checked(driver.cuInit(0))
        index, start, size = (
            int(_checked(driver.cuPointerGetAttribute(getattr(driver.CUpointer_attribute, name), address)))
            for name in _POINTER_ATTRIBUTES
        )
        return index, Span(start, start + size)
    except Exception as error:
        raise RuntimeError(
            f"no CUDA device holds address {address:#x} ({error}); check the driver with nvidia-smi, "
            "and that the array has not been freed"
        ) from error


def _bare(name: str) -> Any:
    """A function of the driver that takes ctypes' own objects, and Python's integers as C's `int`."""
    function = CFUNCTYPE(c_int)(int(_checked(driver.cuGetProcAddress(name.encode(), 12000, 0)[:2])))
    function.argtypes = None  # type: ignore[assignment]
    return function


def _address(data: bytes) -> Any:
    return cast(c_char_p(data), c_void_p).value


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(f"the CUDA driver reports {result[0].name}")
    return result[-1]
