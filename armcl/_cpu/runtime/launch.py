"""The way into compiled code: alone, with sleeping workers, or under `@njit(parallel=True)`."""

import sys
import threading
from array import array
from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import Any

import numba

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, stack, words
from armcl._cpu.codegen.system import allocate, free, replace, swap
from armcl._cpu.emit import Table, inlined
from armcl._cpu.machine import LINE
from armcl._cpu.runtime import pool, tasks, threads
from armcl._cpu.runtime.jit import entry
from armcl._cpu.runtime.tasks import (
    CONSTANTS,
    COUNT,
    CURSORS,
    DST,
    EACH,
    FIXED,
    PARTS,
    SRC,
    WORDS,
    WORK,
    run_range,
)
from armcl._process.loading import loading

Constants = tuple[int, int, int, int, object]  # The four words of `tasks`, and what keeps the values alive.
NO_CONSTANTS: Constants = 0, 0, 0, 0, None

# Estimated on 2 Zen 3 cores in a virtual machine, and checked by `asv_benchmarks.pipelines` on 2 of Zen 5.
# Work is in nanoseconds of one thread.
AWAKE_WORK, WOKEN_WORK = 6_000, 100_000  # For how much a thread pays: one that is spinning, and one asleep.
BACK_TO_BACK, SPINS = 100e-6, 200  # After a pause under these seconds, workers spin about as long again.
LARGE = 128 << 20  # Bytes read and written. Numba's workers spin for 5 ms, less than this takes one thread.

_ended = 0.0  # When the last shared call did.


class Launch:
    """A routine of `tasks` over `range(count)`, which threads take in multiples of `least`.

    It takes one thread `time` nanoseconds, and reads and writes `traffic` bytes. Each of at most `parts`
    threads has `each` bytes to itself: of `work`, or else of memory that lasts for the call.
    """

    __slots__ = ("_large", "_run", "_woken", "_words", "address", "owner", "parts")

    owner: Any  # Of the table.

    def __init__(
        self,
        routine: int,
        table: int,
        count: int,
        time: float,
        traffic: int,
        least: int = 1,
        each: int = 0,
        work: int = 0,
        parts: int = sys.maxsize,
    ) -> None:
        self._words = array("q", (routine, table, count, least, each, work))
        self.address, self._run, self._large = self._words.buffer_info()[0], _entry(), traffic >= LARGE
        self.parts, self._woken = min(parts, threads_for(count, time)), int(time / WOKEN_WORK) or 1

    def run(self, src: int, dst: int, constants: Constants = NO_CONSTANTS) -> None:
        global _ended
        a, a_step, b, b_step, _ = constants
        if self.parts == 1 or (parts := threads.usable(self.parts)) == 1:
            failed = self._run(self.address, src, dst, a, a_step, b, b_step, 1, 0, 0)
        elif self._large and _numba_is_safe():
            failed = _parallel()(
                self.address, src, dst, a, a_step, b, b_step, parts, pool.ADDRESS, tasks.drain()
            )
        else:
            spins = SPINS * (perf_counter() - _ended < BACK_TO_BACK)
            parts = pool.staffed(parts if spins else min(parts, self._woken))
            failed = self._run(self.address, src, dst, a, a_step, b, b_step, parts, pool.ADDRESS, spins)
            _ended = perf_counter()
        if failed:
            raise MemoryError(f"cannot allocate {self._words[EACH]:,} bytes of scratch for each thread")


def threads_for(count: int, time: float) -> int:
    """How many threads pay for themselves when calls come back to back."""
    return max(1, min(count, int(time / AWAKE_WORK)))


@cache
def _entry() -> Callable[..., int | None]:
    return entry(run_pooled)


@cache
def _parallel() -> Callable[..., int | None]:
    return entry(run_parallel, parallel=True)


def run_pooled(
    fixed: int,
    src: int,
    dst: int,
    a: int,
    a_step: int,
    b: int,
    b_step: int,
    parts: int,
    lines: int,
    spins: int,
) -> int:
    """A caller that finds the threads busy with another's call runs alone. Did memory run out?"""
    task = stack(WORDS)
    memory = _begin(task, fixed, src, dst, a, a_step, b, b_step, parts)
    if memory < 0:
        return 1
    if parts > 1 and replace(lines + 8 * pool.BUSY, 0, 1):
        call(words(lines)[pool.SHARE], lines, address_of(task), spins)
        swap(lines + 8 * pool.BUSY, 0)
    else:
        run_range(address_of(task), 0, 0, task[COUNT])
    free(memory)
    return 0


def run_parallel(
    fixed: int,
    src: int,
    dst: int,
    a: int,
    a_step: int,
    b: int,
    b_step: int,
    parts: int,
    lines: int,
    drain: int,
) -> int:
    task = stack(WORDS)
    memory, address = _begin(task, fixed, src, dst, a, a_step, b, b_step, parts), address_of(task)
    if memory < 0:
        return 1
    if replace(lines + 8 * pool.BUSY, 0, 1):
        for part in numba.prange(parts):
            call(drain, address, part)
        swap(lines + 8 * pool.BUSY, 0)
    else:
        run_range(address, 0, 0, task[COUNT])
    free(memory)
    return 0


@inlined
def run_alone(fixed: int, src: int, dst: int, a: int, a_step: int, b: int, b_step: int) -> bool:
    task = stack(WORDS)
    memory = _begin(task, fixed, src, dst, a, a_step, b, b_step, 1)
    if memory >= 0:
        run_range(address_of(task), 0, 0, task[COUNT])
        free(memory)
    return memory < 0


@inlined
def _begin(
    task: Table, fixed: int, src: int, dst: int, a: int, a_step: int, b: int, b_step: int, parts: int
) -> int:
    """Fill in a task. The result is the memory to free afterwards, or -1 if there was none to be had."""
    copy_bytes(address_of(task), fixed, 8 * FIXED)
    task[SRC], task[DST], task[PARTS] = src, dst, parts
    task[CONSTANTS], task[CONSTANTS + 1], task[CONSTANTS + 2], task[CONSTANTS + 3] = a, a_step, b, b_step
    each = 0 if task[WORK] else task[EACH]
    if parts == 1 and not each:
        return 0
    memory = allocate(parts * (LINE + each) + LINE)
    if not memory:
        return -1
    task[CURSORS] = (memory + LINE - 1) & -LINE
    task[WORK] = task[WORK] or task[CURSORS] + parts * LINE
    while parts:
        parts -= 1
        words(task[CURSORS] + parts * LINE)[0] = 0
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
