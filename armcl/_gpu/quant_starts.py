"""Choose the kernels that carry out a `QuantPlan`, and how their lanes share the work.

A lane takes *chunks*: a few consecutive values of a row. It loads a *batch* of them before it converts any.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import NamedTuple, cast

from armcl._gpu.ggml import ggml_defines
from armcl._gpu.ggml_search import HEADER_BYTES
from armcl._gpu.quant_tiling import Offsets, Tiling, parts_of, tiling_of
from armcl._gpu.schedule import Limits
from armcl._gpu.sources import Defines, KernelSource, defines_of
from armcl._lowbit.formats import SCALE_RANGES, DynamicScaling
from armcl._lowbit.ggml import GgmlType
from armcl._lowbit.plan import QuantPlan
from armcl._plan.extents import ceil_div
from armcl._plan.op import Scalar
from armcl._plan.records import Record

# Measured on an H100: the lanes of a group, and the most values of a block for each. Where rows are
# transposed, few lanes lie across, so that both sides fill 32-byte sectors.
LANES, LANE_SHARE, TRANSPOSED_ACROSS = 256, 512, 4
# The bytes of values in a lane's batch, which has at most so many chunks: for GGUF, as a rule, and where
# scales are chosen for a large block or for transposed rows.
GGML_BYTES, USUAL_BYTES, LARGE_BYTES, MOST_CHUNKS, LARGE_BLOCK = 32, 64, 128, 4, 1024
CHUNK = 8  # Values, as a rule.
# The same where scales are found for packed quants, so that stores are wide. On an H100, transposed bfloat16
# becomes int4 at 0.83 of a copy's speed, against 0.53 with the usual chunk. Rows of float32 lose by it.
PACKED_CHUNK = 32
# The lanes that lie across a group's strips, and the most rows of one. On an H100, from 16 to 128 lanes and
# from 16 to 64 rows are within 4% of these. Strips are shorter unless each core gets so many groups.
STRIPS_ACROSS, STRIP_ROWS, CORE_GROUPS = 32, 32, 4


class Carried(Record):
    """A constant that is one number travels with the launch, as its bits."""

    has_a: bool = False
    has_b: bool = False
    a: int = 0
    b: int = 0


class QuantArguments(Record):
    tiling: Tiling
    carried: Carried


class Alignment(NamedTuple):
    values: int  # What the address of each array is a multiple of.
    quants: int
    constants: bool  # Whether both are aligned.


class Start(NamedTuple):
    source: KernelSource
    kernel: str
    groups: int
    lanes: int
    tiling: bytes
    offsets: Offsets = Offsets()


@dataclass
class Starts:
    """The launches of a plan whose `convert` kernel is in `files`. GGUF's kernels take blocks of `ggml`."""

    plan: QuantPlan
    files: tuple[str, ...]
    ggml: GgmlType | None
    alignment: Alignment
    limits: Limits

    @property
    def _lanes(self) -> int:
        return 1 << _log2(min(LANES, self.limits.lanes))

    def in_order(self) -> list[Start]:
        plan, lanes = self.plan, self._lanes
        if not plan.dynamic:
            return list(self._converting())
        if plan.value_count and self._team_takes_whole_blocks():
            return list(self._finding_extremes(fused=True))
        if not plan.block_count:
            return []
        extremes = plan.for_extremes()
        # No quants are written yet, so chunks may lie along the values, unless that leaves them short.
        if plan.is_transposed and not 1 < plan.rows.block < CHUNK:
            extremes = extremes._replace(axes=(*extremes.axes[:-2], extremes.columns, extremes.rows))
        finding = list(replace(self, plan=extremes)._finding_extremes(fused=False))
        source = finding[0].source if finding else self._dynamic_source(1)
        each_block = ceil_div(plan.block_count, lanes), lanes, Tiling(items=plan.block_count).pack()
        clear, choose = (Start(source, kernel, *each_block) for kernel in ("clear_extremes", "choose_scales"))
        return [clear, *finding, choose, *self._converting()]

    def _team_takes_whole_blocks(self) -> bool:
        """Then one kernel finds a block's extremes, chooses its scale and quantizes it."""
        plan, rows, columns = self.plan, self.plan.rows, self.plan.columns
        across, down = self._team(CHUNK)
        return (
            all(axis.block == 1 for axis in plan.axes[:-2])
            and (columns.blocks <= 1 or columns.block % plan.storage.quants == 0)
            and ceil_div(rows.block, down) * ceil_div(columns.block, across) <= LANE_SHARE
            and (columns.block >= CHUNK or rows.block == 1)
        )

    def _converting(self) -> Iterator[Start]:
        plan, columns, lanes = self.plan, self.plan.columns, self._lanes
        chunk = CHUNK if plan.quantizes or plan.value_type.size < 4 or plan.is_transposed else CHUNK // 2
        team = 1  # The lanes that must lie side by side.
        if plan.packing:
            chunk = plan.packing.search.size
            team = plan.storage.quants // chunk
        has_one_block = columns.blocks == 1 or columns.block % chunk == 0
        are_whole = columns.extent % chunk == 0
        if not (self.ggml or has_one_block) and self._suits_strips(chunk):
            yield from self._in_strips(
                self._source(chunk, are_whole, ("convert",), {}, in_strips=True), chunk
            )
            return
        batch, chunks = self._batch(chunk), ceil_div(columns.extent, chunk)
        across = min(
            max(TRANSPOSED_ACROSS, team) if plan.is_transposed else lanes, _power_over(chunks), lanes
        )
        down = lanes // across
        while across > 32 and -chunks % (across * batch) > chunks // 8 and plan.rows.extent > down:
            across, down = across // 2, down * 2  # Or too many lanes would be idle.
        height, width = (down, across * chunk * batch) if chunks > across else (down * batch, across * chunk)
        defines: Defines = {"ONE_BLOCK_IN_CHUNK": int(has_one_block)}
        if self.ggml:
            defines = ggml_defines(self.ggml, plan.quantizes, bool(plan.constants))
        source = self._source(chunk, are_whole, ("convert",), defines)
        for axes, offsets in parts_of(plan):
            tiling = tiling_of(axes, ceil_div(axes[-2].extent, height), ceil_div(axes[-1].extent, width))
            tiling.log2_across, tiling.height, tiling.width = _log2(across), height, width
            yield Start(source, "convert", tiling.items, lanes, tiling.pack(), offsets)

    def _finding_extremes(self, fused: bool) -> Iterator[Start]:
        plan, lanes, height, width = self.plan, self._lanes, self.plan.rows.block, self.plan.columns.block
        if not fused and width == 1 and self._suits_strips(CHUNK):
            yield from self._in_strips(self._dynamic_source(CHUNK, in_strips=True), CHUNK)
            return
        chunk = CHUNK if fused or width >= CHUNK else 1
        is_narrow = plan.storage.quants > 1 and plan.value_type.size <= (4 if plan.is_transposed else 2)
        if fused and is_narrow and gcd(width, plan.columns.extent) % PACKED_CHUNK == 0:
            chunk = PACKED_CHUNK
        (across, down), batch = self._team(chunk), self._batch(chunk)
        if not fused:  # A team takes part of a block, in a few rounds.
            width = min(width, 4 * across * chunk * batch)
            height = min(height, down * max(1, LANE_SHARE // 8 // ceil_div(width, across)))
        one_round = height <= down and width <= across * chunk * batch
        source, team = self._dynamic_source(chunk, fused, one_round), across * down
        for axes, offsets in parts_of(plan):
            *_, rows, columns = axes
            tiling = tiling_of(
                axes,
                rows.blocks * ceil_div(rows.block, height),
                columns.blocks * ceil_div(columns.block, width),
            )
            tiling.log2_across, tiling.log2_team = _log2(across), _log2(team)
            tiling.height, tiling.width, tiling.down_first = height, width, plan.is_transposed
            groups = ceil_div(tiling.items * team, lanes)
            yield Start(source, "find_extremes", groups, lanes, tiling.pack(), offsets)

    def _strips_across(self, chunk: int) -> int:
        most = TRANSPOSED_ACROSS if self.plan.is_transposed else STRIPS_ACROSS
        return min(most, _power_over(ceil_div(self.plan.columns.extent, chunk)), self._lanes)

    def _suits_strips(self, chunk: int) -> bool:
        """Whether a block has a row for each lane that lies down a group."""
        return self.plan.rows.block >= max(2, self._lanes // self._strips_across(chunk))

    def _in_strips(self, source: KernelSource, chunk: int) -> Iterator[Start]:
        """Launches of the source's first kernel."""
        plan, lanes, across, batch = self.plan, self._lanes, self._strips_across(chunk), self._batch(chunk)
        batches = plan.value_count // (CORE_GROUPS * self.limits.cores * lanes * chunk * batch)
        height = min(plan.rows.block, lanes // across * min(max(1, batches) * batch, STRIP_ROWS))
        for axes, offsets in parts_of(plan):
            *_, rows, columns = axes
            tiles_down = rows.blocks * ceil_div(rows.block, height)
            tiling = tiling_of(axes, tiles_down, ceil_div(columns.extent, across * chunk))
            tiling.log2_across, tiling.height, tiling.width = _log2(across), height, across * chunk
            yield Start(source, source.kernels[0], tiling.items, lanes, tiling.pack(), offsets)

    def _team(self, chunk: int) -> tuple[int, int]:
        """How many lanes lie across and down a block."""
        plan, lanes = self.plan, self._lanes
        across = min(_power_over(ceil_div(plan.columns.block, chunk * self._batch(chunk))), lanes)
        if plan.is_transposed:
            across = min(across, TRANSPOSED_ACROSS)
        elif chunk == 1:
            return across, 1
        return across, min(_power_over(plan.rows.block), lanes // across)

    def _batch(self, chunk: int) -> int:
        plan, nbytes = self.plan, USUAL_BYTES
        if plan.packing:
            return 1
        if self.ggml:
            nbytes = GGML_BYTES
        elif plan.dynamic and (plan.is_transposed or prod([axis.block for axis in plan.axes]) > LARGE_BLOCK):
            nbytes = LARGE_BYTES
        most_chunks = MOST_CHUNKS if chunk <= CHUNK else 1
        return max(1, min(most_chunks, nbytes // (chunk * plan.value_type.size)))

    def _dynamic_source(
        self, chunk: int, fused: bool = False, one_round: bool = False, in_strips: bool = False
    ) -> KernelSource:
        dynamic, columns = cast(DynamicScaling, self.plan.dynamic), self.plan.columns
        smallest, largest = SCALE_RANGES[dynamic.scale_dtype]
        defines: Defines = {
            "EXTREMES": dynamic.extremes,
            "LEVELS_BITS": _float_bits(dynamic.levels),
            "QMIN_BITS": _float_bits(dynamic.qmin),
            "SMALLEST_BITS": _float_bits(smallest),
            "LARGEST_BITS": _float_bits(largest),
            "EMAX": dynamic.emax,
            "IS_SIGNED": int(dynamic.is_signed),
            "FUSED": int(fused),
            "ONE_ROUND": int(one_round),
        }
        kernels = ("find_extremes",) if fused else ("find_extremes", "clear_extremes", "choose_scales")
        are_whole = columns.extent % chunk == 0 and (in_strips or columns.block % chunk == 0)
        return self._source(chunk, are_whole, kernels, defines, in_strips)

    def _source(
        self, chunk: int, are_whole: bool, kernels: tuple[str, ...], own: Defines, in_strips: bool = False
    ) -> KernelSource:
        """If chunks `are_whole`, no row or block ends within one, and so they may be loaded in one piece."""
        plan, alignment = self.plan, self.alignment
        outer, columns, storage, size = plan.axes[:-1], plan.columns, plan.storage, plan.value_type.size
        value_load = min(16, (4 if self.ggml and plan.quantizes and not plan.packing else chunk) * size)
        quant_load = gcd(2, storage.nbytes) if self.ggml else min(16, storage.bytes_of(chunk))
        values_grain = gcd(alignment.values, *[axis.value_stride for axis in outer])
        quants_grain = gcd(alignment.quants, *[axis.quant_stride for axis in outer])
        a, b = plan.constants or (Scalar("float32"),) * 2
        steps_aligned = all(axis.a_stride % a.size == 0 and axis.b_stride % b.size == 0 for axis in plan.axes)
        code_words = self._lanes * (chunk + HEADER_BYTES) // 4 if plan.packing else 0
        defines: Defines = {
            "CHUNK": chunk,
            "CHUNKS": self._batch(chunk),
            "QUANTIZES": int(plan.quantizes),
            "UNIT": plan.unit,
            "QUANT_BITS": 8 * storage.nbytes // storage.quants,
            "ARE_WHOLE": int(are_whole),
            "VALUES_FORM": _form(are_whole, values_grain, value_load, columns.value_stride, size),
            "QUANTS_FORM": _form(are_whole, quants_grain, quant_load, columns.quant_stride, plan.unit),
            "IS_SYMMETRIC": int(plan.dynamic is not None and plan.dynamic.symmetric),
            "IN_STRIPS": int(in_strips),
            "CONSTANTS_ALIGNED": int(alignment.constants and steps_aligned),
            "HAS_DOUBLES": int("float64" in (a.name, b.name)),
            "SHARED_WORDS": 2 * max(LANES, STRIPS_ACROSS * CHUNK) + code_words,
            "SWAPS_NIBBLES": int(storage.swaps_nibbles),
            "GROUPS": plan.groups,
            "E2M1_TYPE": defines_of("E2M1", Scalar("float4_e2m1fn"))["E2M1_TYPE"],
        }
        defines |= defines_of("A", a) | defines_of("B", b) | own
        files = "chunks.cl", *self.files, *["strips.cl"] * in_strips
        return KernelSource(files, kernels, (QuantArguments,), plan.rule, tuple(defines.items()))


def _form(are_whole: bool, row_grain: int, chunk_grain: int, step: int, size: int) -> str:
    """As chunks.cl names it, for pieces of `size` bytes, `step` apart, in rows aligned to `row_grain`."""
    if are_whole and step == size and row_grain % chunk_grain == 0:
        return "DENSE"
    return "ALIGNED" if gcd(row_grain, step) % size == 0 else "ANYWHERE"


def _float_bits(x: float) -> str:
    return f"{int.from_bytes(struct.pack('<f', x), 'little')}u"


def _log2(n: int) -> int:
    return n.bit_length() - 1


def _power_over(n: int) -> int:
    return 1 << max(0, n - 1).bit_length()
