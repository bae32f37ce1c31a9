"""Threads that share short copies, and sleep between them.

OpenMP's spin for milliseconds after every call, and the call waits for the last of them. These take no
core from a decoder or a model. A task is only offered to them: the caller takes back every offer that has
not been accepted when the work runs out. All of it is compiled code, which Ctrl-C cannot leave halfway.

Workers are threads of the system that Python does not know. They never take the GIL, and gevent, which turns
Python's threads into greenlets, leaves them as they are.
"""

import ctypes
import sys
from collections.abc import Callable

import numpy as np

from armcl._cpu.codegen.memory import address_of, call
from armcl._cpu.codegen.system import acquire, peek, release, replace, swap
from armcl._cpu.emit import inlined
from armcl._cpu.machine import APART
from armcl._cpu.records import at
from armcl._cpu.runtime import tasks, threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.tasks import Task
from armcl._plan.extents import round_up
from armcl._plan.records import Record
from armcl._process.loading import loading


class Pool(Record):
    """It has a line to itself, and each worker has one after it. The caller counts as worker 0."""

    busy: int
    share: int  # The addresses of three routines.
    drain: int
    give_way: int
    task: int
    spins: int  # How often workers look for another task before they sleep.


class Worker(Record):
    state: int
    asleep: int
    lock: int  # It sleeps by waiting for this.
    part: int


# Threads share these fields, and so reach them with atomic operations on their addresses.
BUSY, SPINS = Pool.offset_of("busy"), Pool.offset_of("spins")
STATE, ASLEEP = Worker.offset_of("state"), Worker.offset_of("asleep")
IDLE, OFFERED, RUNNING = range(3)

# How often the caller looks for a worker's end before it yields its core: about 50 us on Zen 3.
PATIENCE = 100_000

# A thread that only spun could keep the one that it waits for off a busy machine's cores.
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
YIELD_ROUTINE = ctypes.c_size_t.from_buffer(_yield).value


def _of_python(name: str, result: type, *arguments: type) -> Callable[..., int]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_allocate_zeros = _of_python("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
_new_lock = _of_python("PyThread_allocate_lock", ctypes.c_void_p)
_start_thread = _of_python("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_NOT_STARTED = -1

ADDRESS = round_up(_allocate_zeros(threads.most() + 1, APART), APART)  # Never freed: workers outlive Python.
_pool = np.frombuffer(memoryview((ctypes.c_char * Pool.nbytes).from_address(ADDRESS)), Pool.dtype)
staff = 1  # The workers, and the caller.


def staffed(parts: int) -> int:
    """Start workers until there are `parts` threads with the caller's. How many of those are there?"""
    global staff
    if staff < parts:
        with loading():
            _pool["share"], _pool["drain"], _pool["give_way"] = routine(share), tasks.drain(), YIELD_ROUTINE
            for part in range(staff, min(parts, threads.most())):
                worker = Worker(state=IDLE, asleep=0, lock=_new_lock(), part=part)
                ctypes.memmove(ADDRESS + part * APART, worker.pack(), Worker.nbytes)
                if _start_thread(routine(serve), ADDRESS + part * APART) == _NOT_STARTED:
                    break  # The system allows no more.
                staff += 1
    return min(parts, staff)


def share(pool: Pool, task: Task, spins: int) -> None:
    """Get through a task with whichever workers come. Afterwards they look for another `spins` times."""
    lines = address_of(pool)
    pool.task, pool.spins = address_of(task), spins
    for part in range(1, task.parts):
        swap(lines + part * APART + STATE, OFFERED)
    _wake(lines + APART)
    call(pool.drain, task, 0)
    for part in range(1, task.parts):
        state, looks = lines + part * APART + STATE, 0
        replace(state, OFFERED, IDLE)
        while peek(state) != IDLE:
            looks += 1
            if looks > PATIENCE:
                call(pool.give_way)


def serve(worker: Worker) -> None:
    """A worker's whole life. Each wakes two more, which spares the caller all but one call of the system."""
    own, part, lock = address_of(worker), worker.part, worker.lock
    lines = own - part * APART
    pool, spins = at(Pool, lines), 0
    acquire(lock)
    while True:
        if peek(own + STATE) == OFFERED and replace(own + STATE, OFFERED, RUNNING):
            for other in range(2 * part, min(2 * part + 2, at(Task, pool.task).parts)):
                _wake(lines + other * APART)
            call(pool.drain, pool.task, part)
            spins = pool.spins
            swap(own + STATE, IDLE)
        elif spins:
            spins -= 1
            call(pool.give_way)
        else:
            swap(own + ASLEEP, 1)
            if peek(own + STATE) != OFFERED or not swap(own + ASLEEP, 0):  # Whoever clears it, releases.
                acquire(lock)
                spins = peek(lines + SPINS)


@inlined
def _wake(worker: int) -> None:
    if peek(worker + ASLEEP) and swap(worker + ASLEEP, 0):
        release(at(Worker, worker).lock)
