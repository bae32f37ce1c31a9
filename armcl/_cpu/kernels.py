"""The kernel families. Each moves one block, as a table of byte offsets tells it to.

A kernel is `kernel(table, src, dst, state)`. It is specialised on element size or rule: extents, strides
and rank are all in the table, which `encode` writes. A table begins with the number of repeats, the address
of their (source, destination) offsets, and how many rows or tiles lie between two calls of `traffic.tick`
(0: it is never called). The rest is the family's own.
"""

from functools import cache

from armcl._cpu.codegen.arithmetic import convert_row
from armcl._cpu.codegen.memory import words
from armcl._cpu.machine import LINE
from armcl._cpu.runtime.jit import Table, routine
from armcl._cpu.vectors import move_row, pick_row, stream_tile, transpose_tile, weave_row
from armcl._cpu.walk.traffic import CONSTANTS, ROWS, fetch, tick


@cache
def runs() -> int:
    """Strided elements of any size, one at a time: shared runs, wide elements and all the rest."""

    def move_runs(table: Table, src: int, dst: int, state: int) -> None:
        repeats, offsets, left = table[0], words(table[1]), table[2]
        code, size, count, src_step, dst_step = table[3], table[4], table[5], table[6], table[7]
        for r in range(repeats):
            move_row(code, size, count, src + offsets[2 * r], src_step, dst + offsets[2 * r + 1], dst_step)
            left -= 1
            if left == 0:
                left = table[2]
                tick(state)

    return routine(move_runs)


@cache
def transpose(size: int, width: int) -> int:
    """Rows that are contiguous in the source become columns that are contiguous in the destination.

    Rows and columns lie wherever their offsets say, so many small axes can make up one side.
    The last tile on a side steps back to overlap its neighbour, which leaves no tail. Tiles run along the
    rows, so that a few source lines are used up before others, which may share their cache set, come in.
    """

    def transpose_tiles(table: Table, src: int, dst: int, state: int) -> None:
        repeats, offsets, left, code = table[0], words(table[1]), table[2], table[3]
        rows, last_row, tile_rows = table[4], table[5], table[6]
        columns, last_column, tile_columns, band = table[7], table[8], table[9], table[10]
        for r in range(repeats):
            here, there = src + offsets[2 * r], dst + offsets[2 * r + 1]
            i = j = top = 0
            bottom = min(band, last_row)
            while True:
                transpose_tile(
                    size, width, code, here + j * size, rows + 8 * i, there + i * size, columns + 8 * j
                )
                left -= 1
                if left == 0:
                    left = table[2]
                    tick(state)
                if i < bottom:
                    i = min(i + tile_rows, bottom)
                elif j < last_column:
                    i, j = top, min(j + tile_columns, last_column)
                elif i < last_row:
                    i = top = min(i + tile_rows, last_row)
                    j, bottom = 0, min(top + band, last_row)
                else:
                    break

    return routine(transpose_tiles, size, width)


@cache
def lines(size: int, width: int) -> int:
    """`transpose` without scratch: every column is whole lines, which are streamed.

    Each repeat is one strip of tiles down the rows, whose offsets are the thread's own. Its second offset
    is that of its columns' offsets.
    """

    def stream_tiles(table: Table, src: int, dst: int, state: int) -> None:
        repeats, offsets, left, lanes, run, columns = (
            table[0],
            words(table[1]),
            table[2],
            table[3],
            table[4],
            table[5],
        )
        rows = words(state)[ROWS]
        for r in range(repeats):
            here, places, at = src + offsets[2 * r], columns + offsets[2 * r + 1], 0
            while at < run:
                stream_tile(size, width, lanes, here, rows + at // size * 8, dst + at, places)
                at += LINE
                left -= 1
                if left == 0:
                    left = table[2]
                    fetch(state)

    return routine(stream_tiles, size, width)


@cache
def weave(size: int, width: int, interleave: int) -> int:
    """Two to four planes become packed pixels or, unless `interleave`, the other way round."""

    def weave_planes(table: Table, src: int, dst: int, state: int) -> None:
        repeats, offsets, left = table[0], words(table[1]), table[2]
        code, count, planes = table[3], table[4], table[5]
        for r in range(repeats):
            weave_row(
                size, width, interleave, code, count, src + offsets[2 * r], dst + offsets[2 * r + 1], planes
            )
            left -= 1
            if left == 0:
                left = table[2]
                tick(state)

    return routine(weave_planes, size, width, interleave)


@cache
def pick(size: int, width: int) -> int:
    """A row that is stepped, reversed or broadcast becomes a dense one."""

    def pick_elements(table: Table, src: int, dst: int, state: int) -> None:
        repeats, offsets, left = table[0], words(table[1]), table[2]
        for r in range(repeats):
            pick_row(size, width, table[3], table[4], src + offsets[2 * r], dst + offsets[2 * r + 1])
            left -= 1
            if left == 0:
                left = table[2]
                tick(state)

    return routine(pick_elements, size, width)


@cache
def convert(code: int) -> int:
    """Dense rows change their type. Long ones go in pieces, with a tick after each."""

    def convert_rows(table: Table, src: int, dst: int, state: int) -> None:
        repeats, offsets, left, count, piece = table[0], words(table[1]), table[2], table[3], table[4]
        src_size, dst_size, places, apart, step = table[5], table[6], words(table[7]), table[8], table[9]
        for r in range(repeats):
            here, there = src + offsets[2 * r], dst + offsets[2 * r + 1]
            a, rest = words(state)[CONSTANTS] + places[r], count
            while rest:
                n = piece if rest >= 2 * piece else rest
                convert_row(code, n, here, there, a, a + apart, step)
                here, there, a, rest = here + n * src_size, there + n * dst_size, a + n * step, rest - n
                left -= 1
                if left == 0:
                    left = table[2]
                    tick(state)

    return routine(convert_rows, code)
