"""Cut a plan into equal blocks, choose their kernels, and order them.

The constants are in bytes. Each was the best, or within 2% of it, in a grid over 200 random shapes and the
`field` suite on 2 Zen 3 cores (AVX2; caches of 32 KB, 512 KB and 32 MB). Those of sweeps and
prefetches come from a third of the shapes on 2 Zen 4 cores (AVX-512; 32 KB, 1 MB and 32 MB).
"""

from typing import NamedTuple

from armcl._cpu import converting, direct, shapes
from armcl._cpu.blocks import Box, as_read, byte_loops
from armcl._cpu.machine import LANE, LINE, Machine
from armcl._cpu.stages import PIVOT_CYCLES, Stage, crowding, gathered, match, match_runs, pivot
from armcl._cpu.tuning import COARSE, Grain
from armcl._cpu.walk.loops import Steps, pitch, unbroken, volume
from armcl._plan.plan import Loop, Plan

TINY = 4096  # Up to here, a plain loop costs less than the choice of a better kernel.
THREAD_CYCLES, LINE_CYCLES = 16384, 3  # The work for which a thread pays; what touching a line adds to it.

# Results stream once they pass a part of the shared cache. A larger cache than Zen's is spread over a mesh,
# and on Emerald Rapids is slower than streaming; there they stream once they pass a few private caches.
STREAM_PART, MESH_CACHE, MESH_STREAM = 0.25, 32 << 20, 1.5
# From this many private caches up, so do results whose columns crowd a cache set, as at a pitch of 2 KB.
# On 2 Zen 5 cores, such matrices and volumes of 2 to 6 MB reach 0.37 of the limit so, and otherwise 0.20.
CROWDED_STREAM, CROWDED_COLUMNS = 1.5, 20
# Up to this part of all threads' private caches, a result is not streamed or prefetched, and each thread has
# a fixed part of it. On 16 Sapphire Rapids cores, 3 to 24 MB reach 0.46 of the limit so, and otherwise 0.34.
RESIDENT = 0.75
PLAIN_RUN = 1024  # Fills, and shared runs this long, are faster through the cache while both sides fit it.

# A block that stays in the caches writes long runs, since every line of them is read first.
CACHED_BLOCK, CACHED_RUN = 65536, 1024
# Blocks shrink until each thread has this many. On 16 Sapphire Rapids cores, 1 to 4 MB gain up to a half.
BLOCKS_EACH, LEAST_BLOCK = 8, 24576
FAR = 6  # From this many private caches up, prefetches pay for pieces shorter than...
FETCH_BELOW = 2048, 512  # ...these, in the source and the destination. Longer ones the hardware follows.

SWEEP_RUNS, SWEEP_REACH = 1024, 4096  # A sweep ends at this many held lines, or this far along the source.

# Zen 3's private cache is the smallest that was measured. Below it, blocks keep the part of the cache that
# they have there, down to an eighth of their size. No core with such a cache has been timed.
MEASURED_CACHE, LEAST_CACHE = 512 << 10, 64 << 10

WIDE_RUN = 2048  # For elements that no tile takes. On 2 Zen 5 cores: 0.53 of the limit, and 0.47 with 512.
ABSORB = 512  # A run grows to meet the next column, if that is this near.
GATHER_ABOVE, GATHERED_SIDE = 16, 512  # With more rows in one cache set, small elements are gathered first.


class Schedule(NamedTuple):
    """How the CPU runs a plan."""

    block: list[Steps]  # The loops of one block, over bytes.
    stages: list[Stage]
    walk: list[Steps]  # From block to block, innermost first.
    sweep: int = 1  # Blocks that go by before one continues the runs of another.
    threads: int = 1
    fetch: tuple[bool, bool] = (False, False)  # Whether the source and the destination are prefetched...
    lead: int = 0  # ...and by how many blocks.
    run: int = 0  # The length of the runs that are streamed from scratch, if any are.
    carry: direct.Carry | None = None
    resident: bool = False  # Whether the threads' private caches hold both sides.
    grain: Grain = COARSE


def streams(plan: Plan, machine: Machine) -> bool:
    """Whether the result is written past the caches. Only then does its alignment shape the schedule."""
    private, shared = machine.private_cache, machine.shared_cache
    nbytes = _side_bytes(plan)
    if nbytes <= STREAM_PART * min(private, shared):  # Below every threshold, and most calls are.
        return False
    first, *others = byte_loops(plan)
    if first.extent >= PLAIN_RUN or (others and others[0].src == 0):
        return nbytes > max(TINY, min(shared, MESH_CACHE) // 2)
    cached = MESH_STREAM * private if shared > MESH_CACHE else STREAM_PART * shared
    if nbytes > max(TINY, cached, _resident_bytes(machine)):
        return True
    return nbytes > max(TINY, CROWDED_STREAM * private) and first.extent < LANE and _crowds(others)


def _side_bytes(plan: Plan) -> int:
    """The mean of what is read and what is written."""
    return plan.nbytes and plan.nbytes // plan.itemsize * (plan.src_size + plan.itemsize) // 2


def _resident_bytes(machine: Machine) -> float:
    return RESIDENT * machine.private_cache * machine.threads


def _crowds(loops: list[Loop]) -> bool:
    """Whether neighbours in the source go to places that share a few sets of the nearest cache."""
    columns = sorted([loop for loop in loops if loop.src], key=lambda loop: abs(loop.src))
    while columns and volume(columns[:-1]) >= shapes.BAND:
        columns.pop()
    return crowding([Steps(extent, dst, 0) for extent, _, dst in columns]) > CROWDED_COLUMNS


def make_schedule(plan: Plan, machine: Machine, shift: int | None) -> Schedule:
    """The schedule for a destination whose first element lies `shift` bytes into a line, if that is known."""
    if not plan.nbytes:
        return Schedule([], [], [])
    loops = byte_loops(plan)
    if plan.nbytes <= TINY and not plan.rule:
        block = [Steps(*loop) for loop in loops]
        return Schedule(block, [match_runs(block, 1)], [])

    stream, spread, carry, run = streams(plan, machine), _spread(loops), None, 0
    found = None
    if stream and shift is not None and not plan.rule:
        found = direct.find(plan, (shift + plan.dst_start) % LINE, machine)
    if found:
        box, stage, carry = found
        stages, (sweep, outer) = [stage], box.walk(machine.grain.direct_runs, direct.SWEEP_REACH)
    else:
        box, stages, run = (_convert if plan.rule else _shuffle)(plan, stream, spread, machine)
        sweep, outer = box.walk(SWEEP_RUNS if run else 1, SWEEP_REACH)

    block, touched = box.steps(), plan.nbytes * spread
    resident = not stream and _side_bytes(plan) <= _resident_bytes(machine)
    far = touched > FAR * machine.private_cache and not resident
    src = stream or (far and unbroken(as_read(plan, block), 1) < FETCH_BELOW[0])
    dst = stream or (far and unbroken(block, 2) < FETCH_BELOW[1])
    fetch = src, dst and not (found or run)
    lead = -(-machine.grain.lead // (box.nbytes() * spread)) if any(fetch) else 0
    walk = sweep + outer
    blocks = volume(walk)
    cycles = blocks * sum(stage.cycles for stage in stages) + LINE_CYCLES * touched / LINE
    threads = max(1, min(blocks, int(cycles / THREAD_CYCLES)))
    return Schedule(
        block, stages, walk, volume(sweep), threads, fetch, lead, run, carry, resident, machine.grain
    )


def _spread(loops: list[Loop]) -> int:
    """The bytes of cache lines that the sparser side touches, for each byte that moves."""
    nearest = [min([abs(loop[side]) for loop in loops[1:] if loop[side]], default=0) for side in (1, 2)]
    return max(1, min(max(nearest), LINE) // loops[0].extent)


def _box(loops: list[Loop], shuffled: int, stream: bool, spread: int, machine: Machine) -> Box:
    """A block whose sides suit tiles of `shuffled`-byte elements."""
    size = loops[0].extent
    side = shapes.lane_elements(shuffled) * size * (LINE // LANE) if shuffled in shapes.TILE_SIZES else 1
    cache = min(max(machine.private_cache, LEAST_CACHE), MEASURED_CACHE)
    nbytes, total = machine.grain.block if stream else CACHED_BLOCK, volume(loops)
    if machine.threads > 1:
        nbytes = min(nbytes, max(total // machine.threads // BLOCKS_EACH, LEAST_BLOCK))
    nbytes = nbytes * cache // MEASURED_CACHE // spread
    if total <= nbytes:
        return Box(loops, side, [loop.extent for loop in loops])
    box = Box(loops, side)
    wanted = WIDE_RUN if side == 1 else (machine.grain.run if stream else CACHED_RUN) * side // LINE
    if len(loops) > 1 and loops[box.by_src[1]].dst <= ABSORB:
        wanted = max(wanted, loops[box.by_src[1]].dst)
    box.grow(range(len(loops)), wanted)
    box.grow(box.by_src, side)
    box.fill(box.by_src, nbytes)
    return box


def _convert(plan: Plan, stream: bool, spread: int, machine: Machine) -> tuple[Box, list[Stage], int]:
    """As `_shuffle`, for a plan with a rule."""
    spread = -(-spread // 2)  # Blocks that narrow are twice as large: 15% faster on 2 Zen 5 cores.
    box = _box(byte_loops(plan), min(plan.src_size, plan.itemsize), stream, spread, machine)
    if stream and plan.src_size > plan.itemsize:
        box.grow(box.by_src, machine.grain.narrowed * plan.itemsize)
    block, run = _target(box, stream)
    taken = [i for i, extent in enumerate(box.extents[1:]) if extent > 1]
    channel = taken.index(plan.channel) if plan.channel in taken else None
    return box, converting.match(block[plan.itemsize > 1 :], plan, channel, machine.vector), run


def _shuffle(plan: Plan, stream: bool, spread: int, machine: Machine) -> tuple[Box, list[Stage], int]:
    """A block of any shape, its stages, and the length of its runs if they are streamed."""
    loops = byte_loops(plan)
    size, width = loops[0].extent, machine.vector
    box = _box(loops, size, stream, spread, machine)
    by_src, by_dst = box.by_src, range(len(loops))
    block, run = _target(box, stream)
    stage = match(block, 1, width)

    if size in shapes.TILE_SIZES and stage.cycles * LINE > PIVOT_CYCLES * box.nbytes():
        larger = Box(loops, box.side, box.extents)
        larger.fill(by_src, machine.grain.pivot_block)
        other, other_run = _target(larger, stream)
        two = pivot(other, 1, width)
        if two and (two[0].cycles + two[1].cycles) / larger.nbytes() < stage.cycles / box.nbytes():
            return larger, two, other_run
    if stage.family == "transpose" and size <= 2 and crowding(stage.inner) > GATHER_ABOVE:
        if stream:  # Such strides crowd the memory's banks as well, unless both sides come in long pieces.
            box.grow(by_dst, GATHERED_SIDE)
            box.grow(by_src, GATHERED_SIDE)
            block, run = _target(box, stream)
        return box, gathered(block, 1, width), run
    return box, [stage], run


def _target(box: Box, stream: bool) -> tuple[list[Steps], int]:
    """The loops that the kernels do, which end in scratch if the block is streamed; and then its run."""
    block = box.steps()
    run = unbroken(block, 2)
    if not stream or run < LINE:
        return block, 0
    staged, stride = [], 1
    for loop in block:
        stride = pitch(run) if stride == run else stride
        staged.append(Steps(loop.extent, loop.src, stride))
        stride *= loop.extent
    return staged, run
