"""Threads that share short copies, and sleep between them.

OpenMP's spin for milliseconds after every call, and the call waits for the last of them. These take no
core from a decoder or a model. A task is only offered to them: the caller takes back every offer that has
not been accepted when the work runs out. All of it is compiled code, which Ctrl-C cannot leave halfway.

Workers are threads of the system that Python does not know. They never take the GIL, and gevent, which turns
Python's threads into greenlets, leaves them as they are.
"""

import ctypes
import sys
from typing import Any

from armcl._cpu.codegen.memory import address_of, call, words
from armcl._cpu.codegen.system import acquire, peek, release, replace, swap
from armcl._cpu.emit import Table, inlined
from armcl._cpu.machine import LINE, whole_lines
from armcl._cpu.runtime import tasks, threads
from armcl._cpu.runtime.jit import routine
from armcl._process.loading import loading

# The pool's words fill a line, and each worker has a line after it. The caller counts as worker 0.
BUSY, SHARE, DRAIN, YIELD, TASK, SPINS = range(6)
STATE, ASLEEP, LOCK, PART = 0, 8, 16, 24  # In bytes.
IDLE, OFFERED, RUNNING = range(3)

# How often the caller looks for a worker's end before it yields its core: about 50 us on Zen 3.
PATIENCE = 100_000

# A thread that only spun could keep the one that it waits for off a busy machine's cores.
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
YIELD_ROUTINE = ctypes.c_size_t.from_buffer(_yield).value


def _of_python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_allocate_zeros = _of_python("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
_new_lock = _of_python("PyThread_allocate_lock", ctypes.c_void_p)
_start_thread = _of_python("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_NOT_STARTED = -1

ADDRESS = whole_lines(_allocate_zeros(threads.most() + 1, LINE))  # Never freed: workers outlive Python.
_words = (ctypes.c_int64 * (LINE // 8 * threads.most())).from_address(ADDRESS)
staff = 1  # The workers, and the caller.


def staffed(parts: int) -> int:
    """Start workers until there are `parts` threads with the caller's. How many of those are there?"""
    global staff
    if staff < parts:
        with loading():
            _words[SHARE : YIELD + 1] = [routine(share), tasks.drain(), YIELD_ROUTINE]
            for part in range(staff, min(parts, threads.most())):
                _words[(part * LINE + LOCK) // 8] = _new_lock()
                _words[(part * LINE + PART) // 8] = part
                if _start_thread(routine(serve), ADDRESS + part * LINE) == _NOT_STARTED:
                    break  # The system allows no more.
                staff += 1
    return min(parts, staff)


def share(pool: Table, task: int, spins: int) -> None:
    """Get through a task with whichever workers come. Afterwards they look for another `spins` times."""
    parts, lines = words(task)[tasks.PARTS], address_of(pool)
    pool[TASK], pool[SPINS] = task, spins
    for part in range(1, parts):
        swap(lines + part * LINE + STATE, OFFERED)
    _wake(lines + LINE)
    call(pool[DRAIN], task, 0)
    for part in range(1, parts):
        state, looks = lines + part * LINE + STATE, 0
        replace(state, OFFERED, IDLE)
        while peek(state) != IDLE:
            looks += 1
            if looks > PATIENCE:
                call(pool[YIELD], lines)


def serve(line: Table) -> None:
    """A worker's whole life. Each wakes two more, which spares the caller all but one call of the system."""
    own, part = address_of(line), line[PART // 8]
    lines = own - part * LINE
    pool, spins = words(lines), 0
    lock = words(own + LOCK)[0]
    acquire(lock)
    while True:
        if peek(own + STATE) == OFFERED and replace(own + STATE, OFFERED, RUNNING):
            for other in range(2 * part, min(2 * part + 2, words(pool[TASK])[tasks.PARTS])):
                _wake(lines + other * LINE)
            call(pool[DRAIN], pool[TASK], part)
            spins = pool[SPINS]
            swap(own + STATE, IDLE)
        elif spins:
            spins -= 1
            call(pool[YIELD], lines)
        else:
            swap(own + ASLEEP, 1)
            if peek(own + STATE) != OFFERED or not swap(own + ASLEEP, 0):  # Whoever clears it, releases.
                acquire(lock)
                spins = peek(lines + 8 * SPINS)


@inlined
def _wake(line: int) -> None:
    if peek(line + ASLEEP) and swap(line + ASLEEP, 0):
        release(words(line + LOCK)[0])
