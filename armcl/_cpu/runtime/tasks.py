"""One call of a routine over a range, and how several threads get through it.

A routine is `routine(table, src, dst, constants, work, first, stop)`. Its table is a record of its own kind,
`constants` is a `ConstantTable`, and `work` is memory of the thread's own.
"""

from functools import cache

from armcl._cpu.codegen.memory import emit_call
from armcl._cpu.codegen.system import ieee_arithmetic, peek, take
from armcl._cpu.emit import Emitter, Value, emitted
from armcl._cpu.machine import APART
from armcl._cpu.runtime.jit import routine
from armcl._plan.extents import ceil_div
from armcl._plan.records import Record

# A thread takes this part of what is left of a region. A little core may be four or five times as slow as a
# big one, and must still end its bite before the others have ended the rest.
BITES = 8


class ConstantTable(Record):
    """Where the first of each constant lies, and the bytes from one channel's to the next."""

    a: int = 0
    a_step: int = 0
    b: int = 0
    b_step: int = 0


class Range(Record):
    """What is the same at every call: a routine over `range(count)`, taken in multiples of `least`."""

    routine: int
    table: int
    count: int
    least: int
    work_bytes: int  # For each thread.
    work: int  # That of all threads, or 0 if each call allocates it.


class Task(Range):
    src: int
    dst: int
    constants: int
    parts: int  # Threads.
    cursors: int  # A word for each thread's region, which says how much of that has been taken.


@emitted()
def run_range(emit: Emitter, task: Task, part: Value, first: Value, stop: Value) -> None:
    work = emit.ir.add(task.work, emit.ir.mul(part, task.work_bytes))
    with ieee_arithmetic(emit):
        emit_call(emit, task.routine, task.table, task.src, task.dst, task.constants, work, first, stop)


@cache
def drain() -> int:
    return routine(drain_regions)


def drain_regions(task: Task, part: int) -> None:
    """Each thread has a region, so that a repeated copy finds it in the same cache. Then it helps with the
    others, so that a thread that is slow, or never comes, holds up nobody.
    """
    parts, count = task.parts, task.count
    least = min(task.least, ceil_div(count, parts))
    shares = ceil_div(count, least)
    for turn in range(parts):
        region = (part + turn) % parts
        cursor, start = task.cursors + region * APART, shares * region // parts
        length = shares * (region + 1) // parts - start
        while True:
            size = ceil_div(length - peek(cursor), BITES)
            first = take(cursor, size) if size > 0 else length
            if first >= length:
                break
            stop = min((start + min(first + size, length)) * least, count)
            run_range(task, part, (start + first) * least, stop)
