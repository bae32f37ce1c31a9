"""Calls with blocks, packed codes, found scales or GGUF's formats, checked and planned."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from armcl._arrays.ndarrays import address_of
from armcl._arrays.operand import Operand, on_host
from armcl._jobs.constants import Values, located
from armcl._jobs.prepared import move, overlaps
from armcl._jobs.work import Recipe, Rows, Work, result_layout
from armcl._lowbit.formats import GGUF, Code, Finding
from armcl._lowbit.grid import UNIT, Axis, Grid, merged
from armcl._plan.axes import Axes, permutation
from armcl._plan.layout import Layout, RawLayout, reach
from armcl._plan.op import (
    CONSTANT_NAMES,
    SIZES,
    Change,
    Rule,
    Scalar,
    Shape,
    Step,
    checked_axis,
    checked_rule,
    checked_scalar,
    op_of,
)
from armcl._plan.plan import plan_copy
from armcl._process.loading import importing, load

_FLOAT32 = Scalar("float32")


class Shapes(NamedTuple):
    """All in the result's order of axes."""

    axes: Axes
    plain: Shape  # In elements.
    result: Shape
    block: Shape  # With 0 where one block takes in all of an axis.
    constants: Shape  # That of scales.
    rule: Rule


@dataclass(frozen=True)
class Coded(Recipe):
    """It goes with a change that names the arrays' own dtypes, and the shapes of the constants."""

    encodes: bool
    code: Code
    axes: Axes
    block: Shape | None = None
    tables: tuple[tuple[RawLayout, str] | None, ...] = ()  # The layout and dtype of a constant that is data.
    finding: Finding | None = None
    length: int | None = None  # The elements in a packed row of `x`, if `out` tells.

    def prepare(self, src: Any, dst: RawLayout | str, change: Change | None, device: Any) -> Work:
        return Coding(self, src, dst, change, device)

    def shapes(self, shape: Shape, size: int, change: Change) -> Shapes:
        """Check the call on an `x` with elements of `size` bytes."""
        step, src, dst, _, channel, *given = change
        axes, code = permutation(self.axes, shape), self.code
        plain = [shape[axis] for axis in axes]
        result, in_bytes = plain, code.elements > 1 or code.name in GGUF
        if in_bytes and not shape:
            raise ValueError(f"x has no axes, but {code} runs along the last; pass x.reshape(1)")
        if in_bytes and self.encodes:
            if code.name in GGUF and plain[-1] % code.elements:
                raise ValueError(
                    f"x, reordered to shape {tuple(plain)}, has rows of {plain[-1]} elements, but "
                    f"{code.name} "
                    f"needs whole blocks of {code.elements}; pad the rows, or put another axis last"
                )
            result = [*plain[:-1], code.bytes_of(plain[-1])]
        elif in_bytes:
            plain[axes.index(len(shape) - 1)] = self._elements(shape, size)
        if code.name in GGUF:
            ends = (checked_scalar(src, "x"), _FLOAT32) if self.encodes else (_FLOAT32, Scalar(dst))
            return Shapes(axes, tuple(plain), tuple(result), (0,) * len(axes), (), Rule(*ends, Step.CAST))
        held = code.name if in_bytes or self.encodes else src
        names = (src, held) if self.encodes else (held, dst)
        rule: Any = checked_rule(step, *names)
        if self.block is not None:
            block, constants = self._blocks(tuple(plain), step, given)
        else:
            if self.finding:
                channel = None if channel is None else checked_axis("channel_axis", channel, tuple(plain))
            else:
                same = tuple(range(len(axes)))
                channel = op_of((step, *names, (), channel, *given), tuple(plain), same).channel_axis  # type: ignore[arg-type]
            block = tuple([int(axis == channel) for axis in range(len(axes))])
            constants = () if channel is None else (plain[channel],)
        return Shapes(axes, tuple(plain), tuple(result), block, constants, rule)

    def _elements(self, shape: Shape, size: int) -> int:
        """In a row of `x`."""
        code, nbytes = self.code, shape[-1] * size
        if nbytes % code.nbytes:
            raise ValueError(
                f"data has shape {shape}, with rows of {nbytes} bytes, but {code.name} has blocks of "
                f"{code.nbytes} bytes for {code.elements} elements; check the type, and pass whole blocks"
            )
        fits = self.length is not None and code.bytes_of(self.length) == nbytes
        return self.length if fits else nbytes // code.nbytes * code.elements  # type: ignore[return-value]

    def _blocks(self, shape: Shape, step: Step, given: list[Shape]) -> tuple[Shape, Shape]:
        block: Any = self.block
        if len(block) != len(shape):
            raise ValueError(
                f"block is {block}, but the result has shape {shape}; give an extent for each of its axes"
            )
        counts = tuple([-(-extent // each) for extent, each in zip(shape, block, strict=True)])
        for name, have in zip(CONSTANT_NAMES[step], given, strict=True):
            is_one = prod(have) == 1 and (name == "zero_point" or prod(counts) == 1)
            if have != counts and not (is_one or self.finding):
                spare = not self.encodes and self.code.elements > 1 and self.length is None
                raise ValueError(
                    f"{name} has shape {have}, but a result of shape {shape} in blocks of {block} needs "
                    f"{counts}; both count the axes after they are reordered"
                    + ", and spare bits count as elements unless out is shorter" * spare
                    + "; if x holds packed codes, pass packed too"
                    * (not self.encodes and self.code.elements == 1 and self.code.name in ("uint8", "int8"))
                )
        return block, counts


class Coding(Work):
    """Constants are operands where the recipe has tables, and otherwise values as a conversion takes them."""

    def __init__(self, recipe: Coded, src: RawLayout, dst: RawLayout | str, change: Any, device: Any) -> None:
        shape, strides, size = Layout.of(*src)
        self._recipe, self._change = recipe, change
        self._shapes = axes, plain, result, block, _, rule = recipe.shapes(shape, size, change)
        self.result = result_layout(
            result, checked_scalar(change[2], "the result").size, dst, f"x of shape {shape}"
        )
        sides = [Layout(shape, strides, size).transposed(axes), self.result][:: 1 if recipe.encodes else -1]
        tables = self._tables()
        self._layouts = [layout for layout, _ in tables]
        steps = [self._steps(layout) for layout in self._layouts] or [(0,) * len(axes)] * 2
        found = [
            Axis(extent, min(each or extent, extent), *own)
            for extent, each, *own in zip(
                plain, block, sides[0].strides, sides[1].strides, *steps, strict=True
            )
        ]
        if not recipe.encodes:  # Rows of codes run along the last axis of `x`.
            found = [found[axes.index(axis)] for axis in range(len(axes))]
        unit, types = sides[1].itemsize, tuple([kind for _, kind in tables])
        walk = (
            (UNIT, UNIT._replace(extent=0))
            if 0 in plain
            else merged(found, recipe.code, sides[0].itemsize, unit)
        )
        fractional = recipe.encodes and bool(recipe.tables and recipe.tables[1]) and types[1].floating
        self._grid = grid = Grid(
            walk, recipe.encodes, rule, recipe.code, unit, types, recipe.finding, fractional
        )
        if grid.elements:
            grid.check([reach(layout) for layout in (*sides, *self._layouts)])
        self._bound: tuple[Values, Values, Any] = None, None, None  # What `keep` made.
        blocks = prod(self._shapes.constants)
        if device is None:
            self.program = load("armcl._cpu.lowbit.coder").Coder(
                grid, blocks, isinstance(dst, str), _tile_copy
            )
        else:
            with importing:
                from armcl._gpu.coder import Coder

            self.program = Coder(grid, blocks, device)

    def _tables(self) -> list[tuple[Layout, Scalar]]:
        """Each constant as kernels find it."""
        recipe, shapes, tables = self._recipe, self._shapes, []
        if recipe.finding:
            names = recipe.finding.scale, recipe.finding.zero_point
            return [(Layout.dense(shapes.constants, SIZES[name]), Scalar(name)) for name in names]
        for side, table in enumerate(recipe.tables):
            own = shapes.rule.constant_types[side]
            layout, name = table or (Layout.dense(self._change[5 + side], SIZES[own]), own)
            tables.append((Layout.of(*layout), checked_scalar(name, CONSTANT_NAMES[self._change[0]][side])))
        return tables

    def _steps(self, layout: Layout) -> Shape:
        """A constant's strides along each axis of the result."""
        steps = [stride * (extent > 1) for extent, stride in zip(layout.shape, layout.strides, strict=True)]
        if self._recipe.block is not None and any(steps):
            return tuple(steps)
        return tuple([sum(steps) * (each == 1) for each in self._shapes.block])

    def run(self, src: Operand, dst: Operand, a: Values = None, b: Values = None) -> Any:
        finding, (last_a, last_b, constants) = self._recipe.finding, self._bound
        if finding:
            names = finding.scale, finding.zero_point
            constants = [
                dst.like(one, "C", dst.dtype_named(name))
                for one, name in zip(self._layouts, names, strict=True)
            ]
        elif a is None:
            constants = []
        elif a is not last_a or b is not last_b:
            constants = [self._constant(side, values, dst) for side, values in enumerate((a, b))]
        inputs = [src] if finding else [src, *[one for one in constants if isinstance(one, Operand)]]
        if any(overlaps(one, dst) for one in inputs):
            staged = dst.scratch(Layout.dense(self.result.shape, self.result.itemsize))
            Coding(self._recipe, src.layout, staged.layout, self._change, dst.device).program.run(
                src, staged, constants
            )
            move(staged, tuple(range(len(self.result.shape))), dst)
        else:
            self.program.run(src, dst, constants)
        return tuple([one.array for one in constants]) if finding else None

    def _constant(self, side: int, values: Values, beside: Operand) -> Any:
        """An operand; or for a GPU, the bytes of one number, which travel with the launch."""
        layout = self._layouts[side]
        if isinstance(values, Operand):
            return values
        if self._recipe.tables[side]:  # The bytes that `keep` copied.
            return on_host(layout, address_of(values) - reach(layout)[0], values)
        values = values.copy() if isinstance(values, np.ndarray) else values
        address, _, owner = (
            located(self._change[0], self._shapes.rule, side, values)
            if prod(layout.shape)
            else (0, 0, np.empty(0))
        )
        if beside.on_host:
            return on_host(layout, address, owner)
        data = owner.tobytes()
        return data if len(owner) <= 1 else beside.upload(data).part(0, layout)  # type: ignore[attr-defined]

    def keep(self, a: Values, b: Values, beside: Operand) -> tuple[Values, Values]:
        if a is not None:
            a, b = (_own(values, beside) for values in (a, b))
            constants = [self._constant(side, values, beside) for side, values in enumerate((a, b))]
            for one in constants:
                if hasattr(one, "finish"):
                    one.finish()
            self._bound = a, b, constants
        return a, b

    def script(self, a: Values, b: Values) -> Any:
        return None if self._recipe.finding else self.program.script(self._bound[2] or [])

    def describe(self, phases: Any) -> Rows:
        grid, (_, plain, _, block, constants, _) = self._grid, self._shapes
        ends = (
            f"quantize {grid.plain.name} to {grid.code}"
            if grid.encodes
            else f"dequantize {grid.code} to {grid.plain.name}"
        )
        rows = [("values", f"{ends}, in {'float32' if grid.code.name in GGUF else grid.rule.work.name}")]
        if grid.constants:
            extents = tuple([each or extent for each, extent in zip(block, plain, strict=True)])
            found = ", found on the way" * bool(grid.finding)
            rows.append(("scales", f"{prod(constants):,}, for blocks of {extents}{found}"))
        loops = " x ".join(f"{axis.extent} ({axis.plain:+}, {axis.coded:+})" for axis in grid.axes)
        return [
            *rows,
            ("loops", f"{loops}: extent (plain, coded stride), in bytes"),
            *self.program.describe(),
        ]


def _tile_copy(src: RawLayout, dst: RawLayout, tiles: int) -> Any:
    return load("armcl._cpu.program").tile_launches(plan_copy(src, dst), tiles)


def _own(values: Values, beside: Operand) -> Values:
    """A copy. That of a table has all the bytes that it reaches, so its strides stay; the host's can be
    pickled.
    """
    if not isinstance(values, Operand):
        return values.copy() if isinstance(values, np.ndarray) else values
    low, high = reach(values.layout)
    layout = Layout.dense((high - low,), 1)
    copy = beside.scratch(layout)
    move(values.part(low, layout), (0,), copy)
    return copy.array if copy.on_host else copy.part(-low, values.layout)
