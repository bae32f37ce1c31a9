"""Joins and pads, checked and planned: pieces laid on one result."""

import math
from array import array
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np

from armcl._arrays.inputs import Inputs, layouts_of, table_of
from armcl._arrays.operand import Operand
from armcl._jobs.constants import Values
from armcl._jobs.pieces import Copies, Pieces
from armcl._jobs.prepared import move
from armcl._jobs.work import OWN_BYTES, Recipe, Rows, Work, result_layout
from armcl._plan.layout import Layout, RawLayout
from armcl._plan.mosaic import CONSTANT, MODES, Array, Border, plan_mosaic
from armcl._plan.op import Change
from armcl._process.loading import importing, load

# From these bytes on, a piece that is strided along the result's rows takes a copy of its own. Estimated from
# that call's 5 us on Zen 5, against a cycle for each element.
CROSSED = 32 << 10


@dataclass(frozen=True)
class Join(Recipe):
    """Along an `axis` that is `new` or not, or flattened if it is None. With a `fill`, others may differ."""

    axis: int | None
    new: bool = False
    fill: bytes | None = None

    source = Inputs  # type: ignore[assignment]

    def prepare(self, src: Any, dst: RawLayout | str, change: Change | None, device: Any) -> Work:
        if self.axis is None:
            return _flattened(layouts_of(src), dst, device)
        (extents, strides), axis = table_of(src), self.axis
        given, rank = extents, extents.shape[1] + self.new
        if not -rank <= axis < rank:
            first = tuple(given[0].tolist())
            raise ValueError(f"axis is {axis}, but from arrays of shape {first} the result has {rank} axes")
        axis %= rank
        if self.new:
            extents, strides = (
                np.hstack([t[:, :axis], np.full((len(t), 1), v), t[:, axis:]])
                for t, v in ((extents, 1), (strides, 0))
            )
        shape, differ = extents.max(0), extents != extents[0]
        shape[axis], differ[:, axis] = extents[:, axis].sum(), False
        if self.fill is None and differ.any():
            i = differ.any(1).argmax()
            need = (
                "all need one shape, unless you pass a fill" if self.new else f"only axis {axis} may differ"
            )
            raise ValueError(
                f"arrays[{i}] has shape {tuple(given[i].tolist())}, but arrays[0] has "
                f"{tuple(given[0].tolist())}; {need}"
            )
        result = result_layout(tuple(shape.tolist()), src[1], dst, "this join")
        border = Border((0,) * rank, CONSTANT, (self.fill,) * 2 * rank if self.fill is not None else ())
        return Joining(extents, strides, result, axis, border, device, isinstance(dst, str))


@dataclass(frozen=True)
class Pad(Recipe):
    """`widths` is before and after, for each axis."""

    widths: tuple[tuple[int, int], ...]
    mode: int
    fills: tuple[bytes, ...]

    def prepare(self, src: Any, dst: RawLayout | str, change: Change | None, device: Any) -> Work:
        shape, strides, size = Layout.of(*src)
        padded = tuple([n + sum(pair) for n, pair in zip(shape, self.widths, strict=True)])
        if self.mode != CONSTANT and any(room and not n for n, room in zip(shape, padded, strict=True)):
            raise ValueError(
                f"x has shape {shape}, and mode {MODES[self.mode]!r} cannot widen an empty axis; use "
                "'constant'"
            )
        result = result_layout(padded, size, dst, f"x of shape {shape}, padded,")
        if padded == shape:
            return Copies([(src, result, 0)], result, None, device)
        border = Border(tuple([pair[0] for pair in self.widths]), self.mode, self.fills)
        return Joining(
            np.array([shape]), np.array([strides]), result, 0, border, device, isinstance(dst, str)
        )

    def lazily(self, src: Any, change: Change | None, a: Values, b: Values) -> NoReturn:
        raise TypeError(f"x is a Dask array of shape {src.layout[0]}; dask.array.pad keeps it lazy")


def _flattened(layouts: tuple[RawLayout, ...], dst: RawLayout | str, device: Any) -> Work:
    counts = [math.prod(layout[0]) for layout in layouts]
    result = result_layout((sum(counts),), layouts[0][2], dst, "this join")
    (step,), starts = result.strides, accumulate(counts, initial=0)
    views = [(one, (*Layout.dense(one[0], step)[:2], one[2]), step * next(starts)) for one in layouts]
    return Copies(views, result, None, device)


class Joining(Pieces):
    """Pieces along `axis` of a `view` of the result, which by default is that."""

    def __init__(
        self,
        extents: Array,
        strides: Array,
        result: Layout,
        axis: int,
        border: Border,
        device: Any,
        fresh: bool,
        view: Any = None,
    ) -> None:
        spans = (extents - 1) * strides
        super().__init__(np.minimum(spans, 0).sum(1), np.maximum(spans, 0).sum(1) + result.itemsize, result)
        view, self._table_bytes = view or result, extents.nbytes
        self._fresh, self._device, self.program = fresh, device, None
        self._crossed: list[tuple[int, Layout, Layout, int]] = []
        if result.empty:
            return
        self._mosaic = mosaic = plan_mosaic(extents, strides, view, axis, border)
        crossed = np.zeros(len(extents), bool)
        if mosaic.nbytes >= CROSSED and mosaic.axes[-1].stride == mosaic.size:
            crossed = (mosaic.extents[:, -1] > 1) & (mosaic.strides[:, -1] != mosaic.size)
        if crossed.any():
            crossed &= (extents.prod(1) * result.itemsize >= CROSSED) & (border.mode == CONSTANT)
            starts, steps = extents[:, axis].cumsum() - extents[:, axis], view.strides
            corner = sum([before * step for before, step in zip(border.before, steps, strict=True)])
            for i in np.flatnonzero(crossed).tolist():
                own = Layout.of(extents[i], strides[i], result.itemsize)
                self._crossed.append(
                    (i, own, own._replace(strides=steps), corner + int(starts[i]) * steps[axis])
                )
            if crossed.all() and not mosaic.is_padded:
                return
        self.program = self._program(crossed)

    def _program(self, skipped: Any) -> Any:
        if self._device is None:
            return load("armcl._cpu.mosaic.laying").Program(self._mosaic, skipped, self._fresh)
        with importing:
            from armcl._gpu.laying import Program

        return Program(self._mosaic, skipped, self._device)

    @property
    def nbytes(self) -> int:
        return (
            OWN_BYTES
            + 4 * self._table_bytes
            + 500 * len(self._crossed)
            + (self.program.nbytes if self.program else 0)
        )

    def write(self, addresses: "array[int]", operands: Any, dst: Operand) -> None:
        if self.program:
            self.program.run(addresses, operands, dst)
        for i, own, view, offset in self._crossed:
            move(operands()[i].part(0, own), tuple(range(len(own.shape))), dst.part(offset, view))

    def keep(self, a: Values, b: Values, beside: Operand) -> tuple[Values, Values]:
        if self.program:
            self.program.keep(beside)
        return a, b

    def load(self, phases: Any) -> None:
        if self.program:
            self.program.load()

    def script(self, a: Values, b: Values) -> Any:
        return [] if self.result.empty else self._program(np.zeros(1, bool)).script()

    def describe(self, phases: Any) -> Rows:
        if self.result.empty:
            return [("kernel", "none: there is nothing to move")]
        axes, _, size, mode, _, _, extents, _ = self._mosaic
        padded = f", padded in mode {MODES[mode]}" * self._mosaic.is_padded
        shape = " x ".join([str(axis.extent) for axis in axes if axis.extent > 1] or "1")
        rows = [("pieces", f"{len(extents)}{padded}, on {shape} elements of {size} bytes")]
        if self._crossed:
            rows.append(
                ("copies", f"{len(self._crossed)} pieces are strided, and each takes a copy of its own")
            )
        return rows + (self.program.describe() if self.program else [])
