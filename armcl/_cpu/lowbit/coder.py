"""A grid as tiles, and the launches over them. `_gpu/coder.py` has the same face."""

from collections.abc import Callable
from math import lcm, prod
from typing import Any

import numpy as np

from armcl._cpu.kernels.family import Store
from armcl._cpu.lowbit import ggml, rows, scales
from armcl._cpu.lowbit import tiles as t
from armcl._cpu.lowbit.rows import VECTOR
from armcl._cpu.machine import HOST, LINE, whole_lines
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import Constants, Launch, threads_for
from armcl._cpu.walk.loops import pitch
from armcl._lowbit.formats import GGUF
from armcl._lowbit.grid import Grid
from armcl._plan.guard import check_bounds
from armcl._plan.layout import reach
from armcl._plan.op import Scalar
from armcl._process.lazy import lazy_attribute

# In elements, measured on 2 Zen 5 cores. A tile whose scales are found stays in the nearest cache between its
# two readings, and any other is long enough to hide what it costs to begin one. One that is transposed has
# rows enough for long runs on both sides. The largest that is measured and coded in one go stays in the
# second cache.
FOUND_TILE, TILE, TRANSPOSED_TILE, LARGEST_TILE = 4096, 16384, 65536, 1 << 17
TRANSPOSED_ROWS, MERGED_ROWS = 256, 64
ELEMENT_TIME, SHARE = 0.15, 1 << 16  # Nanoseconds of one core, and the least that a thread takes.


class Coder:
    """`blocks` is how many scales there are. A `fresh` result's pages have just passed through the caches.

    `copy(src, dst, tiles)` gives the launches of a plain copy between two layouts.
    """

    nbytes = 8000

    def __init__(self, grid: Grid, blocks: int, fresh: bool, copy: Callable[..., Any]) -> None:
        self._grid, self._blocks, self._copy = grid, blocks, copy
        self._step = max(ggml.BLOCK, grid.code.elements) if grid.code.name in GGUF else rows.STEP
        self._streams = not (grid.encodes or fresh) and grid.elements * grid.plain.size > HOST.shared_cache
        whole = self._whole_blocks() if grid.finding else None
        self._way = t.OWN if not grid.constants else t.FOUND if whole else t.GIVEN
        self._tile = whole or self._any_tile(1, self._step)

    def run(self, src: Any, dst: Any, constants: list[Any]) -> None:
        a, b = [one.address for one in constants] or (0, 0)
        *before, last = self._launches
        if before:
            extremes = np.zeros((2, self._blocks + VECTOR), np.int32)
            highs, lows = (side.ctypes.data for side in extremes)
            before[0].run(src.address, 0, (highs, 0, lows, 0, None))
            before[1].run(
                highs, lows, (a, self._grid.constants[0].size, b, self._grid.constants[1].size, None)
            )
        last.run(src.address, dst.address, (a, 0, b, 0, None))

    def load(self) -> list[Launch]:
        return self._launches

    def script(self, constants: list[Any]) -> list[tuple[Launch, Constants]]:
        a, b = [one.address for one in constants] or (0, 0)
        return [(self._launches[0], (a, 0, b, 0, constants))]

    def describe(self) -> list[tuple[str, str]]:
        grid, (height, width), count = self._grid, self._tile, self._count()
        staged = ", each reordered in scratch" * self._is_strided()
        twice = "; x is read twice, since a block is more than a tile" * bool(
            grid.finding and self._way != t.FOUND
        )
        most = threads.usable(threads_for(count, grid.elements * ELEMENT_TIME))
        return [
            ("tiles", f"{count:,} of {height} x {width} elements{staged}{twice}"),
            ("threads", f"up to {most}, with {HOST.vector}-byte registers"),
        ]

    def _is_strided(self) -> bool:
        columns = self._grid.axes[-1]
        return columns.extent > 1 and columns.plain != self._grid.plain.size

    def _any_tile(self, down: int, across: int) -> tuple[int, int]:
        """Its sides are multiples of these, or whole axes."""
        rows, columns = self._grid.axes[-2:]
        elements = TRANSPOSED_TILE if self._is_strided() else FOUND_TILE if self._grid.finding else TILE
        height = down
        if self._grid.is_transposed:
            height = -(-TRANSPOSED_ROWS // down) * down
        elif (
            self._grid.finding and columns.block < VECTOR < rows.block
        ):  # Threads merge extremes once a tile.
            elements, height = LARGEST_TILE, -(-MERGED_ROWS // down) * down
        height = min(height, rows.extent)
        width = min(max(1, elements // height // across) * across, columns.extent) or 1
        return min(max(height, elements // (width + -width % self._step) // down * down), rows.extent), width

    def _whole_blocks(self) -> tuple[int, int] | None:
        *outer, rows, columns = self._grid.axes
        if not self._grid.elements or any(axis.block > 1 for axis in outer):
            return None
        for least in (self._step, self._grid.code.elements):  # Only tiles of whole steps are read in place.
            height, width = self._any_tile(rows.block, lcm(columns.block, least))
            height = min(height, max(1, LARGEST_TILE // width // rows.block) * rows.block)
            if height * (width + -width % self._step) <= LARGEST_TILE:
                return height, width
        return None

    def _count(self) -> int:
        return prod(self._counts()) * prod([axis.extent for axis in self._grid.axes[:-2]])

    def _counts(self) -> list[int]:
        """Of tiles, down and across."""
        return [-(-axis.extent // side) for axis, side in zip(self._grid.axes[-2:], self._tile, strict=True)]

    @lazy_attribute
    def _launches(self) -> list[Launch]:
        grid, store = self._grid, Store()
        owned: list[Any] = [store]
        job, each = self._job(store, owned)
        count, (height, width) = self._count(), self._tile

        def launch(grid: Grid, way: int) -> Launch:
            *others, columns = grid.axes
            if columns.blocks == 1:  # Then no block ends within a vector.
                columns = columns._replace(block=columns.block + -columns.block % VECTOR)
            job[t.AXES], job[t.WAY] = store.keep([n for axis in (columns, *others[::-1]) for n in axis]), way
            time, least = grid.elements * ELEMENT_TIME, max(1, SHARE // (height * width))
            return Launch(routine(t.code_tiles), store.keep(job), count, time, grid.traffic, least, each)

        launches = []
        if grid.finding:
            finding, work = grid.finding, grid.rule.work
            job[t.MEASURE], job[t.SIDES] = (
                scales.measurer(grid.plain, finding.symmetric),
                2 - finding.symmetric,
            )
            job[t.SETTLE] = scales.settler(finding.scale, work, finding.symmetric)
            job[t.NUMBERS] = store.keep(scales.numbers_of(finding))
            job[t.CAST_A : t.CAST_B + 1] = [rows.caster(work, kind) for kind in grid.constants]
            if self._way != t.FOUND:
                blocks, scratch = self._blocks, 16 * (t.SETTLED + VECTOR)
                settle = Launch(
                    routine(t.settle_extremes), store.keep(job), blocks, blocks, 0, t.SETTLED, scratch
                )
                launches = [launch(grid.measuring(), t.MEASURED), settle]
        if self._way == t.GIVEN:
            types = map(Scalar, grid.rule.constant_types)
            job[t.CAST_A : t.CAST_B + 1] = map(rows.caster, grid.constants, types)
        launches.append(launch(grid, self._way))
        launches[-1].owner = owned
        return launches

    def _job(self, store: Store, owned: list[Any]) -> tuple[list[int], int]:
        """The words that all launches share, and the bytes of scratch."""
        grid, (height, width), job = self._grid, self._tile, [0] * t.JOB_WORDS
        code, size, (down, across), padded = (
            grid.code,
            grid.plain.size,
            self._counts(),
            width + -width % self._step,
        )
        job[t.RANK : t.DOWN + 1], job[t.ENCODES] = (len(grid.axes), height, width, across, down), grid.encodes
        job[t.SIZE : t.STREAMS + 1] = (
            size,
            grid.unit,
            *code[1:],
            self._step,
            grid.rule.work.size,
            self._streams,
        )
        along, onto = grid.axes[-1], grid.axes[-2]
        job[t.AHEAD] = width * size if across > 1 else height * onto.plain
        is_gguf = code.name in GGUF
        job[t.KERNEL] = (
            ggml.coder(grid.rule, code, grid.encodes)
            if is_gguf
            else rows.coder(grid.rule, code.elements, int(grid.fractional))
        )
        # Rows and tables are read and filled up to two lines beyond their ends.
        plain_pitch, coded_pitch = pitch(padded * size + 2 * LINE), whole_lines(code.bytes_of(padded) + 8)
        table_pitch, tables = (
            whole_lines(padded * grid.rule.work.size + 2 * LINE),
            height * (plain_pitch + coded_pitch),
        )
        job[t.PLAIN_TILE : t.TABLE_PITCH + 1] = (
            0,
            plain_pitch,
            height * plain_pitch,
            coded_pitch,
            tables,
            table_pitch,
        )
        job[t.MOVE_WORK], more = tables + t.TABLE_COUNT * table_pitch, 0
        shapes = [(h, w) for h in (height, onto.extent % height) for w in (width, along.extent % width)]
        for i, shape in enumerate(shapes if self._is_strided() else ()):
            if 0 not in shape:
                sides = (shape, (onto.plain, along.plain), size), (shape, (plain_pitch, size), size)
                check_bounds("a tile", reach(sides[1]), (0, height * plain_pitch))
                steps = self._copy(*sides[:: 1 if grid.encodes else -1], self._count())
                owned.append(steps)
                more = max(more, *[launch.owner.work for launch in steps])
                job[t.MOVES + i] = store.keep([len(steps), *[launch.address for launch in steps]])
        return job, job[t.MOVE_WORK] + whole_lines(more)
