"""Cut a plan into equal blocks and order them."""

from typing import NamedTuple

from armcl._cpu import shapes
from armcl._cpu.blocks import Box, byte_loops
from armcl._cpu.direct import Carry, find_direct
from armcl._cpu.machine import LANE, LINE, Machine
from armcl._cpu.stages import Stage, match, match_runs, pivot
from armcl._cpu.steps import Steps, volume
from armcl._plan.plan import Plan

TINY = 4096
DST_RUN = 128
ROWS = 16
WIDE_RUN = 2048
SRC_RUN = 64
ABSORB = 512
BLOCK = 12288
CACHED_BLOCK = 16384
PIVOT_BLOCK = 16384
LEAD = 8192
STREAM = 0.25
PREFETCH = 1
THREAD_BYTES = 1 << 17
DIRECT = 1


class Schedule(NamedTuple):
    """How the CPU runs a plan."""

    block: list[Steps]  # The loops of one block, in bytes.
    stages: list[Stage]
    walk: list[Steps]  # From block to block, innermost first.
    sweep: int = 1  # Blocks that go by before one continues the runs of another.
    lead: int = 0  # Blocks by which prefetches run ahead.
    threads: int = 1
    run: int = 0  # The length of the runs that are streamed from scratch, if any are.
    carry: Carry | None = None


def streams(plan: Plan, machine: Machine) -> bool:
    """Whether the result is written past the caches. Only then does its alignment shape the schedule."""
    return plan.nbytes >= max(TINY + 1, STREAM * machine.shared_cache)


def make_schedule(plan: Plan, machine: Machine, shift: int = 0) -> Schedule:
    """The schedule for a destination whose first element lies `shift` bytes into a line."""
    loops, size = byte_loops(plan)
    nbytes = plan.nbytes
    if not nbytes:
        return Schedule([], [], [])
    if nbytes <= TINY:
        block = [Steps(*loop) for loop in loops]
        return Schedule(block, [match_runs(block, 1)], [])

    stream, carry, run = streams(plan, machine), None, 0
    direct = stream and DIRECT and find_direct(plan, (shift + plan.dst_start) % LINE, machine.vector)
    if direct:
        box, stage, carry = direct
        stages = [stage]
    else:
        box, stages, run = _general(plan, stream, machine.vector)
    sweep, outer = box.walk()
    lead = -(-LEAD // box.nbytes()) if nbytes > PREFETCH * machine.private_cache else 0
    threads = max(1, min(volume(sweep + outer), nbytes // THREAD_BYTES))
    return Schedule(box.steps(), stages, sweep + outer, volume(sweep), lead, threads, run, carry)


def _general(plan: Plan, stream: bool, width: int) -> tuple[Box, list[Stage], int]:
    loops, size = byte_loops(plan)
    shuffled = size in shapes.TILE_SIZES
    side = shapes.lane_elements(size) * size * (LINE // LANE) if shuffled else 1
    box = Box(loops, side)
    by_src = box.by_src
    dst_run = max(DST_RUN * side // LINE, min(ROWS * size, WIDE_RUN))
    if len(loops) > 1 and loops[by_src[1]].dst <= ABSORB:
        dst_run = max(dst_run, loops[by_src[1]].dst)
    box.grow(range(len(loops)), dst_run)
    box.grow(by_src, SRC_RUN * side // LINE)
    box.fill(by_src, BLOCK if stream else CACHED_BLOCK)
    block, run = _target(box, stream)
    stages = [match(block, 1, width)]
    if shuffled and stages[0].cycles * LINE > 12 * box.nbytes():
        larger = Box(loops, side, box.extents)
        larger.fill(by_src, PIVOT_BLOCK)
        block, larger_run = _target(larger, stream)
        two = pivot(block, 1, width)
        if two and (two[0].cycles + two[1].cycles) / larger.nbytes() < stages[0].cycles / box.nbytes():
            return larger, two, larger_run
    return box, stages, run


def _target(box: Box, stream: bool) -> tuple[list[Steps], int]:
    """The loops that the kernels do, which end in scratch if the block is streamed; and then its run."""
    if not stream or box.run() < LINE:
        return box.steps(), 0
    staged, stride = [], 1
    for loop in box.steps():
        staged.append(Steps(loop.extent, loop.src, stride))
        stride *= loop.extent
    return staged, box.run()
