"""Calls with blocks, packed quants, dynamic scales or GGUF's types, checked and planned."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple, cast

import numpy as np

from armcl._arrays.ndarrays import NumpyOperand
from armcl._arrays.operand import Operand
from armcl._jobs.backends import backend_of
from armcl._jobs.constants import Constants, Values, given, table
from armcl._jobs.request import Request
from armcl._jobs.work import Outline, Recipe, Setting, Work, move, unchanged
from armcl._lowbit.formats import DynamicScaling, Storage
from armcl._lowbit.plan import NO_VALUES, BlockAxis, QuantPlan, merged
from armcl._plan.axes import Axes, permutation
from armcl._plan.backend import Constant, Located, Phases, Rows
from armcl._plan.extents import Shape, ceil_div, differ, surely
from armcl._plan.layout import Layout, RawLayout, reach
from armcl._plan.op import (
    CONSTANT_NAMES,
    SIZES,
    Change,
    Rule,
    Scalar,
    Step,
    checked_axis,
    checked_rule,
    checked_scalar,
    op_of,
)

WHOLE = 0  # As the extent of a block: all of its axis.
_FLOAT32 = Scalar("float32")


class Table(NamedTuple):
    """An array of constants, as kernels find it."""

    layout: RawLayout
    dtype: str


@dataclass(slots=True, kw_only=True)
class QuantOutline(Outline):
    """Shapes are in the result's order of axes."""

    axes: Axes
    values: Shape  # That of the real numbers.
    block: Shape
    scales: Shape


@dataclass(unsafe_hash=True)
class Quantization(Recipe[RawLayout, QuantOutline]):
    """From values to quants if it `quantizes`, and otherwise back. Its `Change` names the arrays' dtypes."""

    quantizes: bool
    storage: Storage
    axes: Axes
    block: Shape | None = None
    tables: tuple[Table | None, Table | None] = None, None  # For `a` and `b`, if read where they lie.
    dynamic: DynamicScaling | None = None
    row_length: int | None = None  # The quants in a packed row of `x`, if `out` tells.
    groups: int = (
        0  # As in `QuantPlan`. Then `x` is a matrix, and `tables` are (1, columns) and (rows, groups, 2).
    )

    def request(self, src: Operand, change: Change, out: object, a: object, b: object) -> Request:
        """With the caller's constants."""
        read, (a_name, b_name) = given if self.block is None else table, CONSTANT_NAMES[change.step]
        (a_values, a_shape), (b_values, b_shape) = read(a_name, a, src), read(b_name, b, src)
        tables = _table_of(a_values), _table_of(b_values)
        recipe = Quantization(
            self.quantizes, self.storage, self.axes, self.block, tables, None, self.row_length
        )
        change = Change(change.step, change.src, change.dst, (), change.channel_axis, a_shape, b_shape)
        return Request(src, recipe, out, change, Constants(a_values, b_values))

    def outline(self, src: RawLayout, change: Change | None) -> QuantOutline:
        (shape, _, itemsize), change = src, cast(Change, change)
        axes = permutation(self.axes, shape)
        values, result = self._shapes(shape, itemsize, axes)
        rule = self._rule(change)
        block, scales = self._blocks(values, change)
        for name, own in zip(CONSTANT_NAMES.get(change.step, ()), self.tables, strict=False):
            if own:
                checked_scalar(own.dtype, name)
        dynamic = self.dynamic
        return QuantOutline(
            result,
            checked_scalar(change.dst, "the result").size,
            f"x of shape {shape}",
            rule,
            further=[(scales, dynamic.scale_dtype), (scales, dynamic.zero_point_dtype)] if dynamic else (),
            axes=axes,
            values=values,
            block=block,
            scales=scales,
        )

    def plan(self, src: RawLayout, outline: QuantOutline, setting: Setting) -> Work:
        return Quantize(self, Layout.of(*src), outline, setting)

    def _shapes(self, shape: Shape, itemsize: int, axes: Axes) -> tuple[Shape, Shape]:
        """Those of the values and of the result. Rows of bytes run along the last axis of their own array."""
        storage, values = self.storage, tuple([shape[axis] for axis in axes])
        if not storage.is_in_bytes:
            return values, values
        if not shape:
            raise ValueError(f"x has no axes, but {storage} runs along the last; pass x.reshape(1)")
        if not self.quantizes:
            unpacked = *shape[:-1], self._quants_in_row(shape, itemsize)
            values = tuple([unpacked[axis] for axis in axes])
            return values, values
        if storage.ggml and surely(values[-1] % storage.quants != 0):
            raise ValueError(
                f"x, reordered to shape {values}, has rows of {values[-1]} elements, but {storage.name} "
                f"needs whole blocks of {storage.quants}; pad the rows, or put another axis last"
            )
        return values, (*values[:-1], storage.bytes_of(values[-1]))

    def _quants_in_row(self, shape: Shape, itemsize: int) -> int:
        storage, nbytes = self.storage, shape[-1] * itemsize
        if surely(nbytes % storage.nbytes != 0):
            raise ValueError(
                f"data has shape {shape}, with rows of {nbytes} bytes, but {storage.name} has blocks of "
                f"{storage.nbytes} bytes for {storage.quants} elements; check the type, and pass whole blocks"
            )
        if self.row_length is None or surely(storage.bytes_of(self.row_length) != nbytes):
            return nbytes // storage.nbytes * storage.quants
        return self.row_length

    def _with_quant_type(self, change: Change) -> Change:
        """With the type of the quants in the place of the dtype of their array."""
        if self.quantizes:
            return change._replace(dst=self.storage.name)
        return change._replace(src=self.storage.name) if self.storage.is_in_bytes else change

    def _rule(self, change: Change) -> Rule:
        if not self.storage.ggml:
            change = self._with_quant_type(change)
            return cast(Rule, checked_rule(change.step, change.src, change.dst))
        if self.quantizes:
            return Rule(
                checked_scalar(change.src, "x"), Scalar(self.storage.ggml.dtype or "float32"), Step.CAST
            )
        return Rule(_FLOAT32, Scalar(change.dst), Step.CAST)

    def _blocks(self, values: Shape, change: Change) -> tuple[Shape, Shape]:
        """The shape of a block, and that of the scales."""
        if self.groups:
            return (1, 1), values
        if self.block is not None:
            return self.block, self._count_blocks(values, self.block, change)
        channel = None
        if self.dynamic and change.channel_axis is not None:
            channel = checked_axis("channel_axis", change.channel_axis, values)
        elif change.step is Step.WEIGH:
            channel = len(values) - 1
        elif not self.storage.ggml:
            channel = op_of(self._with_quant_type(change), values, unchanged(values)).channel_axis
        block = tuple([1 if axis == channel else WHOLE for axis in range(len(values))])
        return block, () if channel is None else (values[channel],)

    def _count_blocks(self, values: Shape, block: Shape, change: Change) -> Shape:
        if len(block) != len(values):
            raise ValueError(
                f"block is {block}, but the result has shape {values}; give an extent for each of its axes"
            )
        counts = tuple(map(ceil_div, values, block))
        if self.dynamic:
            return counts
        for name, have in zip(CONSTANT_NAMES[change.step], (change.a_shape, change.b_shape), strict=True):
            may_be_one = name != "scale" or not surely(prod(counts) != 1)
            if differ(have, counts) and (not may_be_one or surely(prod(have) != 1)):
                raise ValueError(
                    f"{name} has shape {have}, but a result of shape {values} in blocks of {block} needs "
                    f"{counts}; both count the axes after they are reordered{self._hint()}"
                )
        return counts

    def _hint(self) -> str:
        """Why the count of blocks may not be what the caller expects."""
        if self.quantizes:
            return ""
        if self.storage.is_in_bytes:
            return (
                ", and spare bits count as elements unless out is shorter" if self.row_length is None else ""
            )
        return "; if x holds packed codes, pass packed too" if self.storage.name in ("uint8", "int8") else ""


def _table_of(values: Values) -> Table | None:
    return Table(values.layout, values.dtype_name()) if isinstance(values, Operand) else None


class Quantize(Work):
    reads_tables = True

    def __init__(self, recipe: Quantization, src: Layout, outline: QuantOutline, setting: Setting) -> None:
        super().__init__(setting, outline.rule)
        self._recipe, self._outline = recipe, outline
        self._tables = self._all_tables()
        read = src.transposed(outline.axes)
        values, quants = (read, self.result) if recipe.quantizes else (self.result, read)
        types = tuple([checked_scalar(one.dtype, "a constant") for one in self._tables])
        self._plan = plan = QuantPlan(
            axes=NO_VALUES if 0 in outline.values else self._axes(values, quants),
            quantizes=recipe.quantizes,
            rule=cast(Rule, outline.rule),
            storage=recipe.storage,
            unit=quants.itemsize,
            constants=types,
            block_count=prod(outline.scales),
            dynamic=recipe.dynamic,
            fractional=recipe.quantizes and recipe.tables[1] is not None and types[1].floating,
            groups=recipe.groups,
        )
        if plan.value_count:
            plan.check(reach(values), reach(quants), [reach(one.layout) for one in self._tables])
        self.watch(src)
        self.program = backend_of(setting.device).quantize(plan, setting.fresh)

    def _all_tables(self) -> list[Table]:
        """`a` and `b`. Values that came from the host are dense, in the type of the arithmetic."""
        recipe, outline, change = self._recipe, self._outline, cast(Change, self.setting.change)
        if recipe.storage.ggml and change.step is not Step.WEIGH:
            return []
        dense = outline.further or zip(
            (change.a_shape, change.b_shape), cast(Rule, outline.rule).constant_types, strict=True
        )
        return [
            own or Table(Layout.dense(shape, SIZES[dtype]), dtype)
            for own, (shape, dtype) in zip(recipe.tables, dense, strict=True)
        ]

    def _axes(self, values: Layout, quants: Layout) -> tuple[BlockAxis, ...]:
        outline, recipe = self._outline, self._recipe
        a_strides, b_strides = [self._table_strides(one) for one in self._tables] or [
            (0,) * len(outline.axes)
        ] * 2
        axes = [
            BlockAxis(
                extent=extent,
                block=extent if block == WHOLE else min(block, extent),
                value_stride=values.strides[i],
                quant_stride=quants.strides[i],
                a_stride=a_strides[i],
                b_stride=b_strides[i],
            )
            for i, (extent, block) in enumerate(zip(outline.values, outline.block, strict=True))
        ]
        if recipe.groups:
            return tuple(axes)
        if not recipe.quantizes:  # Rows of quants run along the last axis of `x`.
            axes = [axes[outline.axes.index(axis)] for axis in range(len(axes))]
        return merged(axes, recipe.storage, values.itemsize, quants.itemsize)

    def _table_strides(self, table: Table) -> Shape:
        """From one block's constant to the next, along each axis of the result."""
        shape, strides, _ = Layout.of(*table.layout)
        steps = [stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True)]
        if self._recipe.groups:
            return steps[0], steps[1] if len(steps) == 2 else 0
        if self._recipe.block is not None and any(steps):
            return tuple(steps)
        return tuple([sum(steps) if block == 1 else 0 for block in self._outline.block])

    def run(self, src: Operand, dst: Operand, constants: Constants | None = None) -> tuple[object, ...]:
        return super().run(src, dst, self._new_scales(dst) if self._plan.dynamic else constants)

    def write(self, src: Operand, dst: Operand, constants: Constants | None) -> tuple[object, ...]:
        if not self._plan.dynamic:
            return super().write(src, dst, constants)
        found, (scale_type, zero_type) = constants or self._new_scales(dst), self._plan.constants
        scale, zero_point = cast(Operand, found.a), cast(Operand, found.b)
        a, b = (
            Constant(scale.address, scale_type.size, scale),
            Constant(zero_point.address, zero_type.size, zero_point),
        )
        self.program.run(src, dst, self.program.bind(Located(a, b), dst, False))
        return scale.array, zero_point.array

    def _new_scales(self, dst: Operand) -> Constants:
        """The further results of dynamic quantization."""
        a, b = (dst.like(cast(Layout, layout), "C", dst.dtype_named(dtype)) for layout, dtype in self._tables)
        return Constants(a, b)

    def locate(self, constants: Constants, dst: Operand) -> Located:
        a, b = constants.a, constants.b
        if self._plan.fractional and self._plan.rule.dst.size > 2 and dst.on_host:
            self._refuse_fractions(cast(Operand, b))
        return Located(self._constant(0, _dense(a), dst), self._constant(1, _dense(b), dst))

    def _refuse_fractions(self, zero_points: Operand) -> None:
        """The zero points of int32 are added as integers, since float32 would round the sum."""
        (shape, _, _), dtype = zero_points.layout, self._tables[1].dtype
        wide = np.empty(shape)
        move(zero_points, unchanged(shape), NumpyOperand(wide, "out"), Change(Step.CAST, dtype, "float64"))
        broken = wide[wide != np.rint(wide)]
        if broken.size:
            raise ValueError(f"zero_point is {broken[0]:.12g}; for int32 it must be a whole number")

    def describe(self, phases: Phases) -> Rows:
        plan, outline = self._plan, self._outline
        ends = (
            (plan.value_type.name, plan.storage) if plan.quantizes else (plan.storage, plan.value_type.name)
        )
        verb, work = (
            "quantize" if plan.quantizes else "dequantize",
            _FLOAT32 if plan.storage.ggml else plan.rule.work,
        )
        rows = [("values", f"{verb} {ends[0]} to {ends[1]}, in {work.name}")]
        if plan.packing:
            rows.append(("scales", f"found by a search{', weighed by importance' * bool(plan.constants)}"))
        elif plan.constants:
            block = tuple(
                [each or extent for each, extent in zip(outline.block, outline.values, strict=True)]
            )
            found = ", found on the way" if plan.dynamic else ""
            rows.append(("scales", f"{plan.block_count:,}, for blocks of {block}{found}"))
        loops = " x ".join(
            [f"{axis.extent} ({axis.value_stride:+}, {axis.quant_stride:+})" for axis in plan.axes]
        )
        rows.append(("loops", f"{loops}: extent (value, quant stride), in bytes"))
        return [*rows, *super().describe(phases)]


def _dense(values: Values) -> Values:
    return np.ascontiguousarray(values) if isinstance(values, np.ndarray) else values
