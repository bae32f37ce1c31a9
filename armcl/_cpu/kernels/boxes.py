"""Copy a box whose shape is known only when it runs: by rows, by transposing, or by repeating one element."""

from contextlib import ExitStack
from functools import cache

from armcl._cpu.codegen.memory import stack, stream_bytes
from armcl._cpu.emit import Emitter, Value, emitted, inlined, word
from armcl._cpu.kernels.runs import MOVES, emit_move, move_code
from armcl._cpu.kernels.transpose import LISTED, transpose_listed
from armcl._cpu.machine import LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._plan.records import Record

# Estimated on Emerald Rapids: from so many in a row, an element is repeated by doubling; and from so many
# bytes, a row may be streamed, although the lines at its ends cannot be.
REPEATED_FROM, STREAMED_FROM = 12, 1024


class Segment(Record):
    """Elements along one axis that are all padding, or that step evenly through an input."""

    count: int
    src_step: int
    dst_step: int
    offset: int  # Of the first, in the input.
    fill: int  # The number of their fill, or -1.
    is_padding: int


class Box(Record):
    planes: Segment
    rows: Segment
    columns: Segment


class Copier(Record):
    """What all boxes of a job have in common."""

    size: int  # Of an element.
    transposer: int  # The address of that kernel, or 0.
    # Whether the source has been prefetched. `memcpy` gains nothing from that, and then takes half as long
    # again on Zen 5.
    is_prefetched: bool
    streams_rows: bool  # Whether long rows go straight past the caches.


Loop = tuple[int, int, int]  # A count, a step through the source and one through the result.


@inlined
def set_segment(segment: Segment, count: int, src_step: int, dst_step: int) -> None:
    """All that `copy_box` reads of one."""
    segment.count, segment.src_step, segment.dst_step = count, src_step, dst_step


@cache
def box_copier() -> int:
    return routine(copy_box)


def copy_box(copier: Copier, box: Box, src: int, dst: int, is_fill: int) -> None:
    """If it `is_fill`, `src` is a row of the fill."""
    size, count, dst_step = copier.size, box.columns.count, box.columns.dst_step
    outer = box.planes.count, 0 if is_fill else box.planes.src_step, box.planes.dst_step
    middle = box.rows.count, 0 if is_fill else box.rows.src_step, box.rows.dst_step
    src_step = size if is_fill else box.columns.src_step
    if copier.transposer and src_step != size == dst_step and count * size >= LANE:
        if _is_along_source(outer, size):
            outer, middle = middle, outer
        if _is_along_source(middle, size):
            _transpose(copier, outer, middle, count, src, src_step, dst)
            return
    # A repeated element is copied once, and then all that has been written is copied, until the rows are
    # full.
    done, wanted = 0, 1 if src_step == 0 and dst_step == size and count >= REPEATED_FROM else count
    while wanted:
        _copy_rows(copier, outer, middle, (wanted, src_step, dst_step), src, dst + done * dst_step)
        done += wanted
        wanted, src, src_step = min(done, count - done), dst, dst_step
        outer, middle = _within_result(outer), _within_result(middle)


@inlined
def _copy_rows(copier: Copier, outer: Loop, middle: Loop, inner: Loop, src: int, dst: int) -> None:
    size, (count, src_step, dst_step) = copier.size, inner
    if src_step == size and dst_step == size:  # A dense row is one element.
        size, inner = size * count, (1, 0, 0)
    # The longest loop goes innermost, unless elements are long enough to be worth writing in order.
    if _count(outer) > _count(middle) and (size < LINE or _count(middle) == 1):
        outer, middle = middle, outer
    if _count(middle) > _count(inner):
        middle, inner = inner, middle
    code = move_code(min(size, 2 * LINE) if copier.is_prefetched else size)
    if not (copier.streams_rows and size >= STREAMED_FROM):
        move_box(code, size, src, dst, *outer, *middle, *inner)
        return
    (planes, plane_src, plane_dst), (rows, row_src, row_dst), (count, src_step, dst_step) = (
        outer,
        middle,
        inner,
    )
    for i in range(planes):
        for j in range(rows):
            here, there = src + i * plane_src + j * row_src, dst + i * plane_dst + j * row_dst
            for k in range(count):
                stream_bytes(there + k * dst_step, here + k * src_step, size)


@emitted()
def move_box(emit: Emitter, code: Value, size: Value, src: Value, dst: Value, *loops: Value) -> None:
    """Three `Loop`s, end to end. Each case has its own, or LLVM steps the addresses of all at once."""
    build = emit.ir
    for case in emit.switch(code, range(len(MOVES))):
        here, there = src, dst
        with ExitStack() as nested:
            for count, src_step, dst_step in (loops[:3], loops[3:6], loops[6:]):
                i = nested.enter_context(emit.walk(word(0), count, 1))
                here, there = (
                    build.add(here, build.mul(i, src_step)),
                    build.add(there, build.mul(i, dst_step)),
                )
            emit_move(emit, case, size, here, there)


@inlined
def _transpose(
    copier: Copier, outer: Loop, along: Loop, count: int, src: int, src_step: int, dst: int
) -> None:
    """So many columns of the result, each of which runs `along` the source."""
    (planes, plane_src, plane_dst), (length, _, pitch), offsets = outer, along, stack(LISTED)
    listed, size = min(count, LISTED), copier.size
    for i in range(listed):
        offsets[i] = i * src_step
    for i in range(planes):
        for step in range(0, count, listed):
            first = min(step, count - LANE // size)
            here, there = src + i * plane_src + first * src_step, dst + i * plane_dst + first * size
            transpose_listed(
                copier.transposer, size, offsets, min(listed, count - first), length, here, there, pitch
            )


@inlined
def _is_along_source(loop: Loop, size: int) -> bool:
    count, src_step, _ = loop
    return src_step == size and count * size >= LANE


@inlined
def _within_result(loop: Loop) -> Loop:
    count, _, dst_step = loop
    return count, dst_step, dst_step


@inlined
def _count(loop: Loop) -> int:
    count, _, _ = loop
    return count
