"""One strided copy, checked and planned for any addresses, on either back end."""

from typing import Any

import numpy as np

from armcl._arrays.operand import Operand, on_host
from armcl._jobs import cache
from armcl._jobs.constants import Values, located
from armcl._jobs.work import Recipe, Rows, Work, result_layout
from armcl._plan.axes import Axes, permutation
from armcl._plan.guard import overlap
from armcl._plan.layout import Layout, RawLayout, reach
from armcl._plan.op import CONSTANT_NAMES, COPY, SIZES, Change, Constant, Step, op_of
from armcl._plan.plan import plan_copy
from armcl._process.loading import load

_UNBOUND = None, None, None


class Prepared(Work):
    """`src` with its axes reordered and a `change` made, into `dst`: a layout, or the order of a new array.

    `device` is a GPU's launcher or None, and `lanes` a size of work-group that it allows or 0.
    """

    __slots__ = (
        "_bound",
        "_change",
        "_far",
        "_lanes",
        "_near",
        "_src",
        "axes",
        "op",
        "plan",
        "program",
        "result",
    )

    def __init__(
        self,
        src: RawLayout,
        axes: Axes | None,
        dst: RawLayout | str,
        change: Change | None = None,
        device: Any = None,
        lanes: int = 0,
    ) -> None:
        shape, strides, size = self._src = src = Layout.of(*src)
        self.axes = axes = permutation(axes, shape)
        self.op = op = op_of(change, shape, axes) if change else COPY
        have = tuple([shape[axis] for axis in axes]), tuple([strides[axis] for axis in axes]), size
        size = op.rule.dst.size if op.rule else size
        self.result = result_layout(have[0], size, dst, f"x of shape {shape}")
        self.plan = plan_copy(have, self.result, op)
        # The distances from source to destination between which the two may overlap.
        (src_low, src_high), (dst_low, dst_high) = reach(src), reach(self.result)
        self._near, self._far = src_low - dst_high, src_high - dst_low
        self._change, self._lanes = change, lanes
        self._bound: tuple[Values, Values, Any] = _UNBOUND  # The last constants that cannot change.
        if device is None:
            self.program = load("armcl._cpu.program").Program(self.plan, cache.charge)
        else:
            self.program = device.program(self.plan, lanes, cache.charge)

    def run(self, src: Operand, dst: Operand, a: Values = None, b: Values = None) -> None:
        last_a, last_b, bound = self._bound
        if a is not last_a or b is not last_b:
            bound = self._bind(a, b, dst)
        if (self._near < dst.address - src.address < self._far and overlaps(src, dst)) or self.program.run(
            src, dst, bound
        ):
            self._stage(src, dst, a, b)

    def keep(self, a: Values, b: Values, beside: Operand) -> tuple[Values, Values]:
        a, b = (self._own(side, values, beside) for side, values in enumerate((a, b)))
        self._bound = a, b, self._bind(a, b, beside, kept=True)
        return a, b

    def phases(self, src: Operand, dst: Operand | None) -> Any:
        return self.program.phases(src, dst)

    def load(self, phases: Any) -> None:
        self.program.load(phases)

    def describe(self, phases: Any) -> Rows:
        (rule, flipped, channel_axis), rows = self.op, []
        if flipped:
            rows.append(("flip", f"axes {tuple(self.axes[axis] for axis in flipped)} of the source"))
        if rule and self._change:
            step, src, dst, *_ = self._change
            names = " and ".join(CONSTANT_NAMES.get(step, ()))
            along = "" if channel_axis is None else f" for each position along axis {channel_axis}"
            constants = f", in {rule.work.name}, with {names}{along}" if names else ""
            verb = "convert" if step in (Step.CAST, Step.AFFINE) else step.name.lower()
            rows.append(("values", f"{verb} {src} to {dst}{constants}"))
        loops = " x ".join(f"{n} ({step:+}, {to:+})" for n, step, to in reversed(self.plan.loops))
        rows.append(("loops", f"{loops}: extent (source, destination stride), in bytes" if loops else "none"))
        return [*rows, *self.program.describe(phases)]

    def script(self, a: Values, b: Values) -> Any:
        return self.program.script(self._bound[2])

    def _own(self, side: int, values: Values, beside: Operand) -> Values:
        if isinstance(values, Operand):
            return self._cast(side, values, beside)
        return values.copy() if isinstance(values, np.ndarray) else values

    def _bind(self, a: Values, b: Values, dst: Operand, kept: bool = False) -> Any:
        """The constants as the back end takes them."""
        if a is None:
            return None
        found = [self._constant(side, values, dst, kept) for side, values in enumerate((a, b))]
        if self.plan.backwards:
            found = [constant.from_last(self.plan.channels) for constant in found]
        bound = self.program.bind(*found, dst, kept)
        if not isinstance(a, (np.ndarray, Operand)) and not isinstance(b, (np.ndarray, Operand)):
            self._bound = a, b, bound
        return bound

    def _constant(self, side: int, values: Values, dst: Operand, kept: bool) -> Constant:
        """Read in place, unless it has another type, or writing `dst` could change it."""
        rule: Any = self.op.rule
        if isinstance(values, Operand):
            (shape, strides, size), dtype = values.layout, rule.constant_types[side]
            step = sum([stride for extent, stride in zip(shape, strides, strict=True) if extent > 1])
            if (
                values.dtype_name() == dtype
                and not (values.address | step) % size
                and not overlaps(values, dst)
            ):
                return Constant(values.address, step, values)
            return self._constant(side, self._cast(side, values, dst), dst, kept)
        constant = located(self._change[0], rule, side, values)  # type: ignore[index]
        if constant.owner is values and not kept:
            layout = values.shape, values.strides, values.itemsize
            if not dst.on_host or overlaps(on_host(layout, constant.address), dst):
                return located(self._change[0], rule, side, values.copy())  # type: ignore[index]
        return constant

    def _cast(self, side: int, values: Operand, beside: Operand) -> Operand:
        shape, dtype = values.layout[0], self.op.rule.constant_types[side]  # type: ignore[union-attr]
        cast = beside.scratch(Layout.dense(shape, SIZES[dtype]))
        cast.dtype = dtype
        move(values, _same(shape), cast, (Step.CAST, values.dtype_name(), dtype, (), None, (), ()))
        return cast

    def _stage(self, src: Operand, dst: Operand, a: Values, b: Values) -> None:
        """Go by way of new memory, which overlaps nothing, and which a GPU's conversions find aligned."""
        same, lanes = _same(self.axes), self._lanes
        src, dst = src.part(0, self._src), dst.part(0, self.result)  # A caller may have split their axes.
        if self.program.takes(src):
            move_through_scratch(src, self.axes, dst, self._change, a, b, lanes)
        else:
            staged = dst.scratch(Layout.dense(src.layout[0], src.layout[2]))
            move(src, same, staged, lanes=lanes)
            move(staged, self.axes, dst, self._change, a, b, lanes)


def prepared(
    src: Any,
    how: Axes | Recipe | None,
    dst: RawLayout | str,
    change: Change | None,
    device: Any,
    lanes: int = 0,
) -> Work:
    """`new_work`, from the cache."""
    key = src, how, dst, change, device, lanes
    found: Work | None = cache.recent(key)
    if found is None:
        found = cache.older(key) or new_work(*key)
        cache.keep(key, found)
    return found


def new_work(
    src: Any,
    how: Axes | Recipe | None,
    dst: RawLayout | str,
    change: Change | None,
    device: Any,
    lanes: int = 0,
) -> Work:
    if isinstance(how, Recipe):
        work = how.prepare(src, dst, change, device)
        work.asked = how, change
        return work
    return Prepared(src, how, dst, change, device, lanes)


def move(
    src: Operand,
    axes: Axes | Recipe | None,
    dst: Operand,
    change: Change | None = None,
    a: Values = None,
    b: Values = None,
    lanes: int = 0,
) -> None:
    """Copy between two operands on one device."""
    prepared(src.layout, axes, dst.layout, change, dst.device, lanes).run(src, dst, a, b)


def move_through_scratch(
    src: Operand,
    how: Axes | Recipe,
    dst: Operand,
    change: Change | None,
    a: Values,
    b: Values,
    lanes: int = 0,
) -> None:
    """`move` by way of new memory, which overlaps nothing."""
    shape, _, size = dst.layout
    staged = dst.scratch(Layout.dense(shape, size))
    move(src, how, staged, change, a, b, lanes)
    move(staged, _same(shape), dst, lanes=lanes)


def overlaps(a: Operand, b: Operand) -> bool:
    """Whether two operands on one device may share a byte."""
    (a_low, a_high), (b_low, b_high), distance = reach(a.layout), reach(b.layout), b.address - a.address
    base = 1 << 60  # An offset may be 0, which NumPy takes for no address at all.
    return (
        a.space == b.space
        and a_low - b_high < distance < a_high - b_low
        and overlap(Layout(*a.layout), base + a.address, Layout(*b.layout), base + b.address)
    )


def _same(axes: tuple[int, ...]) -> Axes:
    return tuple(range(len(axes)))
