"""`stack`, `concatenate` and `pad`, checked and planned."""

import math
from collections import deque
from collections.abc import Iterable, Sequence, ValuesView
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcl._arrays.adapters import source
from armcl._arrays.lists import ArrayList, Layouts
from armcl._arrays.operand import Operand
from armcl._jobs.backends import AnyProgram, backend_of
from armcl._jobs.constants import Constants
from armcl._jobs.work import OWN_BYTES, Outline, Recipe, Setting, Work, move, new_work, unchanged
from armcl._plan.backend import Phases, Rows
from armcl._plan.concat import CONSTANT, MODES, Integers, Padding, plan_concat
from armcl._plan.extents import Shape, largest, surely
from armcl._plan.guard import check_bounds
from armcl._plan.layout import Layout, RawLayout, Span, reach, reaches
from armcl._plan.op import Change

# From these bytes on, an input that is strided along the result's rows takes a copy of its own, unless its
# elements are `WIDE`. Estimated from that call's 5 us on Zen 5, against a cycle for each element.
SEPARATE_BYTES, WIDE = 32 << 10, 32
# The same on a GPU, in elements. On an H100, a copy wins for squares of 2048 and loses for those of 1024.
SEPARATE_ELEMENTS = 1 << 22
_PART_BYTES = 700  # What tracemalloc finds of a `Part` of rank 3.


@dataclass(unsafe_hash=True)
class Join(Recipe[Layouts, Outline]):
    """Along an `axis` that is `new` or not, or flattened if it is None. With a `fill`, others may differ."""

    axis: int | None
    new: bool = False
    fill: bytes | None = None

    @staticmethod
    def source(x: object) -> ArrayList:
        if type(x) is list or type(x) is tuple:
            return ArrayList(x, "arrays")
        if hasattr(x, "__dask_graph__"):  # It is refused by name.
            return ArrayList([x], "arrays")
        if (
            isinstance(x, (str, bytes, dict, set))
            or not isinstance(x, Iterable)
            or getattr(x, "ndim", 1) == 0
        ):
            raise TypeError(f"arrays must be a list of arrays, not a {type(x).__name__}")
        if isinstance(x, (list, tuple, deque, ValuesView)) or hasattr(x, "shape"):
            return ArrayList(tuple(x), "arrays")
        return ArrayList([_snapshot(one) for one in x], "arrays", are_copies=True)

    def outline(self, src: Layouts, change: Change | None) -> Outline:
        shapes = src.shapes()
        if self.axis is None:
            return Outline((sum(map(math.prod, shapes)),), src.itemsize, "this join")
        first, axis = shapes[0], self.axis_in(len(shapes[0]))
        for i, shape in enumerate(shapes):
            if len(shape) != len(first):
                raise ValueError(
                    f"arrays[{i}] has shape {shape}, but arrays[0] has {first}; all need as many axes"
                )
        columns = list(zip(*shapes, strict=True))  # For each axis, the extent of each array.
        if self.new:
            columns.insert(axis, (1,) * len(shapes))
        result = []
        for number, extents in enumerate(columns):
            if number == axis:
                result.append(sum(extents))
            elif self.fill is not None:
                result.append(largest(extents))
            else:
                self._check_equal(extents, shapes, axis, isinstance(src.packed, bytes))
                result.append(extents[0])
        return Outline(tuple(result), src.itemsize, "this join")

    def axis_in(self, rank: int) -> int:
        """The joined axis of the result, counted from 0, for arrays of a rank."""
        axis, count = self.axis or 0, rank + self.new
        if not -count <= axis < count:
            raise ValueError(f"axis is {axis}, but from arrays of {rank} axes the result has {count} axes")
        return axis % count

    def _check_equal(self, extents: Shape, shapes: list[Shape], axis: int, are_numbers: bool) -> None:
        if are_numbers and extents.count(extents[0]) == len(extents):
            return
        for i, extent in enumerate(extents):
            if surely(extent != extents[0]):
                need = (
                    "all need one shape, unless you pass a fill"
                    if self.new
                    else f"only axis {axis} may differ"
                )
                raise ValueError(f"arrays[{i}] has shape {shapes[i]}, but arrays[0] has {shapes[0]}; {need}")

    def plan(self, src: Layouts, outline: Outline, setting: Setting) -> Work:
        if self.axis is None:
            return _end_to_end(src, setting)
        extents, strides = src.tables()
        axis, rank = self.axis_in(extents.shape[1]), len(outline.shape)
        if self.new:
            extents, strides = _with_column(extents, axis, 1), _with_column(strides, axis, 0)
        fills = () if self.fill is None else (self.fill,) * 2 * rank
        return Concatenation(
            extents, strides, setting.result, axis, Padding((0,) * rank, CONSTANT, fills), setting
        )


@dataclass(unsafe_hash=True)
class Pad(Recipe[RawLayout, Outline]):
    """`widths` is before and after, for each axis."""

    widths: tuple[tuple[int, int], ...]
    mode: int
    fills: tuple[bytes, ...]

    dask_advice = "dask.array.pad keeps it lazy"

    def outline(self, src: RawLayout, change: Change | None) -> Outline:
        shape, _, itemsize = src
        padded = []
        for extent, (before, after) in zip(shape, self.widths, strict=True):
            if self.mode != CONSTANT and surely(extent == 0) and surely(before + after > 0):
                raise ValueError(
                    f"x has shape {shape}, and mode {MODES[self.mode]!r} cannot widen an empty axis; "
                    "use 'constant'"
                )
            padded.append(before + extent + after)
        return Outline(tuple(padded), itemsize, f"x of shape {shape}, padded,")

    def plan(self, src: RawLayout, outline: Outline, setting: Setting) -> Work:
        shape, strides, _ = Layout.of(*src)
        if outline.shape == shape:
            return Copies(src, [Part(0, src, setting.result, 0)], setting)
        padding = Padding(tuple([before for before, _ in self.widths]), self.mode, self.fills)
        return Concatenation(np.array([shape]), np.array([strides]), setting.result, 0, padding, setting)


def _snapshot(array: object) -> object:
    """A copy of what an iterator gave, since its next step may overwrite that, as a file's reader does."""
    try:
        operand = source(array)
    except (TypeError, ValueError):  # The list will refuse it, and say which it is.
        return array
    if operand.lazy or not operand.allocates:
        return array
    shape, _, itemsize = operand.layout
    copy = operand.like(Layout.dense(shape, itemsize), "C", operand.dtype)
    move(operand, unchanged(shape), copy)
    if operand.quantization is not None:
        copy.quantization = operand.quantization  # type: ignore[misc]
    return copy


def _with_column(table: Integers, place: int, value: int) -> Integers:
    wider = np.full((len(table), table.shape[1] + 1), value)
    wider[:, :place], wider[:, place + 1 :] = table[:, :place], table[:, place:]
    return wider


class Part(NamedTuple):
    """One strided copy, from a view of one of the source's arrays to a view of the result."""

    array: int
    src: RawLayout
    dst: RawLayout
    offset: int  # Of that view in the result.


def _end_to_end(src: Layouts, setting: Setting) -> Work:
    """Flattened arrays are a join along their first axis, if each is one row or all rows are alike."""
    (extents, strides), (step,) = src.tables(), setting.result.strides
    extents, strides = _with_column(extents, 0, 1), _with_column(strides, 0, 0)
    is_long, sizes = extents > 1, extents.prod(1, keepdims=True)
    innermost = np.take_along_axis(strides, (is_long * np.arange(extents.shape[1])).argmax(1)[:, None], 1)
    if (strides * is_long == innermost * (sizes // np.maximum(extents.cumprod(1), 1)) * is_long).all():
        extents, strides = sizes, innermost
    elif (extents[:, 2:] == extents[0, 2:]).all():
        extents, strides = extents[:, 1:], strides[:, 1:]
    else:
        return Copies(src, _flattened(src.each(), setting.result), setting)
    shape = (int(extents[:, 0].sum()), *extents[0, 1:].tolist())
    view = Layout(shape, Layout.dense(shape, step).strides, src.itemsize)
    return Concatenation(extents, strides, view, 0, Padding((0,) * len(shape)), setting)


def _flattened(layouts: Sequence[RawLayout], result: Layout) -> list[Part]:
    (step,), start, parts = result.strides, 0, []
    for i, layout in enumerate(layouts):
        shape, _, itemsize = layout
        parts.append(Part(i, layout, (shape, Layout.dense(shape, step).strides, itemsize), start * step))
        start += math.prod(shape)
    return parts


class _FromSeveral(Work):
    """Work whose source may be a list. `lows` and `highs` are the reach of each of its arrays."""

    def __init__(self, lows: Integers, highs: Integers, setting: Setting) -> None:
        super().__init__(setting, None)
        low, high = reach(setting.result)
        self._nears, self._fars = lows - high, highs - low
        if len(lows) == 1:
            self.near, self.far = int(self._nears[0]), int(self._fars[0])

    def suspects(self, src: Operand, dst: Operand) -> Sequence[Operand]:
        if not isinstance(src, ArrayList):
            return super().suspects(src, dst)
        distances = dst.address - np.frombuffer(src.addresses, np.int64)
        (near,) = ((self._nears < distances) & (distances < self._fars)).nonzero()
        return [src.arrays[i] for i in near]


class Copies(_FromSeveral):
    """One part for each of the source's arrays. It begins at that array's first element."""

    def __init__(self, source: RawLayout | Layouts, parts: list[Part], setting: Setting) -> None:
        lows, highs = np.array([reach(part.src) for part in parts]).T
        super().__init__(lows, highs, setting)
        layouts = source.each() if isinstance(source, Layouts) else [source]
        self._parts, self._key_bytes = parts, source.nbytes if isinstance(source, Layouts) else 0
        self._copies: dict[tuple[RawLayout, RawLayout], Work] = {}  # Parts that are alike share one.
        for array, src, dst, offset in parts:
            check_bounds("a part of the source", reach(src), reach(layouts[array]))
            check_bounds("a part of the result", Span(*reach(dst)).shifted(offset), reach(self.result))
            if (src, dst) not in self._copies:
                self._copies[src, dst] = new_work(src, unchanged(src[0]), dst, setting.change, setting.device)
        self._first = next(iter(self._copies.values()))
        self.program = self._first.program

    @property
    def nbytes(self) -> int:
        copies = sum([copy.nbytes for copy in self._copies.values()])
        return OWN_BYTES + self._key_bytes + _PART_BYTES * len(self._parts) + copies

    def write(self, src: Operand, dst: Operand, constants: Constants | None) -> tuple[()]:
        if src.on_host and not isinstance(src, ArrayList):  # The CPU's copy needs only two addresses.
            self._first.write(src, dst, None)
            return ()
        for array, part in zip(src.arrays, self._parts, strict=True):
            self._copies[part.src, part.dst].write(
                array.part(0, part.src), dst.part(part.offset, part.dst), None
            )
        return ()

    def keep(self, constants: Constants | None, beside: Operand) -> None:
        """It has no constants, and no tables."""

    def load(self, phases: Phases) -> None:
        for copy in self._copies.values():
            copy.load(phases)

    def describe(self, phases: Phases) -> Rows:
        rows = self._first.describe(phases)
        if len(self._parts) > 1:
            rows.insert(0, ("copies", f"{len(self._parts)}, of which this is the first"))
        return rows


class Concatenation(_FromSeveral):
    """Inputs side by side along `axis` of a `view` of the result, each padded to its room."""

    def __init__(
        self,
        extents: Integers,
        strides: Integers,
        view: Layout,
        axis: int,
        padding: Padding,
        setting: Setting,
    ) -> None:
        super().__init__(*reaches(extents, strides, view.itemsize), setting)
        self._table_bytes = extents.nbytes + 8 * len(extents)
        self._separate: list[Part] = []
        self._has_program = not self.result.empty
        if not self._has_program:
            return
        self._plan = plan_concat(extents, strides, view, axis, padding)
        skipped = self._worth_a_copy(extents)
        if skipped.any():
            self._separate = _parts(extents, strides, view, axis, padding, np.flatnonzero(skipped).tolist())
            self._has_program = self._plan.is_padded or not skipped.all()
        self.program = backend_of(setting.device).concatenate(self._plan, skipped, setting.fresh)

    def _worth_a_copy(self, extents: Integers) -> NDArray[np.bool_]:
        """Which inputs are large, and strided along the result's rows."""
        plan, itemsize = self._plan, self.result.itemsize
        least = SEPARATE_BYTES if self.setting.device is None else SEPARATE_ELEMENTS * itemsize
        if plan.nbytes < least or plan.axes[-1].stride != plan.itemsize or plan.itemsize >= WIDE:
            return np.zeros(len(extents), bool)
        strided: NDArray[np.bool_] = (plan.extents[:, -1] > 1) & (plan.strides[:, -1] != plan.itemsize)
        if strided.any():
            strided &= extents.prod(1) * itemsize >= least
        return strided

    @property
    def nbytes(self) -> int:
        program = 0 if self.result.empty else self.program.nbytes
        return OWN_BYTES + 5 * self._table_bytes + _PART_BYTES * len(self._separate) + program

    def write(self, src: Operand, dst: Operand, constants: Constants | None) -> tuple[()]:
        for part in self._separate:
            move(
                src.arrays[part.array].part(0, part.src),
                unchanged(part.src[0]),
                dst.part(part.offset, part.dst),
            )
        if self._has_program:  # It comes last, since it may repeat what those have written.
            self.program.run(src, dst, self.kept)
        return ()

    def keep(self, constants: Constants | None, beside: Operand) -> None:
        if self._has_program:
            super().keep(None, beside)

    def load(self, phases: Phases) -> None:
        if self._has_program:
            self.program.load(phases)

    def whole_program(self) -> AnyProgram | None:
        setting = self.setting
        if self.result.empty:
            return new_work(self.result, unchanged(self.result.shape), "C", None, setting.device).program
        return backend_of(setting.device).concatenate(self._plan, np.zeros(1, bool), setting.fresh)

    def describe(self, phases: Phases) -> Rows:
        if self.result.empty:
            return [("kernel", "none: there is nothing to move")]
        plan = self._plan
        padded = f", padded in mode {MODES[plan.mode]}" if plan.is_padded else ""
        shape = " x ".join([str(axis.extent) for axis in plan.axes if axis.extent > 1]) or "1"
        rows = [("inputs", f"{len(plan.extents)}{padded}, on {shape} elements of {plan.itemsize} bytes")]
        if self._separate:
            rows.append(
                ("copies", f"{len(self._separate)} inputs are strided, and each takes a copy of its own")
            )
        return rows + (super().describe(phases) if self._has_program else [])


def _parts(
    extents: Integers, strides: Integers, view: Layout, axis: int, padding: Padding, chosen: list[int]
) -> list[Part]:
    """Where some inputs' own elements lie in the result."""
    starts = extents[:, axis].cumsum() - extents[:, axis]
    corner = sum([before * stride for before, stride in zip(padding.before, view.strides, strict=True)])
    parts = []
    for i in chosen:
        src = Layout.of(extents[i], strides[i], view.itemsize)
        offset = corner + int(starts[i]) * view.strides[axis]
        parts.append(Part(i, src, src._replace(strides=view.strides), offset))
    return parts
