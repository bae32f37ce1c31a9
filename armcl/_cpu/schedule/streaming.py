"""Blocks whose lines go from registers straight to memory, with no scratch between.

That needs a dense destination in which every run of every block has one alignment. All runs are then
moved back by the same `shift`, to where their first line begins. So a block leaves its last few rows to
the next one, and takes on the rows that come before its own in the destination: the carried rows.

The chain is the destination's innermost loops, up to and including the first that the columns of a block
take part in; one pass through it is a segment. Where the inner loops begin again, the carried rows are the
last ones of the column before. The first column of a segment has none before it, and writes wrong bytes
into the tail of the segment before. Small copies, the fix-ups, put those right afterwards.

The constants are in bytes, from grids over the `ttc57` suite on 2 cores of Zen 3, Zen 4 and Emerald Rapids.
"""

from math import gcd, prod
from typing import NamedTuple

from armcl._cpu.kernels import streamed
from armcl._cpu.kernels.family import Stage
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.schedule.blocks import Box, byte_loops
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.layout import Span
from armcl._plan.plan import Loop, Plan

STREAMS, WIDE_RUN = 8, 2048  # A run takes at least this many source rows, up to this length.
MOST_ROWS = 64  # With more, scratch and shorter runs are faster.
LEAST_BLOCK = 2048
LEAST_SEGMENT = 4096  # Below this, the fix-ups cost more than scratch does.


class Carry(NamedTuple):
    """How the blocks are moved back to line boundaries."""

    shift: int
    chain: list[Loop]  # Over bytes.
    stray: Span  # What the first columns of all segments read, and never use.
    fixups: list[Plan]


def find(
    plan: Plan, shift: int, width: int, lines: int, nbytes: int
) -> tuple[Box, Stage, Carry | None] | None:
    """A block of about `nbytes` with runs of about `lines` lines, and its kernel, if there are any.

    The destination begins `shift` bytes into a line.
    """
    loops = byte_loops(plan)
    size = loops[0].extent
    unit = size if size in streamed.SIZES else LANE
    if len(loops) < 2 or size % unit or shift % unit or plan.dst_span().stop - plan.dst_start != plan.nbytes:
        return None
    box = Box(loops, LINE if size < LANE else 1)
    rows = _take_rows(box, max(LINE * lines, min(STREAMS * size, WIDE_RUN)))
    run = box.nbytes()
    if not rows or run > MOST_ROWS * size:
        return None
    free = box.by_src[1:]
    free = free[: next((k for k, i in enumerate(free) if i < rows), len(free))]
    box.grow(free, ceil_div(LINE, size))
    box.fill(free, nbytes)
    stage = streamed.stage_for(box.steps(), run, unit, width)
    if not stage or box.nbytes() < LEAST_BLOCK:
        return None
    if not shift:
        return box, stage, None
    carry = _carry(plan, box, rows, shift)
    return (box, stage, carry) if carry else None


def _take_rows(box: Box, target: int) -> int:
    """Make the box a run of about `target` bytes that always begins at one alignment. How many loops?"""
    run, enough = 1, target * 3 // 4
    for i, (extent, _, _) in enumerate(box.loops):
        if run * extent % LINE == 0 and run * extent >= enough:
            step = LINE // gcd(LINE, run)
            least = ceil_div(enough, run * step) * step
            costs = {
                n: round_up(extent, n) * (1 + 0.05 * abs(n * run / target - 1))
                for n in range(least, min(extent, 2 * least + step) + 1, step)
            }
            box.extents[i] = min(costs, key=costs.__getitem__)
            return i + 1
        box.extents[i] = extent
        run *= extent
    return 0


def _carry(plan: Plan, box: Box, rows: int, shift: int) -> Carry | None:
    loops, size = box.loops, box.loops[0].extent
    ends = next(i for i in range(rows, len(loops)) if box.extents[i] > 1)
    chain, piece = loops[: ends + 1], min(size, shift)
    segment, count = prod(loop.extent for loop in chain), shift // piece
    if segment < LEAST_SEGMENT or shift % piece or count > loops[1].extent:
        return None
    end = sum((extent - 1) * src for extent, src, _ in chain) + 1
    tails = Plan(
        (*[loops[1]._replace(extent=count)] * (count > 1), *loops[ends + 1 :]),
        piece,
        plan.src_start + end - piece - (count - 1) * loops[1].src,
        plan.dst_start + segment - shift,
    )
    owned, stray = plan.src_span(), tails.src_span().shifted(-chain[-1].extent * chain[-1].src)
    if stray.start < owned.start or stray.stop > owned.stop:
        return None
    # The first run of all would begin before the array, so the first block leaves it out.
    first = [loops[i]._replace(extent=box.extents[i]) for i in range(1, rows) if box.extents[i] > 1]
    return Carry(shift, chain, stray, [tails, plan._replace(loops=tuple(first), itemsize=box.extents[0])])
