"""Rows that are contiguous in the source become columns that are contiguous in the destination.

Rows and columns lie wherever their offsets say, so many small axes can make up one side. Tiles run along the
rows, so that a few source lines are used up before others, which may share their cache set, come in.
"""

from functools import cache

from armcl._cpu.codegen.memory import words
from armcl._cpu.codegen.tiles import lane_elements, tile_code, transpose_tile
from armcl._cpu.emit import Table
from armcl._cpu.kernels.family import Block, Stage, Store
from armcl._cpu.machine import HOST
from armcl._cpu.runtime.jit import routine
from armcl._cpu.walk.loops import DST, SRC, volume
from armcl._cpu.walk.traffic import pump

BAND = 64  # Rows that tiles go down before the next columns. On Zen 3, 16 and 256 were 1% slower.


def offer(block: Block) -> Stage | None:
    across, down = block.across, block.down
    if not (across and down):
        return None
    n, columns, best = lane_elements(block.size), 1, None
    for k, loop in enumerate(across, 1):
        if loop.src < 0 and loop.dst_back:
            break
        if loop in down:
            down = down[: down.index(loop)]
        columns, rows = columns * loop.extent, volume(down)
        if rows < n:
            break
        if columns >= n:
            cycles, lanes = _tiling(rows, columns, n, block.lanes)
            cycles *= block.total / (rows * columns)
            if best is None or cycles < best.cycles:
                best = Transpose(cycles, block.size, block.loops, down, across[:k], lanes)
    return best and best.read_forwards()


def _tiling(rows: int, columns: int, n: int, lanes: int) -> tuple[float, tuple[int, int]]:
    """The cheapest cover of a rectangle by tiles whose sides are one lane or `lanes`."""
    return min(
        [
            (-(-rows // (n * down)) * -(-columns // (n * across)) * cycles, (down, across))
            for down, across, cycles in _tiles(n, lanes)
            if rows >= n * down and columns >= n * across
        ]
    )


@cache
def _tiles(n: int, lanes: int) -> list[tuple[int, int, float]]:
    return [(down, across, tile_cycles(n, down, across)) for down in {1, lanes} for across in {1, lanes}]


def tile_cycles(n: int, down: int, across: int) -> float:
    side = n * min(down, across)
    return 0.7 * n * down + n * across + side * (side.bit_length() - 1) / 2 + 4


class Transpose(Stage):
    """`inner` is contiguous in the destination, and `outer` in the source."""

    name = "transpose"

    def kernel(self) -> int:
        return _kernel(self.size, HOST.vector)

    def words(self, store: Store) -> tuple[list[int], int]:
        n, rows, columns = lane_elements(self.size), volume(self.inner), volume(self.outer)
        down, across = n * self.lanes[0], n * self.lanes[1]
        own = [tile_code(self.lanes[1], self.lanes[0]), max(BAND - down, 0)]
        own += store.offsets(self.inner, SRC), rows - down, down
        own += store.offsets(self.outer, DST), columns - across, across
        return own, -(-rows // down) * -(-columns // across)

    def chop(self, burst: int) -> None:
        """It pumps between tiles."""


@cache
def _kernel(size: int, width: int) -> int:
    def transpose_tiles(table: Table, src: int, dst: int, state: int) -> None:
        reads, writes, left, code, band = words(table[1]), words(table[2]), table[3], table[4], table[5]
        rows, last_row, tile_rows = table[6], table[7], table[8]
        columns, last_column, tile_columns = table[9], table[10], table[11]
        for r in range(table[0]):
            here, there = src + reads[r], dst + writes[r]
            i = j = top = 0
            bottom = min(band, last_row)
            while True:
                transpose_tile(
                    size, width, code, here + j * size, rows + 8 * i, there + i * size, columns + 8 * j
                )
                left -= 1
                if left == 0:
                    left = table[3]
                    pump(state)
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
