"""A transposition whose every column is whole lines, which are streamed from registers with no scratch.

It makes no offers: `schedule/streaming.py` builds blocks for it.
"""

from functools import cache

import numpy as np

from armcl._cpu.codegen.memory import words
from armcl._cpu.codegen.tiles import lane_elements, stream_tile
from armcl._cpu.kernels.family import Repeats, Stage, chain
from armcl._cpu.kernels.transpose import BAND, tile_cycles
from armcl._cpu.machine import HOST, LANE, LINE
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import DST, SRC, CutLoop, crowding, offsets, volume
from armcl._cpu.walk.traffic import State, fetch

CROWDED = 6  # With more rows than this in one cache set, a tile reads whole lines. Measured on Zen 3.
# Of elements. Tiles of the first two spill from narrow registers, and often win all the same.
SIZES = 1, 2, 4, 8, LANE


def stage_for(block: list[CutLoop], run: int, size: int, width: int) -> "Streamed | None":
    """For a block over bytes whose runs are whole lines, in elements of `size`."""
    rows = [loop for loop in block if loop.dst < run]
    rest = sorted([loop for loop in block if loop.dst >= run], key=lambda loop: abs(loop.src))
    if rows[0].dst == 1 and size > 1:
        rows[0] = CutLoop(rows[0].extent // size, size, size)
    columns = chain([loop for loop in rest if loop.src > 0], SRC, size) if size < LANE else []
    n, lanes = lane_elements(size), LINE // LANE
    if not rest or volume(columns) < n:
        return None
    wide = volume(columns) >= n * lanes and (width == LINE or crowding(rows, SRC, BAND) > CROWDED)
    cycles = volume(block) / (n * width) * tile_cycles(n, width // LANE, 1)
    return Streamed(cycles, size, rest, rows, columns, (lanes, lanes if wide else 1))


class StreamedTable(Repeats):
    """A repeat is one band of columns, and `writes` has an offset for each column of each."""

    lanes: int
    run: int  # The bytes of a column.
    band_bytes: int  # Of `writes`, for each repeat.


class Streamed(Stage):
    """`inner` is whole lines of the destination, and `outer` is contiguous in the source.

    The kernel's repeats are strips of tiles down the rows, whose offsets are the thread's own. In place of a
    destination offset, a strip has that of its columns' offsets.
    """

    name = "streamed transpose"

    def kernel(self) -> int:
        return _kernel(self.size, HOST.vector)

    def table(self, store: Store, burst: int, skip_first: bool = False) -> tuple[int, int]:
        """`skip_first` sends the first column to where the last one will cover it."""
        side, across = offsets(self.outer, DST), lane_elements(self.size) * self.lanes[1]
        starts = np.minimum(np.arange(0, len(side), across, dtype=np.int64), len(side) - across)
        reads = (offsets(self.repeats, SRC)[:, None] + starts * self.size).ravel()
        columns = (
            offsets(self.repeats, DST)[:, None] + side[starts[:, None] + np.arange(across)].ravel()
        ).ravel()
        if skip_first:
            columns[columns == 0] = columns[-1]
        run = volume(self.inner) * self.size
        units = len(reads) * run // LINE
        every = min(units, max(1, round(burst * units / (volume(self.loops) * self.size))))
        table = StreamedTable(
            repeats=len(reads),
            reads=store.keep(reads.tobytes()),
            writes=store.keep(columns.tobytes()),
            pump_every=every,
            lanes=self.lanes[1],
            run=run,
            band_bytes=8 * across,
        )
        return store.record(table), units // every

    def chop(self, burst: int) -> None:
        """It pumps between tiles."""


@cache
def _kernel(size: int, width: int) -> int:
    def stream_tiles(table: StreamedTable, src: int, dst: int, state: State) -> None:
        reads, columns, left = words(table.reads), table.writes, table.pump_every
        lanes, run, rows = table.lanes, table.run, state.rows
        for r in range(table.repeats):
            here, at = src + reads[r], 0
            while at < run:
                stream_tile(size, width, lanes, here, rows + at // size * 8, dst + at, columns)
                at += LINE
                left -= 1
                if left == 0:
                    left = table.pump_every
                    fetch(state)
            columns += table.band_bytes

    return routine(stream_tiles, size, width)
