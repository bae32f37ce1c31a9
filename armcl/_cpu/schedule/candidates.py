"""The schedules that are worth trying for a plan. All give the same result, and trials find the quickest.

A `Choice` names one for any plan: one of three ways to store, a shape of block, and how to prefetch.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import NamedTuple, cast

from armcl._cpu.codegen.tiles import TILE_SIZES, lane_elements
from armcl._cpu.kernels.family import Stage
from armcl._cpu.kernels.transpose import BAND, Transpose
from armcl._cpu.machine import LANE, LINE, Machine
from armcl._cpu.schedule import converting, stages, streaming
from armcl._cpu.schedule.blocks import Box, byte_loops
from armcl._cpu.schedule.schedule import BRISK, PACES, Pace, Schedule
from armcl._cpu.walk.loops import DST, SRC, CutLoop, crowding, pitch, unbroken, volume
from armcl._plan.extents import ceil_div
from armcl._plan.plan import Plan


class Way(Enum):
    """To store a result."""

    CACHED = "through the caches"
    SCRATCH = "past the caches, from scratch"
    REGISTERS = "past the caches, from registers"


class Choice(NamedTuple):
    way: Way
    shape: tuple[int, int]  # One of `SHAPES`.
    fetch: tuple[bool, bool]  # As in `Schedule`.
    # If rows crowd the cache: 0 to transpose them as they lie, 1 to gather them, 2 to gather long pieces.
    gathering: int
    pace: Pace


# The bytes of a block, and of its unbroken pieces in the destination; from registers, the lines of those.
# Each is the best, or within 2% of it, for some kind of shape in grids over 200 random shapes and the suites,
# on 2 cores of Zen 3 to 5 and Ice Lake. The first of each way is the best on the whole, on Emerald Rapids.
SHAPES = {
    Way.CACHED: ((32768, 2048), (65536, 1024), (16384, 512), (65536, 256), (32768, 64)),
    Way.SCRATCH: ((8192, 256), (32768, 512), (16384, 256), (8192, 2048), (98304, 1024)),
    Way.REGISTERS: ((20480, 2), (20480, 1), (8192, 2), (8192, 1), (65536, 2)),
}
NEITHER, SOURCE, BOTH = (False, False), (True, False), (True, True)  # What is prefetched.
GUESSED = 65536, 1024  # The shape that has the fewest blocks to plan.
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
    box = _box(plan, *GUESSED)
    block = box.steps()
    return Schedule(block, _stages(plan, box, block, machine, quick=True), box.walk(1, 0)[1])


def usual(way: Way, pace: Pace = BRISK) -> Choice:
    if way is Way.CACHED:
        return Choice(way, SHAPES[way][0], NEITHER, 1, pace)
    return Choice(way, SHAPES[way][0], SOURCE, 2 * (way is Way.SCRATCH), pace)


def rounds(plan: Plan, machine: Machine) -> list[Callable[[Choice], Iterable[Choice]]]:
    """Each varies one thing. Nothing gains by streaming if both sides fit two private caches."""
    is_resident = plan.traffic <= machine.private_cache * min(machine.threads, 2)

    def ways(best: Choice) -> Iterator[Choice]:
        for way in () if is_resident else (Way.REGISTERS, Way.SCRATCH):
            yield from [usual(way, best.pace)._replace(shape=shape) for shape in SHAPES[way][:2]]
        yield usual(Way.CACHED, best.pace)._replace(shape=GUESSED, fetch=BOTH)
        yield usual(Way.CACHED, best.pace)

    def paces(best: Choice) -> list[Choice]:
        return [best._replace(pace=pace) for pace in PACES]

    def shapes(best: Choice) -> list[Choice]:
        return [best._replace(shape=shape) for shape in SHAPES[best.way]]

    def gatherings(best: Choice) -> list[Choice]:
        return [best._replace(gathering=n) for n in range(3) if best.way is not Way.REGISTERS]

    def fetches(best: Choice) -> list[Choice]:
        return [best._replace(fetch=fetch) for fetch in (NEITHER, SOURCE, BOTH) if best.way is Way.CACHED]

    def rivals(best: Choice) -> list[Choice]:
        """Prefetching through the caches and streaming from scratch are often close, and differ in shape."""
        way, fetch = (Way.SCRATCH, SOURCE) if best.way is Way.CACHED else (Way.CACHED, BOTH)
        if is_resident or best.way is Way.REGISTERS:
            return []
        return [usual(way, best.pace)._replace(shape=shape, fetch=fetch) for shape in SHAPES[way][2:4]]

    return [ways, paces, gatherings, shapes, fetches, rivals]


def schedule_of(plan: Plan, machine: Machine, choice: Choice, shift: int | None) -> Schedule | None:
    """For a destination whose first element lies `shift` bytes into a line, if that is known.

    None if the choice does not suit the plan. One through the caches always does.
    """
    way, (nbytes, run), fetch, _, pace = choice
    if way is Way.REGISTERS:
        if shift is None or plan.rule:
            return None
        found = streaming.find(plan, (shift + plan.dst_start) % LINE, machine.vector, run, nbytes)
        if not found:
            return None
        box, stage, carry = found
        within, outer = box.walk(pace.panel_runs, STREAMED_REACH)
        return Schedule(box.steps(), [stage], within + outer, volume(within), fetch, 0, carry, pace)
    # A block and its two buffers of scratch must leave room in the private cache.
    shrink = ceil_div(4 * nbytes, machine.private_cache)
    box = _box(plan, nbytes // shrink, run // shrink)
    if way is Way.SCRATCH and unbroken(box.steps(), DST) < LINE:
        return None
    box, found_stages, run = _with_stages(plan, box, machine, choice)
    within, outer = box.walk(PANEL_RUNS, PANEL_REACH) if run else box.walk(1, 0)
    if not (run or outer):
        fetch = NEITHER  # No block comes after the only one.
    return Schedule(
        box.steps(),
        found_stages,
        within + outer,
        volume(within),
        fetch,
        run,
        None,
        pace if any(fetch) else BRISK,
    )


def first_choice(
    plan: Plan, machine: Machine, shift: int | None, pace: Pace = BRISK, times_over: int = 1
) -> tuple[Choice, Schedule]:
    """Before any trial. The plan may be one tile of a job that is so many `times_over` as large."""
    if not machine.holds(plan.traffic * times_over):
        lines = usual(Way.REGISTERS, pace)
        for choice in (lines, lines._replace(shape=SHAPES[Way.REGISTERS][1]), usual(Way.SCRATCH, pace)):
            if schedule := schedule_of(plan, machine, choice, shift):
                return choice, schedule
    choice = usual(Way.CACHED, pace)
    return choice, cast(Schedule, schedule_of(plan, machine, choice, shift))


def spread(plan: Plan) -> int:
    """The bytes of cache lines that the sparser side touches, for each byte that is written."""
    first, *loops = byte_loops(plan)
    nearest = [min([abs(loop[side]) for loop in loops if loop[side]], default=0) for side in (SRC, DST)]
    return max(1, min(max(nearest), LINE) // first.extent)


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


def _with_stages(plan: Plan, box: Box, machine: Machine, choice: Choice) -> tuple[Box, list[Stage], int]:
    """The box, which may have grown; its stages; and the length of any runs that it streams from scratch."""
    streams = choice.way is Way.SCRATCH
    run = unbroken(box.steps(), DST) * streams
    found = _stages(plan, box, _staged(box.steps(), run), machine)
    stage = found[0]
    is_crowded = not plan.rule and isinstance(stage, Transpose) and crowding(stage.inner, SRC, BAND) > CROWDED
    if not (is_crowded and choice.gathering):
        return box, found, run
    if choice.gathering > 1:  # Such strides crowd the memory's banks too, unless both sides have long pieces.
        box.grow(range(len(box.loops)), GATHERED)
        box.grow(box.by_src, GATHERED)
        run = unbroken(box.steps(), DST) * streams
    return box, stages.gathered(_staged(box.steps(), run), 1, machine.vector), run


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
