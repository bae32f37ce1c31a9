"""Strided elements of any size, one at a time: shared runs, wide elements, and all the rest."""

from functools import cache

from llvmlite import ir

from armcl._cpu.codegen.memory import emit_memcpy, words
from armcl._cpu.emit import Emitter, Value, emitted, inlined, vector, word
from armcl._cpu.kernels.family import Block, Repeats, Stage
from armcl._cpu.machine import LINE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import CutLoop
from armcl._cpu.walk.traffic import State, pump

# (largest element, bytes in a move, moves): an element between two powers of two takes two moves that
# overlap, a longer one a loop of lines, and the longest the C library's memcpy.
MOVES = (
    (1, 1, 1),
    *[move for w in (2, 4, 8, 16, 32, 64) for move in ((w, w, 1), (2 * w - 1, w, 2))],
    (2048, LINE, 3),
    (1 << 63, 0, 0),
)
_LARGEST = tuple([move[0] for move in MOVES[:-1]])
_ONCE = CutLoop(1, 0, 0)


@inlined
def move_code(size: int) -> int:
    """The index in `MOVES` for an element."""
    code = 0
    for largest in _LARGEST:
        code += size > largest
    return code


def offer(block: Block) -> Stage:
    size, inner = block.size, _ONCE
    for loop in block.loops:  # A long inner loop hides the cost of starting it; of two, write in order.
        if loop.extent > inner.extent < 8 and not (loop.src_back or loop.dst_back):
            inner = loop
    moves = 1 if size & (size - 1) == 0 and size <= LINE else max(2, size / LINE + 1)
    return Runs(block.total * (moves + 4 / inner.extent), size, block.loops, [inner], [])


class RunsTable(Repeats):
    code: int  # From `move_code`.
    size: int
    count: int
    src_step: int
    dst_step: int


class Runs(Stage):
    """`inner` is one loop."""

    name = "runs"

    def kernel(self) -> int:
        return _kernel()

    def record(self, store: Store) -> tuple[Repeats, int]:
        (row,), size = self.inner, self.size
        return RunsTable(
            code=move_code(size), size=size, count=row.extent, src_step=row.src, dst_step=row.dst
        ), 1


@cache
def _kernel() -> int:
    def move_runs(table: RunsTable, src: int, dst: int, state: State) -> None:
        reads, writes, left = words(table.reads), words(table.writes), table.pump_every
        code, size, count = table.code, table.size, table.count
        src_step, dst_step = table.src_step, table.dst_step
        for r in range(table.repeats):
            move_row(code, size, count, src + reads[r], src_step, dst + writes[r], dst_step)
            left -= 1
            if left == 0:
                left = table.pump_every
                pump(state)

    return routine(move_runs)


@emitted()
def move_row(
    emit: Emitter,
    code: Value,
    size: Value,
    count: Value,
    src: Value,
    src_step: Value,
    dst: Value,
    dst_step: Value,
) -> None:
    """Move `count` strided elements of any `size`, each in the way that `MOVES[code]` gives."""
    for case in emit.switch(code, range(len(MOVES))):
        with emit.loop(count) as i:
            here, there = (
                emit.ir.add(src, emit.ir.mul(i, src_step)),
                emit.ir.add(dst, emit.ir.mul(i, dst_step)),
            )
            emit_move(emit, case, size, here, there)


def emit_move(emit: Emitter, code: int, size: Value, src: Value, dst: Value) -> None:
    """One element."""
    _, width, pieces = MOVES[code]
    if width == 0:
        emit_memcpy(emit, dst, src, size)
        return
    kind = ir.IntType(8 * width) if width <= 8 else vector(width)
    if pieces > 1:
        emit.store(emit.load(kind, src), dst)
    if pieces > 2:  # Those between the first and the last are whole lines of the destination.
        first = emit.ir.sub(word(LINE), emit.ir.and_(dst, word(LINE - 1)))
        with emit.walk(first, emit.ir.sub(size, word(LINE)), LINE) as offset:
            emit.store(emit.load(kind, src, offset), dst, offset)
    end = emit.ir.sub(size, word(width)) if pieces > 1 else 0
    emit.store(emit.load(kind, src, end), dst, end)
