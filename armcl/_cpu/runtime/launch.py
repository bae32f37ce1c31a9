"""The way into compiled code: alone, with sleeping workers, or under `@njit(parallel=True)`."""

import sys
import threading
from array import array
from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import NamedTuple, TypeVar

import numba

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, words
from armcl._cpu.codegen.system import allocate, free, replace, swap
from armcl._cpu.emit import inlined
from armcl._cpu.machine import APART
from armcl._cpu.records import at, local, size_of
from armcl._cpu.runtime import pool, tasks, threads
from armcl._cpu.runtime.jit import entry
from armcl._cpu.runtime.tasks import ConstantTable, Range, Task, run_range
from armcl._plan.backend import NO_CONSTANT, Constant, Program, Side
from armcl._process.loading import loading

_pack_constants = ConstantTable.packer("a", "a_step", "b", "b_step")
_pack_range = Range.packer("routine", "table", "count", "least", "work_bytes", "work")


class Bound:
    """A `ConstantTable` at `address`, and what keeps its values alive."""

    __slots__ = ("_owners", "address")

    def __init__(self, a: Constant, b: Constant) -> None:
        table = array("q", _pack_constants(a.address, a.step, b.address, b.step))
        self.address, self._owners = table.buffer_info()[0], (table, a, b)


NO_CONSTANTS = Bound(NO_CONSTANT, NO_CONSTANT)

# Estimated on 2 Zen 3 cores in a virtual machine, and checked by `asv_benchmarks.pipelines` on 2 of Zen 5.
# Work is in nanoseconds of one thread.
AWAKE_WORK, WOKEN_WORK = 6_000, 100_000  # For how much a thread pays: one that is spinning, and one asleep.
# After a short pause between calls, workers spin through the next. A pause is short if it is under the call's
# own work, held to these seconds. One spin takes about `SPIN`.
SHORT_PAUSE, LONGEST_PAUSE, SPIN = 100e-6, 300e-6, 0.5e-6
LARGE = 128 << 20  # Bytes read and written. Numba's workers spin for 5 ms, less than this takes one thread.

_Bound = TypeVar("_Bound")
_NO_MEMORY = -1
_ended = 0.0  # When the last shared call did.


class Launch:
    """A routine of `tasks` over `range(count)`, which threads take in multiples of `least`.

    It takes one thread `time` nanoseconds, and reads and writes `traffic` bytes. Each of at most `parts`
    threads has `work_bytes` to itself: of `work`, or else of memory that lasts for the call, whose first
    word begins as 0. The `owner` keeps its table alive.
    """

    __slots__ = ("_large", "_range", "_run", "_seconds", "_woken", "address", "owner", "parts", "work_bytes")

    def __init__(
        self,
        routine: int,
        table: int,
        count: int,
        time: float,
        traffic: int,
        least: int = 1,
        work_bytes: int = 0,
        work: int = 0,
        parts: int = sys.maxsize,
        owner: object = None,
    ) -> None:
        self._range = array("q", _pack_range(routine, table, count, least, work_bytes, work))
        self.address, self._run, self._large = self._range.buffer_info()[0], _entry(), traffic >= LARGE
        self.parts, self._woken = min(parts, threads_for(count, time)), int(time / WOKEN_WORK) or 1
        self.owner, self.work_bytes = owner, work_bytes
        self._seconds = time * 1e-9

    def run(self, src: int, dst: int, constants: Bound = NO_CONSTANTS) -> None:
        global _ended
        if self.parts == 1 or (parts := threads.usable(self.parts)) == 1:
            failed = self._run(self.address, src, dst, constants.address, 1, 0, 0)
        elif self._large and _numba_is_safe():
            failed = _parallel()(
                self.address, src, dst, constants.address, parts, pool.ADDRESS, tasks.drain()
            )
        else:
            short = min(max(self._seconds, SHORT_PAUSE), LONGEST_PAUSE)
            spins = int(short / SPIN) if perf_counter() - _ended < short else 0
            parts = pool.staffed(parts if spins else min(parts, self._woken))
            failed = self._run(self.address, src, dst, constants.address, parts, pool.ADDRESS, spins)
            _ended = perf_counter()
        if failed:
            raise MemoryError(f"cannot allocate {self.work_bytes:,} bytes of scratch for each thread")


class BoundLaunch(NamedTuple):
    """A launch, with the constants of its call."""

    launch: Launch
    constants: Bound


class CpuProgram(Program[Side, _Bound]):
    __slots__ = ()

    def launches(self, bound: _Bound | None) -> list[BoundLaunch] | None:
        """All that a run from one array does, for compiled code to repeat. They suit any addresses."""
        raise NotImplementedError

    @property
    def is_small(self) -> bool:
        """Whether it has settled on running alone, for so short a time that the GIL may be held."""
        return False


def threads_for(count: int, time: float) -> int:
    """How many threads pay for themselves when calls come back to back."""
    return max(1, min(count, int(time / AWAKE_WORK)))


@cache
def _entry() -> Callable[..., int]:
    return entry(run_pooled)


@cache
def _parallel() -> Callable[..., int]:
    return entry(run_parallel, parallel=True)


def run_pooled(fixed: int, src: int, dst: int, constants: int, parts: int, workers: int, spins: int) -> int:
    """A caller that finds the threads busy with another's call runs alone. Did memory run out?"""
    task = local(Task)
    memory = _begin(task, fixed, src, dst, constants, parts)
    if memory == _NO_MEMORY:
        return 1
    if parts > 1 and replace(workers + pool.BUSY, 0, 1):
        call(at(pool.Pool, workers).share, workers, task, spins)
        swap(workers + pool.BUSY, 0)
    else:
        run_range(task, 0, 0, task.count)
    free(memory)
    return 0


def run_parallel(fixed: int, src: int, dst: int, constants: int, parts: int, workers: int, drain: int) -> int:
    task = local(Task)
    memory, address = _begin(task, fixed, src, dst, constants, parts), address_of(task)
    if memory == _NO_MEMORY:
        return 1
    if replace(workers + pool.BUSY, 0, 1):
        for part in numba.prange(parts):
            call(drain, address, part)
        swap(workers + pool.BUSY, 0)
    else:
        run_range(task, 0, 0, task.count)
    free(memory)
    return 0


@inlined
def run_alone(fixed: int, src: int, dst: int, constants: int) -> bool:
    task = local(Task)
    memory = _begin(task, fixed, src, dst, constants, 1)
    if memory != _NO_MEMORY:
        run_range(task, 0, 0, task.count)
        free(memory)
    return memory == _NO_MEMORY


@inlined
def _begin(task: Task, fixed: int, src: int, dst: int, constants: int, parts: int) -> int:
    """Fill in a task from its `Range`. The result is the memory to free afterwards, which may be 0."""
    copy_bytes(task, fixed, size_of(Range))
    task.src, task.dst, task.constants, task.parts = src, dst, constants, parts
    each = 0 if task.work else task.work_bytes
    if parts == 1 and not each:
        return 0
    memory = allocate(parts * (APART + each) + APART)
    if not memory:
        return _NO_MEMORY
    task.cursors = (memory + APART - 1) & -APART
    task.work = task.work or task.cursors + parts * APART
    while parts:
        parts -= 1
        words(task.cursors)[parts * APART // 8] = 0
        if each:
            words(task.work + parts * each)[0] = 0
    return memory


def _numba_is_safe() -> bool:
    """Two threads in the workqueue abort the process, and the main one may be running a user's kernel."""
    return _numba_layer() != "workqueue" or threading.current_thread() is threading.main_thread()


@cache
def _numba_layer() -> str:
    """Start its pool, and undo what that does to multiprocessing's start method and PyTorch's threads."""
    with loading():
        import multiprocessing

        method = multiprocessing.get_start_method(allow_none=True)
        torch = sys.modules.get("torch")
        torch_threads = torch and torch.get_num_threads()
        numba.get_num_threads()
        if method is None:
            multiprocessing.set_start_method(None, force=True)
        if torch and torch.get_num_threads() != torch_threads:
            torch.set_num_threads(torch_threads)
        return str(numba.threading_layer())
