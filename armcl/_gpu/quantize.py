"""A `QuantPlan` as launches of quantize.cl, strips.cl, ggml_read.cl or ggml_write.cl.

A lane takes *chunks*: a few consecutive values of a row. It loads a *batch* of them before it converts any.
"""

import struct
from collections.abc import Iterator
from math import gcd, prod
from typing import NamedTuple, cast

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.quant_tiling import Offsets, Tiling, parts_of, tiling_of
from armcl._gpu.sources import Defines, KernelSource, defines_of, text_of
from armcl._lowbit.formats import SCALE_RANGES, DynamicScaling
from armcl._lowbit.plan import EXTREME_BYTES, QuantPlan
from armcl._plan.backend import Constant, Located, Phases, Program, Rows, Source
from armcl._plan.extents import ceil_div
from armcl._plan.layout import Layout
from armcl._plan.op import Scalar
from armcl._plan.records import Record

# Measured on an H100: the lanes of a group, and the most values of a block for each. Where rows are
# transposed, few lanes lie across, so that both sides fill 32-byte sectors.
LANES, LANE_SHARE, TRANSPOSED_ACROSS = 256, 512, 4
# The bytes of values in a lane's batch, which has at most so many chunks: for GGUF, as a rule, and where
# scales are chosen for a large block or for transposed rows.
GGML_BYTES, USUAL_BYTES, LARGE_BYTES, MOST_CHUNKS, LARGE_BLOCK = 32, 64, 128, 4, 1024
CHUNK = 8  # Values, as a rule.
PACKED_CHUNK = 8
STRIPS_ACROSS, STRIP_ROWS, STRIP_WAVES = 32, 32, 4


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


class _Bound(NamedTuple):
    carried: bytes
    tables: list[DeviceSide | Uploaded | None]  # For `a` and `b`, unless that is carried.


_ALIGNED = Alignment(16, 16, True)
_NO_CONSTANTS = _Bound(Carried().pack(), [None, None])


class QuantProgram(Program[DeviceSide, _Bound]):
    def __init__(self, plan: QuantPlan, device: Launcher) -> None:
        ggml, self._file = plan.storage.ggml, "quantize.cl"
        if ggml and ggml.dtype and not plan.quantizes:  # Reading floats is a plain cast.
            plan, ggml = plan._replace(rule=plan.rule._replace(src=Scalar(ggml.dtype))), None
        if ggml:
            self._file = "ggml_write.cl" if plan.quantizes else "ggml_read.cl"
            if f"defined(GGML_{ggml.name})" not in text_of(self._file):
                ggml.refuse(device.name, plan.quantizes)
        self._plan, self._ggml, self._device, self.nbytes = plan, ggml, device, 6000
        self._starts: dict[Alignment, list[Start]] = {}

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> _Bound:
        if not self._plan.constants:
            return _NO_CONSTANTS
        (a, a_bits), (b, b_bits) = (_table_or_bits(one, dst, kept) for one in (located.a, located.b))
        return _Bound(Carried.packed(has_a=a is None, has_b=b is None, a=a_bits, b=b_bits), [a, b])

    def run(self, src: Source, dst: DeviceSide, bound: _Bound | None) -> None:
        plan, read, (carried, tables) = self._plan, cast(DeviceSide, src), bound or _NO_CONSTANTS
        a, b = (table.beside(dst) if isinstance(table, Uploaded) else table or dst for table in tables)
        are_aligned = all(
            table is None or gcd(side.address, side.grain) % kind.size == 0
            for table, side, kind in zip(tables, (a, b), plan.constants, strict=False)
        )
        values, quants = (read, dst) if plan.quantizes else (dst, read)
        alignment = Alignment(
            gcd(values.address, values.grain), gcd(quants.address, quants.grain), are_aligned
        )
        extremes = None
        for start in self._starts.get(alignment) or self._built(alignment):
            sides = [dst, read, a, b]
            if start.kernel == "clear_extremes":
                extremes = dst.scratch(Layout.dense((2, plan.block_count), EXTREME_BYTES))
            if extremes and start.kernel == "find_extremes":
                sides = [
                    dst,
                    read,
                    extremes,
                    extremes.part(EXTREME_BYTES * plan.block_count, extremes.layout),
                ]
            elif extremes and start.kernel != "convert":
                sides = [dst, extremes, a, b]
            if any(start.offsets):
                sides = [
                    side.part(offset, side.layout) for side, offset in zip(sides, start.offsets, strict=True)
                ]
            dst.start(
                Call(start.source, start.kernel, start.groups, start.lanes, start.tiling + carried, sides)
            )

    def load(self, phases: Phases) -> None:
        self._built(_ALIGNED)

    def describe(self, phases: Phases, bound: _Bound | None) -> Rows:
        rows = [("device", self._device.name)]
        for start in self._planned(_ALIGNED)[:4]:
            rows.append(("kernel", f"{start.kernel}, in {start.groups:,} work-groups of {start.lanes}"))
        return rows

    def _built(self, alignment: Alignment) -> list[Start]:
        """Building a program may lower the device's limits, and so change the plan."""
        while True:
            limits, starts = self._device.limits, self._planned(alignment)
            for start in starts:
                self._device.build(start.source)
            if limits == self._device.limits:
                return self._starts.setdefault(alignment, starts)

    def _planned(self, alignment: Alignment) -> list[Start]:
        plan, lanes = self._plan, 1 << _log2(min(LANES, self._device.limits.lanes))
        if not plan.dynamic:
            return list(self._converting(alignment, lanes))
        if plan.value_count and self._team_takes_whole_blocks(lanes):
            return list(self._finding_extremes(plan, alignment, lanes, fused=True))
        if not plan.block_count:
            return []
        finding = list(self._finding_extremes(plan.for_extremes(), alignment, lanes, fused=False))
        source = finding[0].source if finding else self._dynamic_source(plan, alignment, 1, False, False)
        each_block = ceil_div(plan.block_count, lanes), lanes, Tiling(items=plan.block_count).pack()
        clear, choose = (
            Start(source, "clear_extremes", *each_block),
            Start(source, "choose_scales", *each_block),
        )
        return [clear, *finding, choose, *self._converting(alignment, lanes)]

    def _team_takes_whole_blocks(self, lanes: int) -> bool:
        """Then one kernel finds a block's extremes, chooses its scale and quantizes it."""
        plan, rows, columns = self._plan, self._plan.rows, self._plan.columns
        across, down = self._team(CHUNK, lanes)
        return (
            all(axis.block == 1 for axis in plan.axes[:-2])
            and (columns.blocks <= 1 or columns.block % plan.storage.quants == 0)
            and ceil_div(rows.block, down) * ceil_div(columns.block, across) <= LANE_SHARE
            and (columns.block >= CHUNK or rows.block == 1)
        )

    def _converting(self, alignment: Alignment, lanes: int) -> Iterator[Start]:
        plan, columns = self._plan, self._plan.columns
        chunk = CHUNK if plan.quantizes or plan.value_type.size < 4 or plan.is_transposed else CHUNK // 2
        has_one_block = columns.blocks == 1 or columns.block % chunk == 0
        if not (self._ggml or has_one_block) and self._suits_strips(chunk, lanes):
            are_whole = columns.extent % chunk == 0
            source = self._source(plan, alignment, chunk, are_whole, ("convert",), {"IN_STRIPS": 1})
            yield from self._in_strips(plan, source, chunk, lanes)
            return
        batch, chunks = self._batch(chunk), ceil_div(columns.extent, chunk)
        across = min(TRANSPOSED_ACROSS if plan.is_transposed else lanes, _power_over(chunks), lanes)
        down = lanes // across
        while across > 32 and -chunks % (across * batch) > chunks // 8 and plan.rows.extent > down:
            across, down = across // 2, down * 2  # Or too many lanes would be idle.
        height, width = (down, across * chunk * batch) if chunks > across else (down * batch, across * chunk)
        defines: Defines = {"ONE_BLOCK_IN_CHUNK": int(has_one_block)}
        if self._ggml:
            defines = {f"GGML_{self._ggml.name}": 1}
            defines |= {"BLOCK_VALUES": self._ggml.values, "BLOCK_BYTES": self._ggml.block.nbytes}
            defines |= {f"FIELD_{name}": field.offset for name, field in self._ggml.block.fields.items()}
        source = self._source(plan, alignment, chunk, columns.extent % chunk == 0, ("convert",), defines)
        for axes, offsets in parts_of(plan):
            tiling = tiling_of(axes, ceil_div(axes[-2].extent, height), ceil_div(axes[-1].extent, width))
            tiling.log2_across, tiling.height, tiling.width = _log2(across), height, width
            yield Start(source, "convert", tiling.items, lanes, tiling.pack(), offsets)

    def _finding_extremes(
        self, plan: QuantPlan, alignment: Alignment, lanes: int, fused: bool
    ) -> Iterator[Start]:
        if not (fused or plan.is_transposed) and plan.columns.block == 1 and self._suits_strips(CHUNK, lanes):
            source = self._dynamic_source(plan, alignment, CHUNK, False, False, in_strips=True)
            yield from self._in_strips(plan, source, CHUNK, lanes)
            return
        chunk = CHUNK if fused or plan.columns.block >= CHUNK else 1
        if fused and plan.storage.quants > 1 and plan.columns.block % PACKED_CHUNK == 0:
            chunk = PACKED_CHUNK
        (across, down), batch = self._team(chunk, lanes), self._batch(chunk)
        height, width = plan.rows.block, plan.columns.block
        if not fused:  # A team takes part of a block, in a few rounds.
            width = min(width, 4 * across * chunk * batch)
            height = min(height, down * max(1, LANE_SHARE // 8 // ceil_div(width, across)))
        one_round = height <= down and width <= across * chunk * batch
        source, team = self._dynamic_source(plan, alignment, chunk, fused, one_round), across * down
        for axes, offsets in parts_of(plan):
            *_, rows, columns = axes
            tiling = tiling_of(
                axes,
                rows.blocks * ceil_div(rows.block, height),
                columns.blocks * ceil_div(columns.block, width),
            )
            tiling.log2_across, tiling.log2_team, tiling.down_first = (
                _log2(across),
                _log2(team),
                plan.is_transposed,
            )
            tiling.height, tiling.width = height, width
            yield Start(
                source, "find_extremes", ceil_div(tiling.items * team, lanes), lanes, tiling.pack(), offsets
            )

    def _strips_across(self, chunk: int, lanes: int) -> int:
        most = TRANSPOSED_ACROSS if self._plan.is_transposed else STRIPS_ACROSS
        return min(most, _power_over(ceil_div(self._plan.columns.extent, chunk)), lanes)

    def _suits_strips(self, chunk: int, lanes: int) -> bool:
        """Whether a block has a row for each lane that lies down a group."""
        return self._plan.rows.block >= max(2, lanes // self._strips_across(chunk, lanes))

    def _in_strips(self, plan: QuantPlan, source: KernelSource, chunk: int, lanes: int) -> Iterator[Start]:
        """Launches of the source's first kernel. Strips are shorter where cores would otherwise be idle."""
        across, batch = self._strips_across(chunk, lanes), self._batch(chunk)
        batches = plan.value_count // (STRIP_WAVES * self._device.limits.cores * lanes * chunk * batch)
        height = min(plan.rows.block, lanes // across * min(max(1, batches) * batch, STRIP_ROWS))
        for axes, offsets in parts_of(plan):
            *_, rows, columns = axes
            tiles_down = rows.blocks * ceil_div(rows.block, height)
            tiling = tiling_of(axes, tiles_down, ceil_div(columns.extent, across * chunk))
            tiling.log2_across, tiling.height, tiling.width = _log2(across), height, across * chunk
            yield Start(source, source.kernels[0], tiling.items, lanes, tiling.pack(), offsets)

    def _team(self, chunk: int, lanes: int) -> tuple[int, int]:
        """How many lanes lie across and down a block."""
        plan = self._plan
        across = min(_power_over(ceil_div(plan.columns.block, chunk * self._batch(chunk))), lanes)
        if plan.is_transposed:
            across = min(across, TRANSPOSED_ACROSS)
        elif chunk == 1:
            return across, 1
        return across, min(_power_over(plan.rows.block), lanes // across)

    def _batch(self, chunk: int) -> int:
        plan, nbytes = self._plan, USUAL_BYTES
        if self._ggml:
            nbytes = GGML_BYTES
        elif plan.dynamic and (plan.is_transposed or prod([axis.block for axis in plan.axes]) > LARGE_BLOCK):
            nbytes = LARGE_BYTES
        return max(1, min(MOST_CHUNKS, nbytes // (chunk * plan.value_type.size)))

    def _dynamic_source(
        self,
        plan: QuantPlan,
        alignment: Alignment,
        chunk: int,
        fused: bool,
        one_round: bool,
        in_strips: bool = False,
    ) -> KernelSource:
        dynamic, columns = cast(DynamicScaling, plan.dynamic), plan.columns
        smallest, largest = SCALE_RANGES[dynamic.scale_dtype]
        defines: Defines = {
            "EXTREMES": dynamic.extremes,
            "LEVELS_BITS": _float_bits(dynamic.levels),
            "QMIN_BITS": _float_bits(dynamic.qmin),
            "SMALLEST_BITS": _float_bits(smallest),
            "LARGEST_BITS": _float_bits(largest),
            "EMAX": dynamic.emax,
            "FUSED": int(fused),
            "ONE_ROUND": int(one_round),
            "IN_STRIPS": int(in_strips),
        }
        kernels = ("find_extremes",) if fused else ("find_extremes", "clear_extremes", "choose_scales")
        are_whole = columns.extent % chunk == 0 and (in_strips or columns.block % chunk == 0)
        return self._source(plan, alignment, chunk, are_whole, kernels, defines)

    def _source(
        self,
        plan: QuantPlan,
        alignment: Alignment,
        chunk: int,
        are_whole: bool,
        kernels: tuple[str, ...],
        own: Defines,
    ) -> KernelSource:
        """If chunks `are_whole`, no row or block ends within one, and so they may be loaded in one piece."""
        outer, columns, storage, size = plan.axes[:-1], plan.columns, plan.storage, plan.value_type.size
        value_load = min(16, (4 if self._ggml and plan.quantizes else chunk) * size)
        quant_load = gcd(2, storage.nbytes) if self._ggml else min(16, storage.bytes_of(chunk))
        values_grain = gcd(alignment.values, *[axis.value_stride for axis in outer])
        quants_grain = gcd(alignment.quants, *[axis.quant_stride for axis in outer])
        a, b = plan.constants or (Scalar("float32"),) * 2
        steps_aligned = all(axis.a_stride % a.size == 0 and axis.b_stride % b.size == 0 for axis in plan.axes)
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
            "IN_STRIPS": 0,
            "CONSTANTS_ALIGNED": int(alignment.constants and steps_aligned),
            "HAS_DOUBLES": int("float64" in (a.name, b.name)),
            "SHARED_WORDS": 2 * max(LANES, STRIPS_ACROSS * CHUNK),
            "E2M1_TYPE": defines_of("E2M1", Scalar("float4_e2m1fn"))["E2M1_TYPE"],
        }
        defines |= defines_of("A", a) | defines_of("B", b) | own
        files = ("chunks.cl", self._file, "strips.cl") if defines["IN_STRIPS"] else ("chunks.cl", self._file)
        return KernelSource(files, kernels, (QuantArguments,), plan.rule, tuple(defines.items()))


def _form(are_whole: bool, row_grain: int, chunk_grain: int, step: int, size: int) -> str:
    """As chunks.cl names it, for pieces of `size` bytes, `step` apart, in rows aligned to `row_grain`."""
    if are_whole and step == size and row_grain % chunk_grain == 0:
        return "DENSE"
    return "ALIGNED" if gcd(row_grain, step) % size == 0 else "ANYWHERE"


def _table_or_bits(
    constant: Constant, dst: DeviceSide, kept: bool
) -> tuple[DeviceSide | Uploaded | None, int]:
    if hasattr(constant.owner, "where"):
        table = cast(DeviceSide, constant.owner)
        if kept:
            table.finish()
        return table, 0
    data = bytes(cast(bytes, constant.owner))
    if constant.step:
        return Uploaded(data, dst if kept else None), 0
    return None, int.from_bytes(data, "little", signed=True)


def _float_bits(x: float) -> str:
    return f"{int.from_bytes(struct.pack('<f', x), 'little')}u"


def _log2(n: int) -> int:
    return n.bit_length() - 1


def _power_over(n: int) -> int:
    return 1 << max(0, n - 1).bit_length()
