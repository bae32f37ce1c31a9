"""The schedules that are worth comparing for a plan. All give the same result; `costs` ranks them.

A candidate is a shape of block, the kernels for it, and one of three ways to store: through the caches, with
or without prefetches; streamed from scratch; or streamed from registers.
"""

from collections.abc import Iterator

from armcl._cpu.codegen.tiles import TILE_SIZES, lane_elements
from armcl._cpu.kernels.family import Stage
from armcl._cpu.kernels.transpose import BAND, Transpose
from armcl._cpu.machine import LANE, LINE, Machine
from armcl._cpu.schedule import converting, stages, streaming
from armcl._cpu.schedule.blocks import Box, byte_loops
from armcl._cpu.schedule.schedule import Schedule
from armcl._cpu.walk.loops import DST, SRC, CutLoop, crowding, pitch, unbroken, volume
from armcl._plan.extents import ceil_div
from armcl._plan.plan import Plan

# In bytes. Each is the best, or within 2% of it, for some kind of shape in grids over 200 random shapes and
# the suites, on 2 cores of Zen 3 to 5 and Ice Lake.
CACHED = (65536, 1024), (32768, 2048), (16384, 512)  # A block, and its unbroken pieces in the destination.
SCRATCH = (98304, 768), (49152, 512), (16384, 256), (8192, 256)
REGISTERS = (20480, 1), (20480, 2), (8192, 1), (8192, 2)  # A block, and the lines in one of its runs.
GATHERED, CROWDED = 512, 16  # The side of a block whose rows are gathered, if more than these share a set.
WIDE_RUN = 2048  # For elements that no tile takes.
ABSORB = 512  # A run grows to meet the next column, if that is this near.
PANEL_RUNS, PANEL_REACH = 1024, 4096  # A panel ends at this many held lines, or this far along the source.
STREAMED_REACH = 16384  # From registers, nothing is held between blocks, so panels can be long.
WHOLE = 256 << 10  # Of the source. Up to here, a plan that may run only once is one block.


def first_guess(plan: Plan, machine: Machine) -> Schedule:
    """What is quickest to plan: blocks that go through the caches."""
    if plan.nbytes // plan.itemsize * plan.src_size <= WHOLE:
        elements = [CutLoop(*loop) for loop in plan.loops]
        block = [CutLoop(plan.itemsize, 1, 1)] * (plan.itemsize > 1) + elements
        if plan.rule:
            return Schedule(
                block, converting.stages(elements, plan.rule, plan.channel, machine.vector, True), []
            )
        return Schedule(block, stages.once_or_twice(elements, plan.itemsize, machine.vector, plan.nbytes), [])
    box = _box(plan, *CACHED[0])
    block = box.steps()
    return Schedule(block, _stages(plan, box, block, machine, quick=True), box.walk(1, 0)[1])


def cached(plan: Plan, machine: Machine) -> Iterator[Schedule]:
    for shape in _boxes(plan, machine, CACHED):
        for box, block, found, _ in _ways(plan, shape, machine, stream=False):
            walk = box.walk(1, 0)[1]
            for fetch in ((False, False), (True, False), (True, True)) if walk else ((False, False),):
                yield Schedule(block, found, walk, 1, fetch)


def streamed(plan: Plan, machine: Machine, shift: int | None) -> Iterator[Schedule]:
    """For a destination whose first element lies `shift` bytes into a line, if that is known."""
    for shape in _boxes(plan, machine, SCRATCH):
        for box, block, found, run in _ways(plan, shape, machine, stream=True):
            within, outer = box.walk(PANEL_RUNS, PANEL_REACH)
            yield Schedule(block, found, within + outer, volume(within), (True, False), run)
    seen = []
    for nbytes, lines in REGISTERS if shift is not None and not plan.rule else ():
        way = streaming.find(plan, (shift + plan.dst_start) % LINE, machine.vector, lines, nbytes)  # type: ignore[operator]
        if way and way[0].extents not in seen:
            box, stage, carry = way
            seen.append(box.extents)
            within, outer = box.walk(machine.tuning.panel_runs, STREAMED_REACH)
            yield Schedule(box.steps(), [stage], within + outer, volume(within), (True, False), 0, carry)


def spread(plan: Plan) -> int:
    """The bytes of cache lines that the sparser side touches, for each byte that is written."""
    first, *loops = byte_loops(plan)
    nearest = [min([abs(loop[side]) for loop in loops if loop[side]], default=0) for side in (SRC, DST)]
    return max(1, min(max(nearest), LINE) // first.extent)


def _boxes(plan: Plan, machine: Machine, shapes: tuple[tuple[int, int], ...]) -> list[Box]:
    """A block and its two buffers of scratch must leave room in the private cache."""
    fitting = [shape for shape in shapes if 4 * shape[0] <= machine.private_cache] or shapes[-1:]
    return list({tuple(box.extents): box for box in [_box(plan, *shape) for shape in fitting]}.values())


def _box(plan: Plan, nbytes: int, run: int) -> Box:
    """A block whose sides suit tiles of the narrower of the two types."""
    loops, sparse = byte_loops(plan), spread(plan)
    size = loops[0].extent
    shuffled = min(plan.src_size, size) if plan.rule else size
    side = lane_elements(shuffled) * size * (LINE // LANE) if shuffled in TILE_SIZES else 1
    nbytes //= ceil_div(sparse, 2) if plan.rule else sparse
    if volume(loops) <= nbytes:
        return Box(loops, side, [loop.extent for loop in loops])
    box = Box(loops, side)
    wanted = WIDE_RUN if side == 1 else run * side // LINE
    if len(loops) > 1 and loops[box.by_src[1]].dst <= ABSORB:
        wanted = max(wanted, loops[box.by_src[1]].dst)
    box.grow(range(len(loops)), wanted)
    box.grow(box.by_src, side)
    box.fill(box.by_src, nbytes)
    return box


def _ways(
    plan: Plan, box: Box, machine: Machine, stream: bool
) -> Iterator[tuple[Box, list[CutLoop], list[Stage], int]]:
    """A box, its loops, its stages, and the length of its runs if they are streamed from scratch."""
    block = box.steps()
    run = unbroken(block, DST) * stream
    if stream and run < LINE:
        return
    found = _stages(plan, box, _staged(block, run), machine)
    yield box, block, found, run
    stage = found[0]
    if not plan.rule and isinstance(stage, Transpose) and crowding(stage.inner, SRC, BAND) > CROWDED:
        yield box, block, stages.gathered(_staged(block, run), 1, machine.vector), run
        # Such strides crowd the memory's banks as well, unless both sides come in long pieces.
        box = Box(box.loops, box.side, box.extents)
        box.grow(range(len(box.loops)), GATHERED)
        box.grow(box.by_src, GATHERED)
        block = box.steps()
        run = unbroken(block, DST) * stream
        yield box, block, stages.gathered(_staged(block, run), 1, machine.vector), run


def _stages(plan: Plan, box: Box, loops: list[CutLoop], machine: Machine, quick: bool = False) -> list[Stage]:
    if not plan.rule:
        return stages.once_or_twice(loops, 1, machine.vector, box.nbytes())
    taken = [i for i, extent in enumerate(box.extents[1:]) if extent > 1]
    channel = taken.index(plan.channel) if plan.channel in taken else None
    return converting.stages(loops[plan.itemsize > 1 :], plan.rule, channel, machine.vector, quick)


def _staged(block: list[CutLoop], run: int) -> list[CutLoop]:
    """The loops that the kernels do: to scratch, if runs of this length are streamed from there."""
    if not run:
        return block
    staged, stride = [], 1
    for loop in block:
        stride = pitch(run) if stride == run else stride
        staged.append(CutLoop(loop.extent, loop.src, stride))
        stride *= loop.extent
    return staged
