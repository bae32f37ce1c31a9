"""Walk the blocks of a job, run the stages of each, and write the bytes that cannot be streamed."""

from functools import cache

from armcl._cpu.jit import Table, routine
from armcl._cpu.machine import LINE
from armcl._cpu.memory import address_of, call, copy_bytes, fence, prefetch, stack, words
from armcl._cpu.traffic import (
    DONE,
    HELD,
    OTHER_LINES,
    PIECES,
    ROWS,
    SCRATCH,
    SKIP,
    SRC_LINES,
    STATE,
    TICKS,
    tick,
)

# A job's table begins with the first values of a thread's state. Each list is a count, then an address.
WALK = STATE  # Five words a loop, as in `Steps`.
STAGES = WALK + 2  # Four words a stage: kernel, table, and its scratch in even and odd blocks (-1: none).
RUNS = STAGES + 2  # Where each unbroken run of a streamed block begins in the destination.
CHAIN = RUNS + 2  # Two words a loop of a `Carry`'s chain: its extent and its source stride.
DIRECT_ROWS = CHAIN + 2  # The source offsets of a direct block's rows, the carried ones first.
CARRIED, SHIFT, FIRST_STAGES, RUN, PITCH, SRC_START, DST_START, LEAD, SWEEP = range(
    DIRECT_ROWS + 2, DIRECT_ROWS + 11
)
WORDS = SWEEP + 1

RING = 8  # More than any schedule's lead.
RING_WORDS = 3 * RING
MAX_LOOPS = 128  # Each loop has two steps or more, and may be cut twice.


@cache
def walker() -> int:
    """The address of `walk_blocks`."""
    return routine(walk_blocks)


def walk_blocks(job: Table, src: int, dst: int, work: int, first: int, stop: int) -> None:
    """Move blocks `first` up to `stop`.

    `work` is this thread's own. It has a slot for each block of a sweep: a line that says where the slot's
    last block went, and a held line for each run. Then come two buffers of scratch; kernels fill one while
    the other streams out. A block that does not continue the last one in its slot leaves an edge at the
    end of each old run and the start of each new one. Edges need ordinary stores, which would hold up all
    later ones until their lines had been read; so those are prefetched a block earlier.
    """
    depth, loops, lead = job[WALK], words(job[WALK + 1]), job[LEAD]
    runs, starts, run = job[RUNS], words(job[RUNS + 1]), job[RUN]
    state, index, ring = stack(STATE), stack(MAX_LOOPS), stack(RING_WORDS)
    for i in range(STATE):
        state[i] = job[i]
    state[PIECES + 1], state[ROWS] = 0, work
    copy_bytes(work, job[DIRECT_ROWS + 1], 8 * job[DIRECT_ROWS])
    slot, slot_bytes = work, LINE * (runs + 1)
    buffers = work + slot_bytes * job[SWEEP]

    src += job[SRC_START]
    origin = dst = dst + job[DST_START]
    rest = first
    for d in range(depth):
        extent = loops[5 * d]
        i = index[d] = rest % extent
        rest //= extent
        last = i == extent - 1
        src += i * loops[5 * d + 1] - last * loops[5 * d + 3]
        dst += i * loops[5 * d + 2] - last * loops[5 * d + 4]

    # `src` and `dst` run `lead` blocks ahead of block `k`; the ring remembers the way. After the last block,
    # one more sweep empties the slots.
    for k in range(first - lead, stop + (job[SWEEP] if runs else 0)):
        back, rest = 0, dst - origin  # From the block's first byte to the one before it in the destination.
        for d in range(job[CHAIN]):
            extent, step = words(job[CHAIN + 1])[2 * d], words(job[CHAIN + 1])[2 * d + 1]
            if d == job[CHAIN] - 1 or rest % extent:
                back -= step
                break
            back += (extent - 1) * step
            rest //= extent
        ahead, now = (k + lead) % RING * 3, k % RING * 3
        ring[ahead], ring[ahead + 1], ring[ahead + 2] = src, dst, back
        state[SRC_LINES + 2], state[OTHER_LINES + 2] = src, src + back if job[CHAIN] else dst
        here, there, moves = ring[now], ring[now + 1] - job[SHIFT], first <= k < stop
        for i in range(job[CARRIED]):
            words(work)[i] = words(job[DIRECT_ROWS + 1])[i] + ring[now + 2]
        before = words(slot)[0] if runs and k >= first + job[SWEEP] else 0
        broken = not (moves and before and 0 <= there - before <= run)
        for r in range(runs if broken and moves else 0):
            prefetch(there + starts[r])
            prefetch((before + run - 1 if before else there) + starts[r])

        state[DONE] = 0
        for i in range(job[STAGES] if moves else 0):
            stage = words(job[STAGES + 1 if k else FIRST_STAGES] + 32 * i)
            to = there if stage[2] < 0 else buffers + stage[2 + (k & 1)]
            call(stage[0], stage[1], here, to, address_of(state))
            here = to
        while k <= stop and state[DONE] < state[TICKS]:
            tick(address_of(state))

        if runs and k >= first:
            for r in range(runs if broken and before else 0):
                end = before + starts[r] + run
                copy_bytes(end & -LINE, slot + LINE * (r + 1), end & (LINE - 1))
            for r in range(runs if broken and moves else 0):
                copy_bytes(there + starts[r], here + r * job[PITCH], -(there + starts[r]) & (LINE - 1))
            words(slot)[0] = state[PIECES + 2] = there
            state[PIECES + 1], state[SCRATCH], state[HELD] = job[PIECES + 1], here, slot + LINE
            state[SKIP] = LINE - 1 if broken else min(before + run - there, LINE - 1)
            slot = slot + slot_bytes if slot + slot_bytes < buffers else work

        for d in range(depth):
            extent, i = loops[5 * d], index[d] + 1
            if i < extent:
                index[d], last = i, i == extent - 1
                src += loops[5 * d + 1] - last * loops[5 * d + 3]
                dst += loops[5 * d + 2] - last * loops[5 * d + 4]
                break
            index[d] = 0
            src -= (extent - 1) * loops[5 * d + 1] - loops[5 * d + 3]
            dst -= (extent - 1) * loops[5 * d + 2] - loops[5 * d + 4]
    if runs or job[DIRECT_ROWS]:
        fence(0)
