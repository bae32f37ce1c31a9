"""Walk the blocks of a job, run the stages of each, and write the bytes that cannot be streamed."""

from functools import cache

from armcl._cpu.codegen.memory import address_of, call, copy_bytes, fence, prefetch, stack, words
from armcl._cpu.emit import Table, inlined
from armcl._cpu.machine import LINE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.walk.traffic import (
    CHANNEL,
    CONSTANTS,
    DONE,
    HELD,
    OTHER_LINES,
    PIECES,
    PUMPS,
    ROWS,
    SCRATCH,
    SKIP,
    SPREAD,
    SRC_LINES,
    STATE,
    pump,
)

# A job's table begins with the first values of a thread's state. Each list is a count, then an address.
WALK = STATE  # Five words a loop, as in `CutLoop`.
STAGES = WALK + 2  # Four words a stage: kernel, table, and its scratch in even and odd blocks (-1: none).
RUNS = STAGES + 2  # Where each unbroken run of a block that streams from scratch begins in the destination.
CHAIN = RUNS + 2  # Two words a loop of a `Carry`'s chain: its extent and its source stride.
CHANNELS = CHAIN + 2  # Two words a loop of the walk: its step through the channels, and its last step back.
STREAM_ROWS = CHANNELS + 2  # The source offsets of a `Streamed` stage's rows, the carried ones first.
CARRIED, SHIFT, FIRST_STAGES = range(STREAM_ROWS + 2, STREAM_ROWS + 5)  # The last replaces STAGES in block 0.
RUN, PITCH, SRC_START, DST_START, LEAD, PANEL, WORDS = range(FIRST_STAGES + 1, FIRST_STAGES + 8)

RING = 8  # More than any schedule's lead.
MAX_LOOPS = 128  # Each loop has two steps or more, and may be cut twice.


@cache
def walker() -> int:
    """The address of `walk_blocks`."""
    return routine(walk_blocks)


def walk_blocks(job: Table, src: int, dst: int, constants: int, work: int, first: int, stop: int) -> None:
    """Move blocks `first` up to `stop`.

    `work` is this thread's own. A job that streams from registers keeps its rows there. Any other has a slot
    for each block of a panel, which is a line that says where the slot's last block went and a held line for
    each run; and after the slots, the stages' scratch.
    """
    lead, runs, run = job[LEAD], job[RUNS], job[RUN]
    state, index = stack(STATE), stack(MAX_LOOPS)
    src_ring, dst_ring, back_ring, channel_ring = stack(RING), stack(RING), stack(RING), stack(RING)
    for i in range(STATE):
        state[i] = job[i]
    state[PIECES + 1], state[ROWS] = 0, work
    copy_bytes(work, job[STREAM_ROWS + 1], 8 * job[STREAM_ROWS])
    slot, slot_bytes = work, LINE * (runs + 1)
    scratch = work + slot_bytes * job[PANEL]
    state[CONSTANTS], state[SPREAD] = constants, scratch + job[SPREAD]
    origin = dst + job[DST_START]
    src, dst = _seek(job, index, first, src + job[SRC_START], origin)

    # `src` and `dst` run `lead` blocks ahead of block `k`; the rings remember the way. After the last block,
    # one more panel empties the slots.
    for k in range(first - lead, stop + (job[PANEL] if runs else 0)):
        ahead, now, back = (k + lead) % RING, k % RING, _step_back(job, dst - origin)
        src_ring[ahead], dst_ring[ahead], back_ring[ahead] = src, dst, back
        channel_ring[ahead] = _first_channel(job, index)
        state[CHANNEL] = channel_ring[now]
        state[SRC_LINES + 2], state[OTHER_LINES + 2] = src, src + back if job[CHAIN] else dst
        here, there, moves = src_ring[now], dst_ring[now] - job[SHIFT], first <= k < stop
        for i in range(job[CARRIED]):
            words(work)[i] = words(job[STREAM_ROWS + 1])[i] + back_ring[now]
        before = words(slot)[0] if runs and k >= first + job[PANEL] else 0
        broken = not (moves and before and 0 <= there - before <= run)
        if broken and moves:
            _fetch_edges(job, before, there)

        state[DONE] = 0
        for i in range(job[STAGES] if moves else 0):
            stage = words(job[STAGES + 1 if k else FIRST_STAGES] + 32 * i)
            to = there if stage[2] < 0 else scratch + stage[2 + (k & 1)]
            call(stage[0], stage[1], here, to, address_of(state))
            here = to
        while k <= stop and state[DONE] < state[PUMPS]:
            pump(address_of(state))

        if runs and k >= first:  # The next block's pumps stream this one.
            if broken:
                _write_edges(job, before, slot + LINE, there if moves else 0, here)
            words(slot)[0] = state[PIECES + 2] = there
            state[PIECES + 1], state[SCRATCH], state[HELD] = job[PIECES + 1], here, slot + LINE
            state[SKIP] = LINE - 1 if broken else min(before + run - there, LINE - 1)
            slot = slot + slot_bytes if slot + slot_bytes < scratch else work
        src, dst = _advance(job, index, src, dst)
    if runs or job[STREAM_ROWS]:
        fence(0)


@inlined
def _loop(job: Table, depth: int) -> tuple[int, int, int, int, int]:
    loop = words(job[WALK + 1] + 40 * depth)
    return loop[0], loop[1], loop[2], loop[3], loop[4]


@inlined
def _seek(job: Table, index: Table, block: int, src: int, dst: int) -> tuple[int, int]:
    """Set `index` to that of a block, and give its addresses."""
    for depth in range(job[WALK]):
        extent, src_step, dst_step, src_back, dst_back = _loop(job, depth)
        i = index[depth] = block % extent
        block //= extent
        src += i * src_step - (i == extent - 1) * src_back
        dst += i * dst_step - (i == extent - 1) * dst_back
    return src, dst


@inlined
def _advance(job: Table, index: Table, src: int, dst: int) -> tuple[int, int]:
    """Move `index` on to the next block, and give its addresses."""
    for depth in range(job[WALK]):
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
def _first_channel(job: Table, index: Table) -> int:
    """That of the block at `index`."""
    channel = 0
    steps: Table = words(job[CHANNELS + 1])
    for depth in range(job[CHANNELS]):
        last = index[depth] == _loop(job, depth)[0] - 1
        channel += index[depth] * steps[2 * depth] - last * steps[2 * depth + 1]
    return channel


@inlined
def _step_back(job: Table, offset: int) -> int:
    """How far, in the source, it is from the byte that goes to `offset` to the byte that goes before it."""
    chain: Table = words(job[CHAIN + 1])
    back = 0
    for depth in range(job[CHAIN]):
        extent, step = chain[2 * depth], chain[2 * depth + 1]
        if depth == job[CHAIN] - 1 or offset % extent:
            return back - step
        back += (extent - 1) * step
        offset //= extent
    return 0


@inlined
def _fetch_edges(job: Table, old: int, new: int) -> None:
    """Edges take ordinary stores, which would hold up all later ones until their lines had been read."""
    for r in range(job[RUNS]):
        start = words(job[RUNS + 1])[r]
        prefetch(new + start)
        prefetch((old + job[RUN] - 1 if old else new) + start)


@inlined
def _write_edges(job: Table, old: int, held: int, new: int, scratch: int) -> None:
    """Write the parts of lines that end the runs of one block, and begin those of one that lies elsewhere.

    An address of 0 means that there is no such block.
    """
    for r in range(job[RUNS]):
        start = words(job[RUNS + 1])[r]
        if old:
            end = old + start + job[RUN]
            copy_bytes(end & -LINE, held + r * LINE, end & (LINE - 1))
        if new:
            copy_bytes(new + start, scratch + r * job[PITCH], -(new + start) & (LINE - 1))
