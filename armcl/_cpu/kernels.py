"""The kernel families. Each moves one block, as a table of byte offsets tells it to.

A kernel is `kernel(table, src, dst)`. It is specialised on element size at most: extents, strides
and rank are all in the table, which `stages` writes. A table begins with the number of repeats and
the address of their (source, destination) offsets; the rest is the family's own.
"""

from functools import cache

from armcl._cpu.jit import routine
from armcl._cpu.memory import words
from armcl._cpu.vectors import move_row, transpose_tile, weave_row

Table = list[int]  # How a pointer to words reads to a type checker.


@cache
def runs() -> int:
    """Strided elements of any size, one at a time: shared runs, wide elements and all the rest."""

    def move_runs(table: Table, src: int, dst: int) -> None:
        repeats, offsets = table[0], words(table[1])
        code, size, count, src_step, dst_step = table[2], table[3], table[4], table[5], table[6]
        for r in range(repeats):
            move_row(code, size, count, src + offsets[2 * r], src_step, dst + offsets[2 * r + 1], dst_step)

    return routine(move_runs)


@cache
def transpose(size: int, width: int) -> int:
    """Rows that are contiguous in the source become columns that are contiguous in the destination.

    Rows and columns lie wherever their offsets say, so many small axes can make up one side.
    The last tile on a side steps back to overlap its neighbour, which leaves no tail.
    """

    def transpose_tiles(table: Table, src: int, dst: int) -> None:
        repeats, offsets, code = table[0], words(table[1]), table[2]
        rows, last_row, tile_rows = table[3], table[4], table[5]
        columns, last_column, tile_columns = table[6], table[7], table[8]
        for r in range(repeats):
            here, there = src + offsets[2 * r], dst + offsets[2 * r + 1]
            j = 0
            while True:
                i = 0
                while True:
                    transpose_tile(
                        size, width, code, here + j * size, rows + 8 * i, there + i * size, columns + 8 * j
                    )
                    if i == last_row:
                        break
                    i = min(i + tile_rows, last_row)
                if j == last_column:
                    break
                j = min(j + tile_columns, last_column)

    return routine(transpose_tiles, size, width)


@cache
def interleave(size: int, width: int) -> int:
    """Two to four planes become packed pixels."""

    def interleave_planes(table: Table, src: int, dst: int) -> None:
        repeats, offsets, code, count, planes = table[0], words(table[1]), table[2], table[3], table[4]
        for r in range(repeats):
            weave_row(size, width, 1, code, count, dst + offsets[2 * r + 1], src + offsets[2 * r], planes)

    return routine(interleave_planes, size, width)


@cache
def deinterleave(size: int, width: int) -> int:
    """Packed pixels become two to four planes."""

    def deinterleave_pixels(table: Table, src: int, dst: int) -> None:
        repeats, offsets, code, count, planes = table[0], words(table[1]), table[2], table[3], table[4]
        for r in range(repeats):
            weave_row(size, width, 0, code, count, src + offsets[2 * r], dst + offsets[2 * r + 1], planes)

    return routine(deinterleave_pixels, size, width)
