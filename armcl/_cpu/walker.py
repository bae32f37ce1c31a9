"""Walk the blocks of a job: prefetch one, run the stages of another, and stream the result out."""

from functools import cache

from armcl._cpu.jit import routine
from armcl._cpu.kernels import Table
from armcl._cpu.machine import LINE
from armcl._cpu.memory import (
    call,
    copy_bytes,
    copy_line,
    fence,
    finish_line,
    prefetch,
    stack,
    stream_line,
    words,
)

# The words of a job's table. Each list is a count followed by the address of its words.
WALK = 0  # Five words a loop, as in `Steps`.
STAGES = (
    2  # Three words a stage: its kernel, its table, and where in scratch it writes (-1: the destination).
)
SRC_LINES = 4  # Source offsets to prefetch before the stages.
DST_LINES = 6  # Destination offsets, likewise.
FLUSH, FLUSH_TABLE, LEAD, SWEEP, RUNS, SRC_START, DST_START = range(8, 15)

RING = 8  # More than any schedule's lead.
MAX_LOOPS = 128  # Each loop has two steps or more, and may be cut twice.


@cache
def walker() -> int:
    """The address of `walk_blocks`."""
    return routine(walk_blocks)


@cache
def flusher() -> int:
    """The address of `flush_runs`."""
    return routine(flush_runs)


def walk_blocks(job: Table, src: int, dst: int, work: int, first: int, stop: int) -> None:
    """Move blocks `first` up to `stop`. `work` is this thread's own: held lines, their ends, then scratch."""
    depth, loops, lead, runs = job[WALK], words(job[WALK + 1]), job[LEAD], job[RUNS]
    slots = job[SWEEP] * runs
    ends = work + LINE * slots
    for slot in range(slots):
        words(ends)[slot] = 0

    index, src_ring, dst_ring = stack(MAX_LOOPS), stack(RING), stack(RING)
    src += job[SRC_START]
    dst += job[DST_START]
    rest = first
    for d in range(depth):
        extent = loops[5 * d]
        i = index[d] = rest % extent
        rest //= extent
        last = i == extent - 1
        src += i * loops[5 * d + 1] - last * loops[5 * d + 3]
        dst += i * loops[5 * d + 2] - last * loops[5 * d + 4]

    # `src` and `dst` run `lead` blocks ahead of the one that moves; the ring remembers the way.
    slot = 0
    for k in range(first, stop + lead):
        src_ring[k % RING], dst_ring[k % RING] = src, dst
        for i in range(job[SRC_LINES]):
            prefetch(src + words(job[SRC_LINES + 1])[i])
        for i in range(job[DST_LINES]):
            prefetch(dst + words(job[DST_LINES + 1])[i])
        if k - lead >= first:
            here, there = src_ring[(k - lead) % RING], dst_ring[(k - lead) % RING]
            for i in range(job[STAGES]):
                stage = words(job[STAGES + 1] + 24 * i)
                to = there if stage[2] < 0 else work + stage[2]
                call(stage[0], stage[1], here, to)
                here = to
            if runs:
                call(job[FLUSH], job[FLUSH_TABLE], here, there, work + LINE * slot, ends + 8 * slot, src)
                slot = slot + runs if slot + runs < slots else 0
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

    for slot in range(slots):
        end = words(ends)[slot]
        copy_bytes(end & -LINE, work + LINE * slot, end % LINE)
    if runs:
        fence(0)


def flush_runs(table: Table, scratch: int, dst: int, held: int, ends: int, ahead: int) -> None:
    """Stream a block from scratch to its runs in the destination, and prefetch the block at `ahead`.

    Only whole, aligned lines can be streamed. The bytes that end a run are therefore held back, in a line
    of `held` whose end address is in `ends`, until the run that continues them completes the line. What
    nothing continues is written with ordinary stores. Scratch has a line to spare at each end.
    """
    runs, offsets, length, lines = table[0], words(table[1]), table[2], words(table[3])
    fetched = 0
    for r in range(runs):
        start = dst + offsets[r]
        stop, end, shift = start + length, words(ends)[r], scratch - start
        if start <= end <= stop:
            line = end & -LINE
            finish_line(held, line + shift, end - line)
        else:
            copy_bytes(end & -LINE, held, end % LINE)
            line = (start + LINE - 1) & -LINE
            copy_bytes(start, scratch, line - start)
            copy_line(held, line + shift)
        if line + LINE <= stop:
            stream_line(line, held)
            prefetch(ahead + lines[fetched])
            fetched += 1
            line += LINE
            while line + LINE <= stop:
                stream_line(line, line + shift)
                prefetch(ahead + lines[fetched])
                fetched += 1
                line += LINE
            copy_line(held, line + shift)
        words(ends)[r] = stop
        scratch += length
        held += LINE
