"""Walk the blocks of a job, run the stages of each, and write the bytes that cannot be streamed."""

from functools import cache

from armcl._cpu.codegen.memory import call, copy_bytes, fence, prefetch, stack, words
from armcl._cpu.emit import Table, inlined
from armcl._cpu.machine import LINE
from armcl._cpu.records import at, local, nth, size_of
from armcl._cpu.runtime.jit import routine
from armcl._cpu.walk.traffic import State, pump
from armcl._plan.records import Record

IN_DESTINATION = -1


class WalkLoop(Record):
    """A `CutLoop` over blocks, and how it steps through the channels of a conversion."""

    extent: int
    src: int
    dst: int
    src_back: int
    dst_back: int
    channel: int = 0
    channel_back: int = 0


class StageEntry(Record):
    kernel: int
    table: int
    even_scratch: int  # Where it writes in even blocks, or `IN_DESTINATION`.
    odd_scratch: int


class ChainLoop(Record):
    """One of a `Carry`'s chain."""

    extent: int
    src: int


class Slot(Record):
    """The first line of one. A held line for each run follows."""

    last_block: int  # Where that went.


class WalkTable(State):
    """It begins with the first values of a thread's state. Each list is an address and a count."""

    src_start: int
    dst_start: int
    panel: int  # Blocks.
    lead: int = 0  # Blocks between a prefetch and its use.
    loops: int = 0
    loop_count: int = 0
    has_channels: bool = False
    stages: int = 0
    first_stages: int = 0  # These take their place in block 0.
    stage_count: int = 0
    runs: int = 0  # Where each unbroken run of a block that streams from scratch begins in the destination.
    run_count: int = 0
    run: int = 0  # The bytes of each.
    pitch: int = 0  # From one to the next in scratch.
    chain: int = 0
    chain_count: int = 0
    stream_rows: int = 0  # The source offsets of a `Streamed` stage's rows, the carried ones first.
    stream_row_count: int = 0
    carried: int = 0  # How many those are.
    shift: int = 0  # The bytes by which they move the block back in the destination.


RING = 8  # More than any schedule's lead.
MAX_LOOPS = 128  # Each loop has two steps or more, and may be cut twice.


@cache
def walker() -> int:
    """The address of `walk_blocks`."""
    return routine(walk_blocks)


def walk_blocks(job: WalkTable, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    """Move blocks `first` up to `stop`.

    `work` is this thread's own. A job that streams from registers keeps its rows there. Any other has a slot
    for each block of a panel, which is a line that says where the slot's last block went and a held line for
    each run; and after the slots, the stages' scratch.
    """
    lead, runs, run = job.lead, job.run_count, job.run
    state, index = local(State), stack(MAX_LOOPS)
    src_ring, dst_ring, back_ring, channel_ring = stack(RING), stack(RING), stack(RING), stack(RING)
    copy_bytes(state, job, size_of(State))
    state.pieces.step, state.rows = 0, work
    copy_bytes(work, job.stream_rows, 8 * job.stream_row_count)
    slot, slot_bytes = work, LINE * (runs + 1)
    scratch = work + slot_bytes * job.panel
    state.constants, state.spread = constants, scratch + job.spread
    origin = dst + job.dst_start
    src, dst = _seek(job, index, first, src + job.src_start, origin)

    # `src` and `dst` run `lead` blocks ahead of block `k`; the rings remember the way. After the last block,
    # one more panel empties the slots.
    for k in range(first - lead, stop + (job.panel if runs else 0)):
        ahead, now, back = (k + lead) % RING, k % RING, _step_back(job, dst - origin)
        src_ring[ahead], dst_ring[ahead], back_ring[ahead] = src, dst, back
        channel_ring[ahead] = _first_channel(job, index)
        state.channel = channel_ring[now]
        state.src_lines.base, state.other_lines.base = src, src + back if job.chain_count else dst
        here, there, moves = src_ring[now], dst_ring[now] - job.shift, first <= k < stop
        for i in range(job.carried):
            words(work)[i] = words(job.stream_rows)[i] + back_ring[now]
        before = at(Slot, slot).last_block if runs and k >= first + job.panel else 0
        broken = not (moves and before and 0 <= there - before <= run)
        if broken and moves:
            _fetch_edges(job, before, there)

        state.done = 0
        for i in range(job.stage_count if moves else 0):
            stage = nth(StageEntry, job.stages if k else job.first_stages, i)
            buffer = stage.odd_scratch if k & 1 else stage.even_scratch
            to = there if buffer == IN_DESTINATION else scratch + buffer
            call(stage.kernel, stage.table, here, to, state)
            here = to
        while k <= stop and state.done < state.pumps:
            pump(state)

        if runs and k >= first:  # The next block's pumps stream this one.
            if broken:
                _write_edges(job, before, slot + LINE, there if moves else 0, here)
            at(Slot, slot).last_block = state.pieces.base = there
            state.pieces.step, state.scratch, state.held = job.pieces.step, here, slot + LINE
            state.skip = LINE - 1 if broken else min(before + run - there, LINE - 1)
            slot = slot + slot_bytes if slot + slot_bytes < scratch else work
        src, dst = _advance(job, index, src, dst)
    if runs or job.stream_row_count:
        fence(0)


@inlined
def _loop(job: WalkTable, depth: int) -> tuple[int, int, int, int, int]:
    loop = nth(WalkLoop, job.loops, depth)
    return loop.extent, loop.src, loop.dst, loop.src_back, loop.dst_back


@inlined
def _seek(job: WalkTable, index: Table, block: int, src: int, dst: int) -> tuple[int, int]:
    """Set `index` to that of a block, and give its addresses."""
    for depth in range(job.loop_count):
        extent, src_step, dst_step, src_back, dst_back = _loop(job, depth)
        i = index[depth] = block % extent
        block //= extent
        src += i * src_step - (i == extent - 1) * src_back
        dst += i * dst_step - (i == extent - 1) * dst_back
    return src, dst


@inlined
def _advance(job: WalkTable, index: Table, src: int, dst: int) -> tuple[int, int]:
    """Move `index` on to the next block, and give its addresses."""
    for depth in range(job.loop_count):
        extent, src_step, dst_step, src_back, dst_back = _loop(job, depth)
        index[depth] += 1
        if index[depth] < extent:
            last = index[depth] == extent - 1
            return src + src_step - last * src_back, dst + dst_step - last * dst_back
        index[depth] = 0
        src -= (extent - 1) * src_step - src_back
        dst -= (extent - 1) * dst_step - dst_back
    return src, dst


@inlined
def _first_channel(job: WalkTable, index: Table) -> int:
    """That of the block at `index`."""
    channel = 0
    for depth in range(job.loop_count if job.has_channels else 0):
        loop = nth(WalkLoop, job.loops, depth)
        last = index[depth] == loop.extent - 1
        channel += index[depth] * loop.channel - last * loop.channel_back
    return channel


@inlined
def _step_back(job: WalkTable, offset: int) -> int:
    """How far, in the source, it is from the byte that goes to `offset` to the byte that goes before it."""
    back = 0
    for depth in range(job.chain_count):
        loop = nth(ChainLoop, job.chain, depth)
        extent, step = loop.extent, loop.src
        if depth == job.chain_count - 1 or offset % extent:
            return back - step
        back += (extent - 1) * step
        offset //= extent
    return 0


@inlined
def _fetch_edges(job: WalkTable, old: int, new: int) -> None:
    """Edges take ordinary stores, which would hold up all later ones until their lines had been read."""
    for r in range(job.run_count):
        start = words(job.runs)[r]
        prefetch(new + start)
        prefetch((old + job.run - 1 if old else new) + start)


@inlined
def _write_edges(job: WalkTable, old: int, held: int, new: int, scratch: int) -> None:
    """Write the parts of lines that end the runs of one block, and begin those of one that lies elsewhere.

    An address of 0 means that there is no such block.
    """
    for r in range(job.run_count):
        start = words(job.runs)[r]
        if old:
            end = old + start + job.run
            copy_bytes(end & -LINE, held + r * LINE, end & (LINE - 1))
        if new:
            copy_bytes(new + start, scratch + r * job.pitch, -(new + start) & (LINE - 1))
