"""A row that is stepped, reversed or broadcast becomes a dense one."""

from functools import cache, partial

from armcl._cpu.codegen.memory import words
from armcl._cpu.emit import Emitter, Value, emitted, vector, word
from armcl._cpu.kernels.family import Block, Repeats, Stage
from armcl._cpu.machine import HOST, LANE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.traffic import State, pump
from armcl._plan.extents import ceil_div

SIZES, PICKS = (1, 2, 4, 8), (-1, 0, 2, 3, 4)  # Of an element, and of a step in elements.


def offer(block: Block) -> Stage | None:
    size = block.size
    if not (block.down and size in SIZES):
        return None
    row, n = block.down[0], LANE // size
    if row.src / size not in PICKS or row.extent <= n or row.src_back:
        return None
    wide = block.lanes if row.extent > n * block.lanes else 1
    cycles = ceil_div(row.extent, n * wide) * (2 * abs(row.src) / size + 1) + 8
    return Pick(cycles * block.total / row.extent, size, block.loops, [row], [], (wide, 1))


class PickTable(Repeats):
    code: int
    count: int  # The elements of a row.


class Pick(Stage):
    """`inner` is contiguous in the destination."""

    name = "pick"

    def kernel(self) -> int:
        return _kernel(self.size, HOST.vector)

    def record(self, store: Store) -> tuple[Repeats, int]:
        count, step, *_ = self.inner[0]
        return PickTable(code=_code(step // self.size, self.lanes[0]), count=count), 1


def _code(step: int, lanes: int) -> int:
    return 2 * step + (lanes > 1)


@cache
def _kernel(size: int, width: int) -> int:
    def pick_elements(table: PickTable, src: int, dst: int, state: State) -> None:
        reads, writes, left = words(table.reads), words(table.writes), table.pump_every
        for r in range(table.repeats):
            pick_row(size, width, table.code, table.count, src + reads[r], dst + writes[r])
            left -= 1
            if left == 0:
                left = table.pump_every
                pump(state)

    return routine(pick_elements, size, width)


@emitted(constants=2)
def pick_row(emit: Emitter, size: int, width: int, code: Value, count: Value, src: Value, dst: Value) -> None:
    """Pack `count` elements that lie a few apart, in reverse, or all in one place, as `code` says.

    `count` is more than the elements in a step.
    """
    shapes = {_code(step, lanes): (step, lanes) for step in PICKS for lanes in sorted({1, width // LANE})}

    def pick(step: int, n: int, first: Value, i: Value) -> None:
        # Each load ends with an element that is wanted. Otherwise LLVM trims it, and NEON moves single lanes.
        lowest = 1 - step if step > 0 else step * (n - 1)
        at = emit.ir.add(emit.ir.mul(i, word(step * size)), word(lowest * size))
        loaded = emit.load(vector(n * abs(step), size), src, at) if step else first
        picked = emit.shuffle(loaded, loaded, [k * step - lowest for k in range(n)])
        emit.store(picked, dst, emit.ir.mul(i, word(size)))

    for case in emit.switch(code, shapes):
        step, lanes = shapes[case]
        n = lanes * LANE // size
        # A load for the first element would begin before it, so that one moves alone.
        first = emit.load(vector(1, size), src)
        emit.store(first, dst)
        emit.steps_after_first(count, n, partial(pick, step, n, first))
