"""Launch kernels through OpenCL. Imported only once the caller has asked for it."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import gcd
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from armcl._gpu.calls import Call, CopyConstants
from armcl._gpu.device import Device
from armcl._gpu.launch import Launch
from armcl._gpu.schedule import LANES, Limits
from armcl._gpu.sources import SLOTS, KernelSource, Key, kernels, source
from armcl._gpu.tiles import CHUNK
from armcl._plan.op import Rule
from armcl._process import forks

try:
    import pyopencl as cl
except ImportError as error:
    raise ImportError(f"armcl needs pyopencl for OpenCL ({error}); install 'armcl[opencl]'") from error

_RESERVED = 64  # Local bytes left to the driver: NVIDIA's takes a few for itself.
_NVIDIA = 0x10DE
_HOST = 0  # The `space` of memory that has a host address.


class Memory(NamedTuple):
    """Where a buffer, or shared virtual memory, lies and what kernels may do with it."""

    context: Any  # None where pyopencl cannot tell.
    nbytes: int
    space: int  # Equal for memories that may overlap.
    start: int  # Within that space.
    grain: int  # The device's address is a multiple of this.
    readable: bool
    writable: bool

    @classmethod
    def of(cls, buffer: Any) -> "Memory":
        if buffer is None:
            return cls(None, 0, _HOST, 0, CHUNK, True, True)
        if isinstance(buffer, cl.SVMPointer):
            return cls(None, buffer.size or 0, _HOST, buffer.svm_ptr, gcd(buffer.svm_ptr, CHUNK), True, True)
        flags, parent, grain = buffer.flags, buffer.associated_memobject, CHUNK
        if flags & cl.mem_flags.USE_HOST_PTR:  # The device may work on the host's bytes, however aligned.
            space, start = _HOST, buffer.get_host_array((1,), np.uint8).ctypes.data
            grain = gcd(start, CHUNK)
        else:
            space, start = (buffer.int_ptr, 0) if parent is None else (parent.int_ptr, buffer.offset)
        readable, writable = not flags & cl.mem_flags.WRITE_ONLY, not flags & cl.mem_flags.READ_ONLY
        return cls(buffer.context, buffer.size, space, start, grain, readable, writable)


def takes_tables_by_value(device: Any) -> bool:
    """A table is 2 KB, and OpenCL promises only 1 KB of arguments, so it usually goes in a buffer.

    On an H100, passing it as an argument saves 10 registers and up to a fifth of a kernel's time.
    """
    return bool(device.vendor_id == _NVIDIA and device.max_parameter_size >= 4096)


class OpenclDevice(Device):
    """One device in one context, and the kernels built for it."""

    slots = SLOTS["opencl"]

    def __init__(self, context: Any, device: Any) -> None:
        self.context, self.device, self.name = context, device, f"OpenCL ({device.name.strip()})"
        self.programs: dict[Key, Any] = {}
        self._kernels: dict[tuple[object, ...], Any] = {}
        self._lock = forks.Lock()  # A kernel holds its arguments until it is enqueued.
        self.most_lanes = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.limits = Limits(
            min(LANES, self.most_lanes), device.local_mem_size - _RESERVED, device.max_compute_units
        )
        self.has_float64 = "cl_khr_fp64" in device.extensions.split()
        self._by_value = takes_tables_by_value(device)
        exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self.options = ["-cl-fp32-correctly-rounded-divide-sqrt" if exact else "-DLOOSE_DIVISION"]
        self.options += ["-DTABLE_BY_VALUE"] * self._by_value

    def build(self, key: Key = None) -> None:
        """Build a program if need be, and lower the limits to what all its kernels allow."""
        types = key.rule if isinstance(key, KernelSource) else key
        if types and types.work.size == 8 and not self.has_float64:
            raise TypeError(
                f"{self.name} has no float64, so it cannot convert {types.src.name} to {types.dst.name}; "
                "use float32, or convert on the host"
            )
        with self._lock:
            if key in self.programs:
                return
            with reporting(f"building armcl's kernels for {self.name}"), warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)  # Some drivers log every success.
                program = cl.Program(self.context, source(key)).build([*self.options, "-w"], [self.device])
                for name in kernels(key):
                    kernel = cl.Kernel(program, name)
                    most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
                    self.most_lanes = min(self.most_lanes, most)
            self.limits = self.limits._replace(lanes=min(self.limits.lanes, self.most_lanes))
            self.programs[key] = program

    def prepare(self, launch: Launch) -> tuple[Any, ...]:
        """What `launch` needs. The kernels have been built."""
        table = launch.table if self._by_value else self.holding(launch.table)
        return launch, table, cl.LocalMemory(max(launch.local_bytes, CHUNK))

    def launch(
        self,
        prepared: tuple[Any, ...],
        src: tuple[Any, int],
        dst: tuple[Any, int],
        queue: Any,
        after: Sequence[Any],
        bound: CopyConstants | None,
    ) -> Any:
        """Enqueue a kernel between two (buffer, offset) pairs, and return its event."""
        (name, groups, lanes, _, _, rule), table, local = prepared
        memories = bound.memories if bound else ()
        # NVIDIA's driver refuses a buffer for an argument that has once been shared virtual memory.
        key = name, rule, *[isinstance(memory, cl.SVMPointer) for memory in (src[0], dst[0], *memories)]
        arguments = *src, *dst, table, local, *((*memories, bound.packed) if bound else ())
        try:
            with self._lock:
                if key not in self._kernels:
                    self._kernels[key] = self._kernel(name, rule)
                return self._kernels[key](queue, (groups * lanes,), (lanes,), *arguments, wait_for=after)
        except cl.Error as error:
            raise _explained(f"starting kernel {name} on {self.name}", error) from error

    def start(self, call: Call, queue: Any, after: Sequence[Any]) -> Any:
        memories, places = zip(*[side.where for side in call.sides], strict=True)
        key = (
            call.kernel,
            call.source,
            *[i for i, one in enumerate(memories) if isinstance(one, cl.SVMPointer)],
        )
        packed, unused = (
            call.packed(self.slots, list(places)).tobytes(),
            [None] * (self.slots - len(memories)),
        )
        with reporting(f"starting kernel {call.kernel} on {self.name}"), self._lock:
            if key not in self._kernels:
                self._kernels[key] = cl.Kernel(self.programs[call.source], call.kernel)
                self._kernels[key].set_scalar_arg_dtypes([np.void] + [None] * self.slots)
            sizes = (call.groups * call.lanes,), (call.lanes,)
            return self._kernels[key](queue, *sizes, packed, *memories, *unused, wait_for=after)

    def _kernel(self, name: str, rule: Rule | None) -> Any:
        kernel = cl.Kernel(self.programs[rule], name)
        # pyopencl takes 10 microseconds to recognise each value whose type it has not been told.
        types = [None, np.int64, None, np.int64, np.void if self._by_value else None, None]
        kernel.set_scalar_arg_dtypes(types + [None, None, np.void] * bool(rule and rule.pair_size))
        return kernel

    def holding(self, data: bytes) -> Any:
        """A buffer that kernels may read."""
        with reporting(f"allocating {len(data):,} bytes on {self.name}"):
            return cl.Buffer(self.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=data)

    def allocate(self, nbytes: int, allocator: Any = None) -> Any:
        """A buffer, from one of pyopencl's allocators if that is given."""
        most = self.device.max_mem_alloc_size
        if nbytes > most:
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes: {self.name} allows {most:,} in one buffer; "
                "work on the array in parts"
            )
        with reporting(f"allocating {nbytes:,} bytes on {self.name}"):
            return (
                allocator(nbytes)
                if allocator is not None
                else cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)
            )


_DEVICES: "WeakValueDictionary[tuple[Any, Any], OpenclDevice]" = WeakValueDictionary()
_FINDING = forks.Lock()


@lru_cache(maxsize=16)  # Each keeps its context alive, as do the cached jobs on it.
def device(context: Any, device: Any) -> OpenclDevice:
    """The same object for as long as anything uses it, whichever thread asks."""
    with _FINDING:
        return _DEVICES.get((context, device)) or _DEVICES.setdefault(
            (context, device), OpenclDevice(context, device)
        )


def default_context() -> Any:
    """On the device that PYOPENCL_CTX names, or else the first GPU, or else the first device of any type."""
    try:
        if "PYOPENCL_CTX" in os.environ:
            return cl.create_some_context(interactive=False)
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
        if found:
            return cl.Context([min(found, key=lambda device: not device.type & cl.device_type.GPU)])
        fault = "no platform has one"
    except (cl.Error, RuntimeError) as error:
        fault = str(error)
    raise RuntimeError(
        f"there is no OpenCL device to use ({fault}); install your GPU's OpenCL driver and check "
        "PYOPENCL_CTX, or install 'pyopencl[pocl]' to run OpenCL on the CPU"
    )


@contextmanager
def reporting(doing: str) -> Iterator[None]:
    """Turn pyopencl's errors into Python's own, with what to do about them."""
    try:
        yield
    except cl.Error as error:
        raise _explained(doing, error) from error


def _explained(doing: str, error: Exception) -> Exception:
    if isinstance(error, cl.MemoryError) or "INVALID_BUFFER_SIZE" in str(error):
        return MemoryError(
            f"{doing} failed ({error}); free some device memory, or work on the array in parts"
        )
    if "unknown target CPU" in str(error):
        return RuntimeError(
            f"{doing} failed, since this PoCL is older than the processor; install your system's PoCL "
            f"(on Debian, pocl-opencl-icd) or a GPU's driver. It reported: {error}"
        )
    return RuntimeError(
        f"{doing} failed; armcl needs a working OpenCL 1.2 driver, so update it, or choose another "
        f"device. It reported: {error}"
    )
