"""Cut a plan into equal blocks and order them."""

from math import prod
from typing import NamedTuple

from armcl._cpu import shapes
from armcl._cpu.machine import LANE, LINE, Machine
from armcl._cpu.stages import Stage, match, match_runs, pivot
from armcl._cpu.steps import Steps, cut, volume
from armcl._plan.plan import Loop, Plan

TINY = 4096
DST_RUN = 128
ROWS = 16
WIDE_RUN = 2048
SRC_RUN = 64
ABSORB = 512
STRETCH = 512
BLOCK = 4096
CACHED_BLOCK = 16384
PIVOT_BLOCK = 16384
SWEEP_RUN = 4096
SLOTS = 1024
LEAD = 8192
STREAM = 0.25
PREFETCH = 1
THREAD_BYTES = 1 << 17


class Schedule(NamedTuple):
    """How the CPU runs a plan."""

    block: list[Steps]  # The loops of one block, in bytes.
    stages: list[Stage]
    walk: list[Steps]  # From block to block, innermost first.
    run: int = 0
    sweep: int = 1
    lead: int = 0
    threads: int = 1


def make_schedule(plan: Plan, machine: Machine) -> Schedule:
    loops, size = _byte_loops(plan)
    nbytes = plan.nbytes
    if not nbytes:
        return Schedule([], [], [])
    if nbytes <= TINY:
        block = [Steps(*loop) for loop in loops]
        return Schedule(block, [match_runs(block, 1)], [])

    stream = nbytes >= STREAM * machine.shared_cache
    by_src = sorted(range(len(loops)), key=lambda i: (loops[i].src == 0, i > 0, abs(loops[i].src)))
    shuffled = size in shapes.TILE_SIZES
    side = shapes.lane_elements(size) * size * (LINE // LANE) if shuffled else 1
    box = _Box(loops, side)
    dst_run = max(DST_RUN * side // LINE, min(ROWS * size, WIDE_RUN))
    if len(loops) > 1 and loops[by_src[1]].dst <= ABSORB:
        dst_run = max(dst_run, loops[by_src[1]].dst)
    box.grow(range(len(loops)), dst_run)
    box.grow(by_src, SRC_RUN * side // LINE)
    box.fill(by_src, BLOCK if stream else CACHED_BLOCK)
    block, run = _block(box, stream)
    stages = [match(_staged(block) if run else block, 1, machine.vector)]
    if shuffled and stages[0].cycles * LINE > 12 * box.nbytes():
        larger = _Box(loops, side, box.extents)
        larger.fill(by_src, PIVOT_BLOCK)
        other, other_run = _block(larger, stream)
        two = pivot(_staged(other) if other_run else other, 1, machine.vector)
        if two and (two[0].cycles + two[1].cycles) / larger.nbytes() < stages[0].cycles / box.nbytes():
            box, block, run, stages = larger, other, other_run, two

    panel = _panel(box, by_src, run)
    sweep = [cut(Loop(panel[i], *loops[i][1:]), box.extents[i]) for i in by_src if panel[i] > box.extents[i]]
    outer = [cut(loop, piece) for loop, piece in zip(loops, panel, strict=True) if piece < loop.extent]
    lead = -(-LEAD // box.nbytes()) if nbytes > PREFETCH * machine.private_cache else 0
    threads = max(1, min(volume(sweep + outer), nbytes // THREAD_BYTES))
    return Schedule(block, stages, sweep + outer, run, volume(sweep), lead, threads)


def _byte_loops(plan: Plan) -> tuple[list[Loop], int]:
    """The plan over single bytes. The first loop is the run that both sides share."""
    loops, size = list(plan.loops), plan.itemsize
    if loops and loops[0].src == loops[0].dst == size:
        size *= loops.pop(0).extent
    return [Loop(size, 1, 1), *loops], size


class _Box:
    """How much of each loop a block takes."""

    def __init__(self, loops: list[Loop], side: int, extents: list[int] | None = None) -> None:
        self.loops, self.side = loops, side
        self.extents = list(extents or [1] * len(loops))

    def nbytes(self) -> int:
        return prod(self.extents)

    def grow(self, order: "range | list[int]", target: int) -> None:
        """Take loops in `order` until they make `target` bytes."""
        run = 1
        for i in order:
            need = -(-target // run)
            if self.extents[i] < need:
                self.extents[i] = self._piece(self.loops[i].extent, need, run)
            if self.extents[i] >= need:
                return
            run *= self.extents[i]

    def fill(self, order: list[int], target: int) -> None:
        """Take more, in `order`, until the whole block makes `target` bytes."""
        run = 1
        for i in order:
            factor = round(target / self.nbytes())
            if factor <= 1:
                return
            self.extents[i] = self._piece(self.loops[i].extent, self.extents[i] * factor, run)
            run *= self.extents[i]

    def _piece(self, extent: int, need: int, run: int) -> int:
        if extent <= need * 3 // 2:
            return extent
        side, best, least = self.side, extent, float("inf")
        for piece in (need, -(-extent // (extent // need)), need + 1, need * 3 // 2, need * 2, need * 3):
            piece = min(piece, extent)
            repeated = -(-extent // piece) * piece / extent
            padded = -(-piece * run // side) * side / (piece * run)
            cost = repeated * (1 + 0.3 * (padded - 1)) * (1 + 0.05 * (piece / need - 1))
            if cost < least:
                best, least = piece, cost
        return best


def _block(box: _Box, stream: bool) -> tuple[list[Steps], int]:
    block = [Steps(n, loop.src, loop.dst) for n, loop in zip(box.extents, box.loops, strict=True) if n > 1]
    run = 1
    for loop in block:
        if loop.dst == run:
            run *= loop.extent
    return block, run if stream and run >= LINE else 0


def _staged(block: list[Steps]) -> list[Steps]:
    staged, stride = [], 1
    for loop in block:
        staged.append(Steps(loop.extent, loop.src, stride))
        stride *= loop.extent
    return staged


def _panel(box: _Box, by_src: list[int], run: int) -> list[int]:
    panel = list(box.extents)
    room = SLOTS * (run or DST_RUN) // box.nbytes()
    length = 1
    for i in by_src:
        extent, _, dst = box.loops[i]
        piece = panel[i]
        if piece < extent:
            want = min(room, -(-SWEEP_RUN // (length * piece)))
            if want < 2 or dst < STRETCH or dst * piece == run:
                break
            blocks = -(-extent // piece)
            panels = max(1, round(blocks / want))
            if panels > 1:
                options = range(max(2, want // 2), min(blocks, want * 3 // 2 + 1))
                count = min(options, key=lambda c: -(-blocks // c) * c * (1 + 0.03 * abs(c / want - 1)))
                panel[i] = count * piece
                break
            panel[i] = extent
            room //= blocks
        length *= panel[i]
    return panel
