"""A `QuantPlan` as tiles, and the launches over them."""

from collections.abc import Sequence
from math import lcm, prod
from typing import NamedTuple

import numpy as np

from armcl._cpu.lowbit import ggml_read, ggml_search, ggml_write, rows, scales, tiles
from armcl._cpu.lowbit.ggml_block import READERS
from armcl._cpu.lowbit.rows import VECTOR
from armcl._cpu.lowbit.tiles import (
    BY_GROUP,
    CHOSEN,
    EXTREMES,
    GIVEN,
    IN_BLOCKS,
    QuantTable,
    Scratch,
    TileCopy,
)
from armcl._cpu.machine import HOST, LINE, whole_lines
from armcl._cpu.program import tile_launches
from armcl._cpu.runtime import threads
from armcl._cpu.runtime.jit import routine
from armcl._cpu.runtime.launch import NO_CONSTANTS, Bound, BoundLaunch, CpuProgram, Launch, threads_for
from armcl._cpu.runtime.store import Store
from armcl._cpu.walk.loops import pitch
from armcl._lowbit.ggml import QK, QK_K
from armcl._lowbit.plan import AxisEntry, QuantPlan
from armcl._plan.backend import Constant, Located, Phases, Rows, Side, Source
from armcl._plan.extents import ceil_div, round_up
from armcl._plan.guard import check_bounds
from armcl._plan.layout import reach
from armcl._plan.op import Scalar
from armcl._plan.plan import plan_copy
from armcl._process.lazy import lazy_attribute

# In values, measured on 2 Zen 5 cores. A tile whose scales are chosen stays in the nearest cache between its
# two readings, and any other is long enough to hide what it costs to begin one. One that is transposed has
# rows enough for long runs on both sides. The largest that is read twice in one go stays in the second cache.
DYNAMIC_TILE, TILE, TRANSPOSED_TILE, LARGEST_TILE = 4096, 16384, 65536, 1 << 17
TRANSPOSED_ROWS, MERGED_ROWS = 256, 64
VALUE_TIME, SHARE = 0.15, 1 << 16  # Nanoseconds of one core, and the least that a thread takes.
SEARCH_TIME = 5  # Nanoseconds where scales are searched for. The quickest type takes that on Zen 3.


class _Launches(NamedTuple):
    """The first two are set if a block is more than a tile, so that its scale must be chosen beforehand."""

    find_extremes: Launch | None
    choose_scales: Launch | None
    convert: Launch


class QuantProgram(CpuProgram[Bound]):
    """A `fresh` result's pages have just passed through the caches."""

    def __init__(self, plan: QuantPlan, fresh: bool) -> None:
        self._plan, self.nbytes, ggml = plan, 8000, plan.storage.ggml
        known = ggml_write.WRITERS if plan.quantizes else READERS
        if ggml and not (ggml.name in known or ggml.dtype or plan.packing):
            ggml.refuse("the CPU", plan.quantizes)
        self._step = QK_K if plan.packing else max(QK, ggml.values) if ggml else rows.STEP
        self._time = plan.value_count * (SEARCH_TIME if plan.packing else VALUE_TIME)
        is_large = plan.value_count * plan.value_type.size > HOST.shared_cache
        self._streams = is_large and not plan.quantizes and not fresh
        self._is_strided = plan.columns.extent > 1 and plan.columns.value_stride != plan.value_type.size
        whole_blocks = self._tile_of_whole_blocks() if plan.dynamic else None
        self._constants = (
            CHOSEN if whole_blocks else BY_GROUP if plan.groups else GIVEN if plan.constants else IN_BLOCKS
        )
        self._height, self._width = whole_blocks or self._tile(1, self._step)
        self._down, self._across = (
            ceil_div(plan.rows.extent, self._height),
            ceil_div(plan.columns.extent, self._width),
        )
        self._count = self._down * self._across * prod([axis.extent for axis in plan.axes[:-2]])

    def bind(self, located: Located, dst: Side, kept: bool) -> Bound:
        return Bound(located.a, located.b)

    def run(self, src: Source, dst: Side, bound: Bound | None) -> None:
        (find_extremes, choose_scales, convert), constants = self._launches, bound or NO_CONSTANTS
        if find_extremes and choose_scales:
            extremes = np.zeros((2, self._plan.block_count + VECTOR), np.int32)
            highs, lows = (Constant(side.ctypes.data, 0, side) for side in extremes)
            find_extremes.run(src.address, 0, Bound(highs, lows))
            choose_scales.run(highs.address, lows.address, constants)
        convert.run(src.address, dst.address, constants)

    def load(self, phases: Phases) -> None:
        self.launches(None)

    def launches(self, bound: Bound | None) -> list[BoundLaunch] | None:
        convert = self._launches.convert
        return None if self._plan.dynamic else [BoundLaunch(convert, bound or NO_CONSTANTS)]

    def describe(self, phases: Phases, bound: Bound | None) -> Rows:
        text = f"{self._count:,} of {self._height} x {self._width} elements"
        if self._is_strided:
            text += ", each reordered in scratch"
        if self._plan.dynamic and self._constants != CHOSEN:
            text += "; x is read twice, since a block is more than a tile"
        most = threads.usable(threads_for(self._count, self._time))
        return [("tiles", text), ("threads", f"up to {most}, with {HOST.vector}-byte registers")]

    def _tile(self, down: int, across: int) -> tuple[int, int]:
        """A height and a width that are multiples of these, or whole axes."""
        plan, height = self._plan, down
        values = TRANSPOSED_TILE if self._is_strided else DYNAMIC_TILE if plan.dynamic else TILE
        if plan.is_transposed:
            height = round_up(TRANSPOSED_ROWS, down)
        elif plan.dynamic and plan.columns.block < VECTOR < plan.rows.block:
            values, height = LARGEST_TILE, round_up(MERGED_ROWS, down)  # Threads merge extremes once a tile.
        height = min(height, plan.rows.extent)
        width = min(max(1, values // height // across) * across, plan.columns.extent) or 1
        rows_that_fit = values // round_up(width, self._step) // down * down
        return min(max(height, rows_that_fit), plan.rows.extent), width

    def _tile_of_whole_blocks(self) -> tuple[int, int] | None:
        plan, tall = self._plan, self._plan.rows.block
        if not plan.value_count or any(axis.block > 1 for axis in plan.axes[:-2]):
            return None
        for multiple in (self._step, plan.storage.quants):  # Only tiles of whole steps are read in place.
            height, width = self._tile(tall, lcm(plan.columns.block, multiple))
            height = min(height, max(1, LARGEST_TILE // width // tall) * tall)
            if height * round_up(width, self._step) <= LARGEST_TILE:
                return height, width
        return None

    @lazy_attribute
    def _launches(self) -> _Launches:
        plan, store, copies = self._plan, Store(), list[Launch]()
        table, owner = self._table(store, copies), (store, copies)
        work_bytes = table.scratch.copy_work + whole_lines(
            max([copy.work_bytes for copy in copies], default=0)
        )

        def over_tiles(plan: QuantPlan, constants: int) -> Launch:
            axes = [AxisEntry(**axis._asdict()) for axis in reversed(plan.axes)]
            if plan.columns.blocks == 1:  # Then no block ends within a vector.
                axes[0].block = round_up(axes[0].block, VECTOR)
            table.axes, table.constants = store.records(axes), constants
            kernel, time = routine(tiles.convert_tiles), self._time
            least = 1 if plan.packing else max(1, SHARE // (self._height * self._width))
            return Launch(
                kernel, store.record(table), self._count, time, plan.traffic, least, work_bytes, owner=owner
            )

        find_extremes = choose_scales = None
        if plan.dynamic:
            dynamic, work = plan.dynamic, plan.rule.work
            table.extremes, table.quant_range = dynamic.extremes, scales.range_of(dynamic)
            table.find_extremes = scales.extremes_finder(plan.value_type, dynamic.extremes)
            table.choose_scales = scales.scale_chooser(
                dynamic.scale_dtype, work, dynamic.extremes, dynamic.is_signed
            )
            table.cast_a, table.cast_b = (rows.caster(work, kind) for kind in plan.constants)
            if self._constants != CHOSEN:
                find_extremes = over_tiles(plan.for_extremes(), EXTREMES)
                kernel, count, least = (
                    routine(tiles.choose_from_extremes),
                    plan.block_count,
                    tiles.CHOSEN_AT_ONCE,
                )
                choose_scales = Launch(
                    kernel, store.record(table), count, count, 0, least, 16 * (least + VECTOR)
                )
        if self._constants == GIVEN:
            table.cast_a, table.cast_b = map(
                rows.caster, plan.constants, map(Scalar, plan.rule.constant_types)
            )
        return _Launches(find_extremes, choose_scales, over_tiles(plan, self._constants))

    def _table(self, store: Store, copies: list[Launch]) -> QuantTable:
        """What all launches share. The launches of its tiles' copies are added to `copies`."""
        plan, storage, scratch = self._plan, self._plan.storage, self._scratch()
        if storage.ggml and plan.packing:
            kernel = ggml_search.band_kernel(plan.rule, storage.ggml, bool(plan.constants))
        elif storage.ggml:
            kernel = (ggml_write if plan.quantizes else ggml_read).band_kernel(plan.rule, storage.ggml)
        else:
            kernel = rows.band_kernel(
                plan.rule, storage.quants, plan.fractional, storage.swaps_nibbles, plan.groups > 0
            )
        tile_copies = []
        for height in (self._height, plan.rows.extent % self._height):
            for width in (self._width, plan.columns.extent % self._width):
                own = (
                    self._copy_of_tile(height, width, scratch)
                    if self._is_strided and height and width
                    else ()
                )
                tile_copies.append(TileCopy(count=len(own), ranges=store.keep([one.address for one in own])))
                copies += own
        size = plan.value_type.size
        return QuantTable(
            constants=self._constants,
            quantizes=plan.quantizes,
            rank=len(plan.axes),
            axes=0,
            height=self._height,
            width=self._width,
            tiles_down=self._down,
            tiles_across=self._across,
            step=self._step,
            value_size=size,
            constant_size=plan.rule.work.size,
            unit=plan.unit,
            storage_quants=storage.quants,
            storage_bytes=storage.nbytes,
            streams=self._streams,
            ahead=self._width * size if self._across > 1 else self._height * plan.rows.value_stride,
            kernel=kernel,
            groups=plan.groups,
            scratch=scratch,
            copies=tile_copies,
        )

    def _scratch(self) -> Scratch:
        """Rows and tables are read and filled up to two lines beyond their ends."""
        plan, padded = self._plan, round_up(self._width, self._step)
        value_pitch = pitch(padded * plan.value_type.size + 2 * LINE)
        quant_pitch = whole_lines(plan.storage.bytes_of(padded) + 8)
        tables, each = (
            self._height * (value_pitch + quant_pitch),
            whole_lines(padded * plan.rule.work.size + 2 * LINE),
        )
        a, b, a_by_value, b_by_value, highs, lows, copy_work = range(tables, tables + 7 * each, each)
        return Scratch(
            value_pitch=value_pitch,
            quants=self._height * value_pitch,
            quant_pitch=quant_pitch,
            a=a,
            b=b,
            a_by_value=a_by_value,
            b_by_value=b_by_value,
            highs=highs,
            lows=lows,
            copy_work=copy_work,
        )

    def _copy_of_tile(self, height: int, width: int, scratch: Scratch) -> Sequence[Launch]:
        plan, size = self._plan, self._plan.value_type.size
        in_array = (height, width), (plan.rows.value_stride, plan.columns.value_stride), size
        in_scratch = (height, width), (scratch.value_pitch, size), size
        check_bounds("a tile", reach(in_scratch), (0, scratch.quants))
        src, dst = (in_array, in_scratch) if plan.quantizes else (in_scratch, in_array)
        return tile_launches(plan_copy(src, dst), self._count)
