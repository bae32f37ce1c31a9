"""Rows that are contiguous in the source become columns that are contiguous in the destination.

Rows and columns lie wherever their offsets say, so many small axes can make up one side. Tiles run along the
rows, so that a few source lines are used up before others, which may share their cache set, come in.
"""

from functools import cache

from armcl._cpu.codegen.memory import address_of, call, stack, words
from armcl._cpu.codegen.tiles import lane_elements, tile_code, transpose_tile
from armcl._cpu.emit import Table, inlined
from armcl._cpu.kernels.family import Block, Repeats, Stage, keep_offsets
from armcl._cpu.machine import HOST, LANE
from armcl._cpu.records import local
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import DST, SRC, volume
from armcl._cpu.walk.traffic import State, pump
from armcl._plan.extents import ceil_div

BAND = 64  # Rows that tiles go down before the next columns. On Zen 3, 16 and 256 were 1% slower.
LISTED = 256  # The most rows that `transpose_listed` takes.
_LANES = HOST.vector // LANE

inlined(tile_code)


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
            (ceil_div(rows, n * down) * ceil_div(columns, n * across) * cycles, (down, across))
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


class TransposeTable(Repeats):
    tile: int  # Its shape, as `tile_code` gives it.
    band: int  # The last row at which a tile of the first band begins.
    rows: int  # The address of their offsets in the source.
    last_row: int  # At which a tile begins.
    tile_rows: int
    columns: int  # The address of their offsets in the destination.
    last_column: int
    tile_columns: int


class Transpose(Stage):
    """`inner` is contiguous in the destination, and `outer` in the source."""

    name = "transpose"

    def kernel(self) -> int:
        return transposer(self.size)

    def record(self, store: Store) -> tuple[Repeats, int]:
        n, rows, columns = lane_elements(self.size), volume(self.inner), volume(self.outer)
        down, across = n * self.lanes[0], n * self.lanes[1]
        table = TransposeTable(
            tile=tile_code(self.lanes[1], self.lanes[0]),
            band=max(BAND - down, 0),
            rows=keep_offsets(store, self.inner, SRC),
            last_row=rows - down,
            tile_rows=down,
            columns=keep_offsets(store, self.outer, DST),
            last_column=columns - across,
            tile_columns=across,
        )
        return table, ceil_div(rows, down) * ceil_div(columns, across)

    def chop(self, burst: int) -> None:
        """It pumps between tiles."""


@inlined
def transpose_listed(
    kernel: int, size: int, offsets: Table, rows: int, columns: int, src: int, dst: int, pitch: int
) -> None:
    """Call `transposer(size)` on rows that are known only when it runs. Neither side is shorter than a lane.

    Columns are written in their order, unless they fill a register.
    """
    table, zero, starts, n = local(TransposeTable), stack(1), stack(LISTED), LANE
    while n * size > LANE:
        n >>= 1
    listed, zero[0] = min(columns, LISTED), 0
    for j in range(listed):
        starts[j] = j * pitch
    table.repeats, table.pump_every = 1, 0
    table.reads = table.writes = address_of(zero)
    table.rows, table.columns = address_of(offsets), address_of(starts)
    for step in range(0, columns, listed):
        first = min(step, columns - n)
        count = min(listed, columns - first)
        down = _LANES if rows >= n * _LANES else 1
        across = down if count >= n * _LANES else 1
        table.tile, table.tile_rows, table.tile_columns = tile_code(across, down), n * down, n * across
        table.last_row, table.last_column = rows - table.tile_rows, count - table.tile_columns
        table.band = max(BAND - table.tile_rows, 0)
        call(kernel, table, src + first * size, dst + first * pitch, 0)


@cache
def transposer(size: int) -> int:
    width = HOST.vector

    def transpose_tiles(table: TransposeTable, src: int, dst: int, state: State) -> None:
        reads, writes, left = words(table.reads), words(table.writes), table.pump_every
        code, band = table.tile, table.band
        rows, last_row, tile_rows = table.rows, table.last_row, table.tile_rows
        columns, last_column, tile_columns = table.columns, table.last_column, table.tile_columns
        for r in range(table.repeats):
            here, there = src + reads[r], dst + writes[r]
            i = j = top = 0
            bottom = min(band, last_row)
            while True:
                transpose_tile(
                    size, width, code, here + j * size, rows + 8 * i, there + i * size, columns + 8 * j
                )
                left -= 1
                if left == 0:
                    left = table.pump_every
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
