"""Blocks whose lines go from registers straight to memory.

That needs a dense destination in which every run of every block has one alignment. All runs are then
moved back by the same `shift`, to where their first line begins. So a block leaves its last few rows to
the next one, and takes on the rows that come before its own in the destination: the carried rows.

Call the destination's innermost loops, up to the first that a block's columns take part in, the chain. At
the start of a chain the carried rows are the last ones of the column before. That loop's first column has
none before it and gets wrong bytes, in the tail of another segment; `mends` are the copies that put those right.
"""

from math import gcd, prod
from typing import NamedTuple

from armcl._cpu import shapes
from armcl._cpu.blocks import Box, byte_loops
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.stages import Stage, match_lines
from armcl._plan.plan import Loop, Plan

D_RUN = 128
D_ROWS = 16
D_WIDE = 2048
D_MOST = 64
D_BLOCK = 8192
D_LEAST = 2048
D_SEGMENT = 4096


class Carry(NamedTuple):
    """How the blocks of a direct schedule are moved back to line boundaries."""

    shift: int
    chain: list[Loop]  # Over bytes. The last loop is the one that ends the chain.
    mends: list[Plan]  # To be run afterwards.


def find_direct(plan: Plan, shift: int, width: int) -> tuple[Box, Stage, Carry | None] | None:
    """The block and kernel for a destination that begins `shift` bytes into a line, if there are any."""
    loops, size = byte_loops(plan)
    unit = size if size in shapes.LINE_SIZES else LANE
    if size % unit or shift % unit or plan.dst_span().stop - plan.dst_start != plan.nbytes:
        return None
    box = Box(loops, LINE if size < LANE else 1)
    rows = _take_rows(box, max(D_RUN, min(D_ROWS * size, D_WIDE)))
    if not rows or box.nbytes() > max(D_MOST * size, 2 * D_WIDE * (size >= LINE)):
        return None
    run, free = box.nbytes(), []
    for i in box.by_src[1:]:
        if i < rows:
            break
        free.append(i)
    box.grow(free, -(-LINE // size))
    box.fill(free, D_BLOCK)
    stage = match_lines(box.steps(), run, unit, width)
    if not stage or box.nbytes() < D_LEAST:
        return None
    if not shift:
        return box, stage, None

    ends = next(i for i in range(rows, len(loops)) if box.extents[i] > 1)
    chain, tail = loops[: ends + 1], shift // min(size, shift)
    segment = prod(loop.extent for loop in chain)
    if segment < D_SEGMENT or (size < shift and (shift % size or tail > loops[1].extent)):
        return None
    last = sum((extent - 1) * src for extent, src, _ in chain[1:]) + size
    tails = Plan(
        (*[loops[1]._replace(extent=tail)] * (tail > 1), *loops[ends + 1 :]),
        shift // tail,
        plan.src_start + last - shift // tail - (tail - 1) * loops[1].src,
        plan.dst_start + segment - shift,
    )
    # The column before the first is read, if never used.
    owned, stray = plan.src_span(), tails.src_span().shifted(-chain[-1].extent * chain[-1].src)
    if stray.start < owned.start or stray.stop > owned.stop:
        return None
    # The first run of all would begin before the array, so the first block leaves it out.
    first = [Loop(n, *loop[1:]) for n, loop in zip(box.extents[1:rows], loops[1:], strict=False) if n > 1]
    head = plan._replace(loops=tuple(first), itemsize=box.extents[0])
    return box, stage, Carry(shift, chain, [tails, head])


def _take_rows(box: Box, target: int) -> int:
    """Make the box a run of about `target` bytes that always begins at one alignment. How many loops?"""
    run = 1
    for i, (extent, _, _) in enumerate(box.loops):
        if run * extent % LINE == 0 and run * extent >= target * 3 // 4:
            step = LINE // gcd(LINE, run)
            least = -(-target * 3 // 4 // (run * step)) * step
            pieces = range(min(least, extent), min(extent, 2 * least + step) + 1, step)
            box.extents[i] = min(pieces, key=lambda n: -(-extent // n) * n * (1 + 0.05 * abs(n * run / target - 1)))
            return i + 1
        box.extents[i] = extent
        run *= extent
    return 0
