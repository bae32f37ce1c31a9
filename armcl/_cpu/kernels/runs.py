"""Strided elements of any size, one at a time: shared runs, wide elements, and all the rest."""

from functools import cache

from llvmlite import ir

from armcl._cpu.codegen.memory import emit_memcpy, words
from armcl._cpu.emit import Emitter, Table, Value, inlined, operation, vector, word
from armcl._cpu.kernels.family import Block, Stage, Store
from armcl._cpu.machine import LINE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.walk.loops import CutLoop
from armcl._cpu.walk.traffic import pump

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
        if loop[0] > inner[0] < 8 and not (loop[3] or loop[4]):
            inner = loop
    moves = 1 if size & (size - 1) == 0 and size <= LINE else max(2, size / LINE + 1)
    return Runs(block.total * (moves + 4 / inner[0]), size, block.loops, [inner], [])


class Runs(Stage):
    """`inner` is one loop."""

    name = "runs"

    def kernel(self) -> int:
        return _kernel()

    def words(self, store: Store) -> tuple[list[int], int]:
        return [move_code(self.size), self.size, *self.inner[0][:3]], 1


@cache
def _kernel() -> int:
    def move_runs(table: Table, src: int, dst: int, state: int) -> None:
        reads, writes, left = words(table[1]), words(table[2]), table[3]
        code, size, count, src_step, dst_step = table[4], table[5], table[6], table[7], table[8]
        for r in range(table[0]):
            move_row(code, size, count, src + reads[r], src_step, dst + writes[r], dst_step)
            left -= 1
            if left == 0:
                left = table[3]
                pump(state)

    return routine(move_runs)


@operation()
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
        _, width, pieces = MOVES[case]
        kind = ir.IntType(8 * width) if 0 < width <= 8 else vector(width)
        with emit.loop(count) as i:
            here = emit.ir.add(src, emit.ir.mul(i, src_step))
            there = emit.ir.add(dst, emit.ir.mul(i, dst_step))
            if width == 0:
                emit_memcpy(emit, there, here, size)
                continue
            if pieces == 2:
                emit.store(emit.load(kind, here), there)
            elif pieces > 2:
                with emit.loop(emit.ir.udiv(emit.ir.sub(size, word(1)), word(LINE))) as line:
                    offset = emit.ir.mul(line, word(LINE))
                    emit.store(emit.load(kind, here, offset), there, offset)
            end = emit.ir.sub(size, word(width)) if pieces > 1 else 0
            emit.store(emit.load(kind, here, end), there, end)
