"""One call of a routine over a range, and how several threads get through it.

A routine is `routine(table, src, dst, constants, work, first, stop)`. `constants` is the address of four
words: where the first `a` lies, the bytes to the next, and the same for `b`. `work` is the thread's own.
"""

from functools import cache

from armcl._cpu.codegen.memory import address_of, emit_call
from armcl._cpu.codegen.system import ieee_arithmetic, peek, take
from armcl._cpu.emit import Emitter, Table, Value, operation, word
from armcl._cpu.machine import LINE
from armcl._cpu.runtime.jit import routine

# The words of a task. The first `FIXED` are the same at every call.
ROUTINE, TABLE, COUNT, LEAST, EACH, WORK, SRC, DST, CONSTANTS = range(9)
FIXED = SRC
PARTS, CURSORS, WORDS = range(CONSTANTS + 4, CONSTANTS + 7)


@operation()
def run_range(emit: Emitter, task: Value, part: Value, first: Value, stop: Value) -> None:
    address, table, src, dst, work, each = (
        emit.entry(task, i) for i in (ROUTINE, TABLE, SRC, DST, WORK, EACH)
    )
    constants, work = emit.ir.add(task, word(8 * CONSTANTS)), emit.ir.add(work, emit.ir.mul(part, each))
    with ieee_arithmetic(emit):
        emit_call(emit, address, table, src, dst, constants, work, first, stop)


@cache
def drain() -> int:
    return routine(drain_regions)


def drain_regions(task: Table, part: int) -> None:
    """Each thread has a region, so that a repeated copy finds it in the same cache. Then it helps with the
    others, so that a thread that is slow, or never comes, holds up nobody. It takes half of what is left.
    """
    parts, count = task[PARTS], task[COUNT]
    least = min(task[LEAST], -(-count // parts))
    shares = -(-count // least)
    for turn in range(parts):
        region = (part + turn) % parts
        cursor, start = task[CURSORS] + region * LINE, shares * region // parts
        length = shares * (region + 1) // parts - start
        while True:
            size = (length - peek(cursor) + 1) // 2
            first = take(cursor, size) if size > 0 else length
            if first >= length:
                break
            stop = min((start + min(first + size, length)) * least, count)
            run_range(address_of(task), part, (start + first) * least, stop)
