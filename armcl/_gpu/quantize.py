"""A `QuantPlan` as launches of quantize.cl, of strips.cl, or of one of GGUF's files."""

from math import gcd
from typing import NamedTuple, cast

from armcl._gpu.calls import Call, DeviceSide, Launcher, Uploaded
from armcl._gpu.ggml import ggml_files
from armcl._gpu.quant_starts import Alignment, Carried, Start, Starts
from armcl._lowbit.plan import EXTREME_BYTES, QuantPlan
from armcl._plan.backend import Constant, Located, Phases, Program, Rows, Source
from armcl._plan.layout import Layout
from armcl._plan.op import Scalar


class _Bound(NamedTuple):
    carried: bytes
    tables: list[DeviceSide | Uploaded | None]  # For `a` and `b`, unless that is carried.


_ALIGNED = Alignment(16, 16, True)
_NO_CONSTANTS = _Bound(Carried().pack(), [None, None])


class QuantProgram(Program[DeviceSide, _Bound]):
    def __init__(self, plan: QuantPlan, device: Launcher) -> None:
        ggml = plan.storage.ggml
        if ggml and ggml.dtype:  # The plain floats are a cast.
            rule = plan.rule if plan.quantizes else plan.rule._replace(src=Scalar(ggml.dtype))
            plan, ggml = plan._replace(rule=rule), None
        self._files = ggml_files(ggml, plan, device.name) if ggml else ("quantize.cl",)
        self._plan, self._ggml, self._device, self.nbytes = plan, ggml, device, 6000
        self._starts: dict[Alignment, list[Start]] = {}

    def bind(self, located: Located, dst: DeviceSide, kept: bool) -> _Bound:
        if not self._plan.constants:
            return _NO_CONSTANTS
        (a, a_bits), (b, b_bits) = _table_or_bits(located.a, dst, kept), _table_or_bits(located.b, dst, kept)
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
        return Starts(self._plan, self._files, self._ggml, alignment, self._device.limits).in_order()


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
